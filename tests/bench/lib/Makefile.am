AM_CPPFLAGS = $(TPOOL_CPPFLAGS) $(APU_CPPFLAGS) $(PEERS_CFLAGS)
AM_CFLAGS = $(TPOOL_CFLAGS)
AM_CXXFLAGS = $(TPOOL_CXXFLAGS)
LDADD = $(top_builddir)/lib/libtpool.la $(PEERS_LIBS) $(APU_LIBS) $(APR_LIBS)

# Only run.py asks for it, so no other build needs C++ or the peers.
EXTRA_PROGRAMS = measure
CLEANFILES = $(EXTRA_PROGRAMS)

measure_SOURCES = \
	common.c \
	features.c \
	measure.c \
	peer.h peer_apr.c peer_asio.cpp peer_glib.c peer_tbb.cpp peer_tpool.c \
	peer_uv.c \
	task.c task.h \
	trial.h \
	waits.c

EXTRA_DIST = Common.java Features.java Limiter.java Measure.java Trial.java \
	Waits.java __init__.py rows.py run.py
