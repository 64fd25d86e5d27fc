dnl Macros that find httpd, APR and apr-util.

dnl TPOOL_SYSTEM_INCLUDES(VARIABLE)
dnl Turn -I into -isystem, so that warnings in others' headers stay silent.
dnl /usr/include is left out: moving it up the path breaks #include_next.
AC_DEFUN([TPOOL_SYSTEM_INCLUDES], [
    tpool_flags=
    for tpool_flag in $[]$1; do
        AS_CASE([$tpool_flag],
            [-I/usr/include], [],
            [-I*], [tpool_flags="$tpool_flags -isystem ${tpool_flag@%:@-I}"],
            [tpool_flags="$tpool_flags $tpool_flag"])
    done
    $1=$tpool_flags
])

dnl TPOOL_REQUIRE(NAME, VERSION, OLDEST)
AC_DEFUN([TPOOL_REQUIRE], [
    AC_MSG_CHECKING([for $1 $3 or later])
    tpool_version=$2
    AC_MSG_RESULT([$tpool_version])
    AS_VERSION_COMPARE([$tpool_version], [$3],
        [AC_MSG_ERROR([$1 $3 or later is needed, and this is $tpool_version])])
])

dnl Libtool gives no run path for a folder in ld.so.conf, such as
dnl /usr/local/lib, and the module would then not load until ldconfig has run.
dnl These are the folders that the loader searches by itself.
AC_DEFUN([TPOOL_TRUSTED_LIBDIRS], [
    tpool_arch=`$CC -print-multiarch 2>/dev/null`
    : ${lt_cv_sys_lib_dlsearch_path_spec="/lib /usr/lib /lib64 /usr/lib64 /lib/$tpool_arch /usr/lib/$tpool_arch"}
])

