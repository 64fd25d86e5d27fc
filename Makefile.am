SUBDIRS = lib
if BUILD_MODULE
SUBDIRS += mod_tpool
endif
SUBDIRS += tests

EXTRA_DIST = LICENSE
