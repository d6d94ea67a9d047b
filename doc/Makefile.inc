dist_man_MANS = \
	doc/man/operf.1 \
	doc/man/opreport.1

dist_doc_DATA = \
	doc/accuracy.md \
	doc/architecture.md \
	doc/development.md \
	doc/format.md