dnl Sets moduledir, which lies outside the prefix only on request.
AC_DEFUN([TPOOL_CHOOSE_MODULEDIR], [
    AC_ARG_WITH([moduledir],
        [AS_HELP_STRING([--with-moduledir=DIR],
            [where the module goes, or "apxs" for httpd's own folder @<:@that
             folder if it is under the prefix, else LIBDIR/apache2/modules@:>@])])
    AC_MSG_CHECKING([where the module goes])
    tpool_modules=`"$APXS" -q LIBEXECDIR`
    tpool_prefix=$exec_prefix
    test "$tpool_prefix" != NONE || tpool_prefix=$prefix
    test "$tpool_prefix" != NONE || tpool_prefix=$ac_default_prefix
    AS_CASE([$with_moduledir],
        [apxs], [moduledir=$tpool_modules],
        [/* | '$'*], [moduledir=$with_moduledir],
        [''], [AS_CASE([$tpool_modules],
            ["$tpool_prefix"/*],
            [moduledir='${exec_prefix}'${tpool_modules@%:@"$tpool_prefix"}],
            [moduledir='${libdir}/apache2/modules'])],
        [AC_MSG_ERROR([--with-moduledir takes an absolute path or "apxs", not "$with_moduledir"])])
    AC_MSG_RESULT([$moduledir])
    AC_SUBST([moduledir])
])

dnl Sets APXS and HTTPD_CPPFLAGS.
AC_DEFUN([TPOOL_FIND_HTTPD], [
    AC_ARG_WITH([apxs],
        [AS_HELP_STRING([--with-apxs=FILE], [httpd's apxs program])],
        [AS_CASE([$withval],
            [yes], [],
            [no], [AC_MSG_ERROR([use --disable-module to build without httpd])],
            [APXS=$withval])])
    AS_IF([test -z "$APXS"],
          [AC_PATH_PROGS([APXS], [apxs apxs2], [],
                         [$PATH:/usr/sbin:/usr/local/apache2/bin])])
    AS_IF([test -z "$APXS"],
          [AC_MSG_ERROR([apxs not found: install httpd's development package, or use --with-apxs=FILE or --disable-module])])
    AS_IF([tpool_includedir=`"$APXS" -q INCLUDEDIR` &&
           test -f "$tpool_includedir/httpd.h"], [],
          [AC_MSG_ERROR([$APXS is not an apxs that leads to httpd.h])])
    HTTPD_CPPFLAGS="-isystem $tpool_includedir"
    AC_SUBST([HTTPD_CPPFLAGS])
])

dnl Sets APR_CONFIG, APR_CPPFLAGS, APR_LIBS and, for tpool.pc, APR_USER_CPPFLAGS.
dnl The default is httpd's own APR, since both end up in one process.
AC_DEFUN([TPOOL_FIND_APR], [
    AC_ARG_WITH([apr],
        [AS_HELP_STRING([--with-apr=PATH],
                        [apr-1-config, or the prefix that APR is under])],
        [AS_CASE([$withval],
            [yes], [],
            [no], [AC_MSG_ERROR([libtpool cannot be built without APR])],
            [APR_CONFIG=$withval])])
    AS_IF([test -d "$APR_CONFIG"], [APR_CONFIG=$APR_CONFIG/bin/apr-1-config])
    AS_IF([test -z "$APR_CONFIG" && test -n "$APXS"],
          [APR_CONFIG=`"$APXS" -q APR_CONFIG`])
    AS_IF([test -z "$APR_CONFIG"], [AC_PATH_PROG([APR_CONFIG], [apr-1-config])])
    AS_IF([test -z "$APR_CONFIG"],
          [AC_MSG_ERROR([apr-1-config not found: install APR's development package, or use --with-apr=PATH])])
    AS_IF([APR_CPPFLAGS=`"$APR_CONFIG" --cppflags --includes`], [],
          [AC_MSG_ERROR([cannot run $APR_CONFIG])])
    AC_SUBST([APR_USER_CPPFLAGS], [$APR_CPPFLAGS])
    TPOOL_SYSTEM_INCLUDES([APR_CPPFLAGS])
    APR_LIBS=`"$APR_CONFIG" --link-ld`
    AC_SUBST([APR_CPPFLAGS])
    AC_SUBST([APR_LIBS])
])

dnl Sets APU_CONFIG, APU_CPPFLAGS and APU_LIBS, all empty without apr-util.
AC_DEFUN([TPOOL_FIND_APU], [
    AS_IF([test -n "$APXS"], [APU_CONFIG=`"$APXS" -q APU_CONFIG`],
          [AC_PATH_PROG([APU_CONFIG], [apu-1-config])])
    AS_IF([test -x "$APU_CONFIG"], [
        APU_CPPFLAGS=`"$APU_CONFIG" --includes`
        TPOOL_SYSTEM_INCLUDES([APU_CPPFLAGS])
        APU_LIBS=`"$APU_CONFIG" --link-ld`
    ], [APU_CONFIG=])
    AC_SUBST([APU_CPPFLAGS])
    AC_SUBST([APU_LIBS])
])

dnl Sets CHARTJS to an absolute path, since make runs in another folder.
AC_DEFUN([TPOOL_FIND_CHARTJS], [
    AC_ARG_WITH([chartjs],
        [AS_HELP_STRING([--with-chartjs=FILE],
                        [Chart.js 3's chart.min.js, for the status page])],
        [], [with_chartjs=yes])
    AC_MSG_CHECKING([for Chart.js])
    AS_CASE([$with_chartjs],
        [yes], [CHARTJS=/usr/share/javascript/chart.js/chart.min.js],
        [no], [AC_MSG_ERROR([the module's status page needs Chart.js])],
        [/*], [CHARTJS=$with_chartjs],
        [CHARTJS=$ac_pwd/$with_chartjs])
    AC_MSG_RESULT([$CHARTJS])
    AS_IF([test -f "$CHARTJS"], [],
          [AC_MSG_ERROR([$CHARTJS not found: install Chart.js (on Debian, libjs-chart.js), or use --with-chartjs=FILE or --disable-module])])
    AC_SUBST([CHARTJS])
])
