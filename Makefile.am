ACLOCAL_AMFLAGS = -I m4

SUBDIRS = lib
if BUILD_MODULE
SUBDIRS += mod_tpool
endif
SUBDIRS += examples tests

EXTRA_DIST = CHANGES LICENSE README.md bootstrap conf docs

# The library's reference, as HTML and manual pages. It needs Doxygen.
reference:
	rm -rf reference
	SOURCE="$(srcdir)" VERSION=$(VERSION) doxygen "$(srcdir)/docs/Doxyfile"

clean-local:
	rm -rf reference

.PHONY: reference

dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -rf {} +
