nodist_man_MANS = libtpool.3
if BUILD_MODULE
nodist_man_MANS += mod_tpool.8
endif

EXTRA_DIST = libtpool.3.in mod_tpool.8.in directives.sed
CLEANFILES = libtpool.3 mod_tpool.8

FILL = sed -e 's|%VERSION%|$(VERSION)|' -e 's|%docdir%|$(docdir)|' \
	-e 's|%includedir%|$(includedir)|' -e 's|%moduledir%|$(moduledir)|'

libtpool.3: libtpool.3.in Makefile
	$(AM_V_GEN)$(FILL) $(srcdir)/libtpool.3.in >$@.new && mv $@.new $@

mod_tpool.8: mod_tpool.8.in directives.sed $(top_srcdir)/docs/directives.md Makefile
	$(AM_V_GEN)sed -n -f $(srcdir)/directives.sed $(top_srcdir)/docs/directives.md | \
	    $(FILL) -e '/^%DIRECTIVES%$$/{r /dev/stdin' -e 'd;}' \
	    $(srcdir)/mod_tpool.8.in >$@.new && mv $@.new $@
