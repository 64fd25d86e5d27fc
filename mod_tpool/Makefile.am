AM_CPPFLAGS = $(TPOOL_CPPFLAGS) $(APU_CPPFLAGS) $(HTTPD_CPPFLAGS) \
	$(JANSSON_CFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)

include_HEADERS = mod_tpool.h
module_LTLIBRARIES = mod_tpool.la

mod_tpool_la_SOURCES = \
	admin.c admin.h \
	advise.c advise.h \
	api.c api.h \
	asset.c asset.h \
	backlog.c backlog.h \
	board.c board.h \
	compat.c compat.h \
	connection.c connection.h \
	credit.h \
	crew.c crew.h \
	describe.c describe.h \
	directives.c directives.h \
	dismiss.c dismiss.h \
	dump.c dump.h \
	entry.c entry.h \
	errand.c errand.h \
	host.c host.h \
	inplace.c inplace.h \
	intake.c intake.h \
	journal.c journal.h \
	lookout.c lookout.h \
	metric.c metric.h \
	mod_tpool.c \
	module.h \
	offload.c offload.h \
	page.c page.h \
	place.c place.h \
	poller.c poller.h \
	pool.c pool.h \
	refusal.c refusal.h \
	registry.c registry.h \
	route.c route.h \
	scrape.c scrape.h \
	section.c section.h \
	session.c session.h \
	setting.c setting.h \
	slot.c slot.h \
	snapshot.c snapshot.h \
	spool.c spool.h \
	stash.c stash.h \
	status.c status.h \
	template.c template.h \
	tenancy.c tenancy.h \
	tunnel.c tunnel.h
mod_tpool_la_LDFLAGS = -module -avoid-version
mod_tpool_la_LIBADD = ../lib/libtpool.la $(JANSSON_LIBS) $(APR_LIBS)

WEB = web/page.html web/section.html web/page.css web/page.js
EXTRA_DIST = web/embed $(WEB)
nodist_mod_tpool_la_SOURCES = embedded.c
CLEANFILES = embedded.c

embedded.c: web/embed $(WEB) $(CHARTJS) Makefile
	$(AM_V_GEN)$(SHELL) $(srcdir)/web/embed \
	    page_html $(srcdir)/web/page.html \
	    section_html $(srcdir)/web/section.html \
	    page_css $(srcdir)/web/page.css \
	    page_js $(srcdir)/web/page.js \
	    chart_js $(CHARTJS) >$@.new && mv $@.new $@

install-data-hook:
	rm -f "$(DESTDIR)$(moduledir)/mod_tpool.la"

uninstall-local:
	rm -f "$(DESTDIR)$(moduledir)/mod_tpool.so"
