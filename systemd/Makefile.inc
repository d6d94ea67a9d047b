unitdir = $(prefix)/lib/systemd/system
unit_DATA = opexport-push.service oprofiled.service
CLEANFILES += $(unit_DATA)
EXTRA_DIST += systemd/opexport-push.service.in systemd/oprofiled.service.in

$(unit_DATA): %: systemd/%.in Makefile
	$(AM_V_GEN)sed 's|@bindir[@]|$(bindir)|' $< >$@
