AC_PREREQ([2.69])
AC_INIT([tpool], [0.1.0])
AC_CONFIG_SRCDIR([lib/tpool_base.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar])
AM_SILENT_RULES([yes])

AC_PROG_CC
dnl Only the library's benchmark has C++. It is no error if there is no compiler.
AC_PROG_CXX
TPOOL_TRUSTED_LIBDIRS
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([module],
    [AS_HELP_STRING([--disable-module],
                    [build libtpool alone, without httpd or Jansson])],
    [], [enable_module=yes])
AM_CONDITIONAL([BUILD_MODULE], [test "$enable_module" != no])

AS_IF([test "$enable_module" != no], [
    TPOOL_FIND_HTTPD
    TPOOL_CHOOSE_MODULEDIR
    TPOOL_FIND_CHARTJS
    PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
    TPOOL_SYSTEM_INCLUDES([JANSSON_CFLAGS])
])
TPOOL_FIND_APR
TPOOL_FIND_APU
TPOOL_REQUIRE([APR], [`"$APR_CONFIG" --version`], [1.6.0])
AS_IF([test "$enable_module" != no], [
    AS_IF([test -z "$APU_CONFIG"],
          [AC_MSG_ERROR([apu-1-config not found: httpd's headers need apr-util's])])
    TPOOL_REQUIRE([apr-util], [`"$APU_CONFIG" --version`], [1.6.0])
    dnl The first with the child_stopping hook; mod_tpool/compat.h has the rest.
    TPOOL_REQUIRE([httpd], [`"$APXS" -q HTTPD_VERSION`], [2.4.49])
])

dnl Only the tests and benchmarks need these.
PKG_CHECK_MODULES([CUNIT], [cunit], [have_cunit=yes], [have_cunit=no])
TPOOL_SYSTEM_INCLUDES([CUNIT_CFLAGS])
AM_CONDITIONAL([HAVE_CUNIT], [test "$have_cunit" = yes])
PKG_CHECK_MODULES([PEERS], [glib-2.0 libuv tbb], [], [:])
TPOOL_SYSTEM_INCLUDES([PEERS_CFLAGS])

dnl What all C in the tree is compiled with.
AC_SUBST([TPOOL_CPPFLAGS],
    ['-D_GNU_SOURCE -I$(top_srcdir)/lib $(APR_CPPFLAGS)'])
AC_SUBST([TPOOL_CFLAGS],
    ['-std=c11 -pthread -fvisibility=hidden -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes'])
AC_SUBST([TPOOL_CXXFLAGS], ['-std=c++17 -pthread -Wall -Wextra -Wshadow'])

AC_CONFIG_FILES([
    Makefile
    lib/Makefile
    man/Makefile
    examples/Makefile
    mod_tpool/Makefile
    tests/Makefile
    tests/unit/Makefile
    tests/bench/lib/Makefile
])
AC_OUTPUT
