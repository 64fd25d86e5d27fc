ACLOCAL_AMFLAGS = -I m4

SUBDIRS = lib
if BUILD_MODULE
SUBDIRS += mod_tpool
endif
SUBDIRS += tests

EXTRA_DIST = CHANGES LICENSE README.md bootstrap conf docs

dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -rf {} +
