// Three goroutines take turns with their threads, and mostly sleep in Go's runtime, which leaves
// those threads idle. A fourth sleeps in the kernel, and keeps its thread.
package main

import (
	"sync"
	"syscall"
	"time"
)

//go:noinline
func parked(group *sync.WaitGroup) {
	for i := 0; i < 5; i++ {
		for start := time.Now(); time.Since(start) < time.Millisecond; {
		}
		time.Sleep(80 * time.Millisecond)
	}
	group.Done()
}

//go:noinline
func inKernel(group *sync.WaitGroup) {
	left := syscall.Timespec{Nsec: 400e6}
	for syscall.Nanosleep(&left, &left) != nil {
	}
	group.Done()
}

func main() {
	var group sync.WaitGroup
	group.Add(4)
	go parked(&group)
	go parked(&group)
	go parked(&group)
	go inKernel(&group)
	group.Wait()
}
