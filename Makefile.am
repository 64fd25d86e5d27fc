ACLOCAL_AMFLAGS = -I m4

SUBDIRS = lib
if BUILD_MODULE
SUBDIRS += mod_tpool
endif
SUBDIRS += man examples tests

EXTRA_DIST = CHANGES LICENSE README.md bootstrap conf debian docs

# The library's reference, as HTML and manual pages. It needs Doxygen.
reference:
	rm -rf reference
	SOURCE="$(srcdir)" VERSION=$(VERSION) doxygen "$(srcdir)/docs/Doxyfile"

clean-local:
	rm -rf reference

.PHONY: reference

# The pages keep their places, so that the links between them work.
DOCUMENTS = CHANGES LICENSE README.md docs/*.md docs/*.png conf/tpool.conf \
	conf/recipes/* conf/fleet/*

install-data-local:
	for file in `cd "$(srcdir)" && echo $(DOCUMENTS)`; do \
	    $(MKDIR_P) "$(DESTDIR)$(docdir)/`dirname $$file`" && \
	    $(INSTALL_DATA) "$(srcdir)/$$file" "$(DESTDIR)$(docdir)/$$file" || exit; \
	done

if BUILD_MODULE
install-data-hook:
	@echo "Load it with: LoadModule tpool_module $(moduledir)/mod_tpool.so"
endif

uninstall-local:
	for file in `cd "$(srcdir)" && echo $(DOCUMENTS)`; do \
	    rm -f "$(DESTDIR)$(docdir)/$$file" || exit; \
	done

# From a checkout the tarball takes every tracked file, listed or not.
dist-hook:
	if test -e "$(srcdir)/.git"; then \
	    to=`cd "$(distdir)" && pwd` && cd "$(srcdir)" && \
	    git ls-files | while read -r file; do \
	        test -e "$$to/$$file" || cp -p --parents "$$file" "$$to" || exit; \
	    done; \
	fi
	find "$(distdir)" \( -name __pycache__ -o -name '.*_cache' \) -prune \
	    -exec rm -rf {} +
