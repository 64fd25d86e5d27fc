AM_CPPFLAGS = $(TPOOL_CPPFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)
LDADD = $(top_builddir)/lib/libtpool.la $(APR_LIBS)

check_PROGRAMS = await lines pipeline share
noinst_HEADERS = example.h
TESTS = check.sh
EXTRA_DIST = check.sh mod_checksum.c
