SUBDIRS = unit bench/lib

TESTS = names.sh

EXTRA_DIST = names.sh forced models fuzz httpd install rig soak $(srcdir)/bench/*.py bench/summary.lua
