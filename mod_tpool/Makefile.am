AM_CPPFLAGS = $(TPOOL_CPPFLAGS) $(APU_CPPFLAGS) $(HTTPD_CPPFLAGS) \
	$(JANSSON_CFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)

moduledir = $(HTTPD_MODULEDIR)
module_LTLIBRARIES = mod_tpool.la

mod_tpool_la_SOURCES = \
	mod_tpool.c
mod_tpool_la_LDFLAGS = -module -avoid-version
mod_tpool_la_LIBADD = ../lib/libtpool.la $(JANSSON_LIBS) $(APR_LIBS)
