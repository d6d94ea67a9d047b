libpp_libpp_a_SOURCES += \
	libpp/view/call_costs.c libpp/view/call_costs.h \
	libpp/view/groups.c libpp/view/groups.h \
	libpp/view/iterations.c libpp/view/iterations.h \
	libpp/view/lanes.c libpp/view/lanes.h \
	libpp/view/listing.c libpp/view/listing.h \
	libpp/view/needs.c libpp/view/needs.h \
	libpp/view/summary.c libpp/view/summary.h \
	libpp/view/symbol_entry.c libpp/view/symbol_entry.h \
	libpp/view/waits.c libpp/view/waits.h \
	libpp/view/timeline.c libpp/view/timeline.h \
	libpp/view/tree.c libpp/view/tree.h \
	libpp/view/unnamed.c libpp/view/unnamed.h
