unitdir = $(prefix)/lib/systemd/system
unit_DATA = oprofiled.service
CLEANFILES += $(unit_DATA)
EXTRA_DIST += systemd/oprofiled.service.in

oprofiled.service: systemd/oprofiled.service.in Makefile
	$(AM_V_GEN)sed 's|@bindir[@]|$(bindir)|' $< >$@
