AM_CPPFLAGS = $(TPOOL_CPPFLAGS) $(APU_CPPFLAGS) $(GLIB_CFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)
LDADD = $(top_builddir)/lib/libtpool.la $(GLIB_LIBS) $(APU_LIBS) $(APR_LIBS)

if HAVE_GLIB
noinst_PROGRAMS = measure
endif

measure_SOURCES = measure.c peer.h peer_apr.c peer_glib.c peer_tpool.c

EXTRA_DIST = Peer.java run.py
