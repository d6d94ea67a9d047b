dist_man_MANS = \
	doc/man/ocount.1 \
	doc/man/opcontrol.1 \
	doc/man/operf.1 \
	doc/man/ophelp.1 \
	doc/man/opreport.1 \
	doc/man/oprofiled.1

dist_doc_DATA = \
	doc/accuracy.md \
	doc/architecture.md \
	doc/daemon.md \
	doc/development.md \
	doc/events.md \
	doc/format.md
