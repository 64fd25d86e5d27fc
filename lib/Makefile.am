AM_CPPFLAGS = $(TPOOL_CPPFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)

lib_LTLIBRARIES = libtpool.la
include_HEADERS = tpool_base.h

libtpool_la_SOURCES = \
	atomic.h \
	wait.c wait.h
libtpool_la_LDFLAGS = -version-info 0:0:0 -no-undefined
libtpool_la_LIBADD = $(APR_LIBS)
