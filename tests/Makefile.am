SUBDIRS = unit bench/lib

EXTRA_DIST = httpd rig $(srcdir)/bench/*.py bench/summary.lua
