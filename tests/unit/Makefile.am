AM_CPPFLAGS = $(TPOOL_CPPFLAGS) $(CUNIT_CFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)
LDADD = $(top_builddir)/lib/libtpool.la $(CUNIT_LIBS) $(APR_LIBS) -lm

if HAVE_CUNIT
check_PROGRAMS = unit
TESTS = $(check_PROGRAMS)
endif

unit_SOURCES = \
	budgets.c budgets.h \
	helpers.c helpers.h \
	main.c suite.h suites.h \
	simulation.c simulation.h \
	test_admission.c \
	test_advice.c \
	test_budget.c \
	test_clock.c \
	test_compose.c \
	test_conf.c \
	test_exit.c \
	test_future.c \
	test_interrupt.c \
	test_invoke.c \
	test_ledger.c \
	test_meter.c \
	test_overload.c \
	test_policy.c \
	test_property.c \
	test_queue.c \
	test_ranks.c \
	test_schedule.c \
	test_shutdown.c \
	test_sizer.c \
	test_stats.c \
	test_steps.c \
	test_worker.c \
	world.c world.h
