REPORT_LIBS = $(LIBCLI) $(LIBPP) $(LIBOP)

bin_PROGRAMS += opreport
opreport_SOURCES = pp/opreport.c
opreport_LDADD = $(REPORT_LIBS)
