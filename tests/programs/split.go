// Spends 60, 30 and 10 percent of its time in three functions.
package main

import "syscall"

var sink int

//go:noinline
func milliseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

func burn() {
	for i := 0; i < 1000000; i++ {
		sink += i
	}
}

//go:noinline
func sixty() {
	for milliseconds() < 600 {
		burn()
	}
}

//go:noinline
func thirty() {
	for milliseconds() < 900 {
		burn()
	}
}

//go:noinline
func ten() {
	for milliseconds() < 1000 {
		burn()
	}
}

func main() {
	sixty()
	thirty()
	ten()
}
