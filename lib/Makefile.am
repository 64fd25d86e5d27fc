AM_CPPFLAGS = $(TPOOL_CPPFLAGS)
# The flag lets a file inline its own public functions.
AM_CFLAGS = $(TPOOL_CFLAGS) -fno-semantic-interposition

lib_LTLIBRARIES = libtpool.la
include_HEADERS = \
	tpool.h \
	tpool_advice.h \
	tpool_base.h \
	tpool_budget.h \
	tpool_compose.h \
	tpool_conf.h \
	tpool_executor.h \
	tpool_future.h \
	tpool_interrupt.h \
	tpool_invoke.h \
	tpool_meter.h \
	tpool_schedule.h \
	tpool_stats.h

libtpool_la_SOURCES = \
	atomic.h \
	admission.c admission.h \
	advice.c advice.h advice_measure.c \
	arena.c arena.h \
	backlog.c \
	budget.c budget.h \
	cache.c cache.h \
	chain.h \
	completions.c completions.h \
	compose.c compose_gather.c compose_link.h compose_promise.c \
	conf.c \
	courier.c \
	error.c \
	future.c future.h future_callback.c future_run.c future_wait.c \
	future_word.h \
	heap.c heap.h \
	idle.c \
	invoke.c \
	job.h \
	knee.c knee.h \
	lanes.c lanes.h \
	ledger.c ledger.h \
	meter.c meter.h \
	pace.c pace.h \
	pages.c pages.h \
	pool.c pool.h \
	queue.c queue.h \
	roll.c roll.h \
	runner.c runner.h \
	schedule.c \
	scheduler.c scheduler.h \
	share.c share.h \
	sizer.c sizer.h \
	slab.c slab.h \
	spin.h \
	stats.c \
	submit.c submit_locked.c \
	times.c \
	ticket.c \
	usage.c usage.h \
	visit.c visit.h \
	wait.c wait.h \
	wheel.c wheel.h \
	worker.c
libtpool_la_LDFLAGS = -version-info 0:0:0 -no-undefined
libtpool_la_LIBADD = $(APR_LIBS) -lm

pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = tpool.pc
CLEANFILES = tpool.pc

# It names APR's flags, not apr-1.pc, which may be another APR's or off the path.
tpool.pc: Makefile
	$(AM_V_GEN)printf '%s\n' >$@ \
	    'prefix=$(prefix)' 'libdir=$(libdir)' 'includedir=$(includedir)' '' \
	    'Name: tpool' \
	    'Description: Thread pools and futures on APR' \
	    'Version: $(VERSION)' \
	    'Cflags: -I$${includedir} $(APR_USER_CPPFLAGS)' \
	    'Libs: -L$${libdir} -ltpool $(APR_LIBS)' \
	    'Libs.private: -lm -pthread'

# Nothing needs the libtool archive, but without it libtool cannot uninstall.
install-exec-hook:
	rm -f "$(DESTDIR)$(libdir)/libtpool.la"

uninstall-local: libtpool.la
	. ./libtpool.la && for name in $$library_names; do \
	    rm -f "$(DESTDIR)$(libdir)/$$name" || exit; \
	done
