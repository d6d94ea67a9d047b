daemon_libopd_a_SOURCES += \
	daemon/collect/changing_code.c daemon/collect/changing_code.h \
	daemon/collect/collector.c daemon/collect/collector.h \
	daemon/collect/examiner.c daemon/collect/examiner.h \
	daemon/collect/generated_code.c daemon/collect/generated_code.h \
	daemon/collect/image_copier.c daemon/collect/image_copier.h \
	daemon/collect/locator.c daemon/collect/locator.h \
	daemon/collect/naming.c daemon/collect/naming.h \
	daemon/collect/order.c daemon/collect/order.h \
	daemon/collect/precise_stack.c daemon/collect/precise_stack.h \
	daemon/collect/process_log.c daemon/collect/process_log.h \
	daemon/collect/recording.c daemon/collect/recording.h \
	daemon/collect/script_stack.c daemon/collect/script_stack.h \
	daemon/collect/series.c daemon/collect/series.h \
	daemon/collect/shared_callers.h \
	daemon/collect/stack_holes.c daemon/collect/stack_holes.h \
	daemon/collect/unreached.c daemon/collect/unreached.h \
	daemon/collect/kinds/address_space.c daemon/collect/kinds/address_space.h \
	daemon/collect/path/charge.c daemon/collect/path/charge.h \
	daemon/collect/path/critical.c daemon/collect/path/critical.h \
	daemon/collect/path/follower.c daemon/collect/path/follower.h \
	daemon/collect/path/lanes.c daemon/collect/path/lanes.h \
	daemon/collect/path/paths.c daemon/collect/path/paths.h \
	daemon/collect/path/grid.h \
	daemon/collect/kinds/deferred_rows.c daemon/collect/kinds/deferred_rows.h \
	daemon/collect/kinds/heap.c daemon/collect/kinds/heap.h \
	daemon/collect/kinds/heap_stacks.c daemon/collect/kinds/heap_stacks.h \
	daemon/collect/kinds/kind.h \
	daemon/collect/kinds/kinds.c daemon/collect/kinds/kinds.h \
	daemon/collect/kinds/marks.c daemon/collect/kinds/marks.h \
	daemon/collect/kinds/samples.c daemon/collect/kinds/samples.h \
	daemon/collect/kinds/trace.c daemon/collect/kinds/trace.h \
	daemon/collect/kinds/wall/listener.h \
	daemon/collect/kinds/wall/listeners.c daemon/collect/kinds/wall/listeners.h \
	daemon/collect/kinds/wall/polled_stack.c daemon/collect/kinds/wall/polled_stack.h \
	daemon/collect/kinds/wall/reasons.c daemon/collect/kinds/wall/reasons.h \
	daemon/collect/kinds/wall/rows.c daemon/collect/kinds/wall/rows.h \
	daemon/collect/kinds/wall/run_queue.c daemon/collect/kinds/wall/run_queue.h \
	daemon/collect/kinds/wall/stacks.c daemon/collect/kinds/wall/stacks.h \
	daemon/collect/kinds/wall/stand_ins.c daemon/collect/kinds/wall/stand_ins.h \
	daemon/collect/kinds/wall/timeline.c daemon/collect/kinds/wall/timeline.h \
	daemon/collect/kinds/wall/polls.h \
	daemon/collect/kinds/wall/wall.c daemon/collect/kinds/wall/wall.h
