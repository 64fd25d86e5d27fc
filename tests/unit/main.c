/* SPDX-License-Identifier: Apache-2.0 */
/* Usage: unit [SUITE...] */
#include "suite.h"

#include <CUnit/Basic.h>
#include <apr_general.h>
#include <apr_strings.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A test that hangs ends the program, under its name, after this long. */
#define WATCHDOG_SECONDS 120

apr_pool_t *test_pool;

void expect_equal(apr_int64_t actual, apr_int64_t expected, const char *text,
                  const char *file, unsigned line)
{
    char message[256] = "";

    if (actual != expected) {
        apr_snprintf(message, sizeof(message),
                     "%s is %" APR_INT64_T_FMT ", not %" APR_INT64_T_FMT, text,
                     actual, expected);
    }
    CU_assertImplementation(actual == expected, line, message, file, "",
                            CU_FALSE);
}

static void set_up(void)
{
    alarm(WATCHDOG_SECONDS);
    apr_pool_create(&test_pool, NULL);
}

static void tear_down(void)
{
    apr_pool_destroy(test_pool);
}

static int is_chosen(const char *name, int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], name) == 0) {
            return 1;
        }
    }
    return argc == 1;
}

int main(int argc, char **argv)
{
    static const CU_SuiteInfo all[] = {
#define EACH_SUITE(name) { #name, NULL, NULL, set_up, tear_down, name##_tests },
#include "suites.h"
    };
    int chosen = 0;
    int passed;

    if (apr_initialize() != APR_SUCCESS
        || CU_initialize_registry() != CUE_SUCCESS) {
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < sizeof(all) / sizeof(*all); i++) {
        CU_SuiteInfo one[] = { all[i], CU_SUITE_INFO_NULL };

        if (is_chosen(all[i].pName, argc, argv)) {
            chosen += CU_register_suites(one) == CUE_SUCCESS;
        }
    }
    if (chosen < argc - 1) {
        fprintf(stderr, "%s: no such suite; suites.h lists them\n", argv[0]);
        return EXIT_FAILURE;
    }
    CU_basic_set_mode(CU_BRM_VERBOSE);
    passed = CU_basic_run_tests() == CUE_SUCCESS
             && CU_get_number_of_failure_records() == 0;
    CU_cleanup_registry();
    apr_terminate();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
