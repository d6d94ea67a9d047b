REPORT_LIBS = $(LIBCLI) $(LIBPP) $(LIBOP)

QUERY = pp/query.c pp/query.h

dist_pkgdata_DATA = pp/opreport.xsd

PAIR = pp/pair.c pp/pair.h

bin_PROGRAMS += opannotate oparchive opdiff opexport opgprof opreport
opannotate_SOURCES = pp/opannotate.c $(QUERY)
opannotate_LDADD = $(REPORT_LIBS)
oparchive_SOURCES = pp/oparchive.c $(QUERY)
oparchive_LDADD = $(REPORT_LIBS)
opgprof_SOURCES = pp/opgprof.c $(QUERY)
opgprof_LDADD = $(REPORT_LIBS)
opdiff_SOURCES = pp/opdiff.c pp/interleave.c pp/interleave.h $(PAIR) $(QUERY)
opdiff_LDADD = $(REPORT_LIBS)
opexport_SOURCES = pp/opexport.c pp/fleet.c pp/fleet.h $(QUERY)
opexport_LDADD = $(REPORT_LIBS)
opreport_SOURCES = pp/opreport.c $(PAIR) $(QUERY)
opreport_LDADD = $(REPORT_LIBS)
