AM_CPPFLAGS = $(TPOOL_CPPFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)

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
	backlog.c \
	budget.c budget.h \
	chain.h \
	completions.c \
	compose.c compose_gather.c compose_link.h compose_promise.c \
	conf.c \
	courier.c \
	error.c \
	future.c future.h \
	heap.c heap.h \
	idle.c \
	invoke.c \
	job.h \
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
	spin.h \
	stats.c \
	submit.c \
	times.c \
	ticket.c \
	usage.c usage.h \
	visit.c visit.h \
	wait.c wait.h \
	wheel.c wheel.h \
	worker.c
libtpool_la_LDFLAGS = -version-info 0:0:0 -no-undefined
libtpool_la_LIBADD = $(APR_LIBS) -lm
