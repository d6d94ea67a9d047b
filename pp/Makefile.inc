REPORT_LIBS = $(LIBCLI) $(LIBPP) $(LIBOP)

QUERY = pp/query.c pp/query.h

bin_PROGRAMS += opexport opreport
opexport_SOURCES = pp/opexport.c $(QUERY)
opexport_LDADD = $(REPORT_LIBS)
opreport_SOURCES = pp/opreport.c $(QUERY)
opreport_LDADD = $(REPORT_LIBS)
