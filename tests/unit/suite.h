/* SPDX-License-Identifier: Apache-2.0 */
/* Declaring a suite, and asserting. Only the main thread may assert. */
#ifndef TESTS_SUITE_H
#define TESTS_SUITE_H

#include <CUnit/CUnit.h>
#include <tpool.h>

#define EACH_SUITE(name) extern CU_TestInfo name##_tests[];
#include "suites.h"
#undef EACH_SUITE

#define TEST(function)                                                         \
    {                                                                          \
#function, function                                                    \
    }
#define SUITE(name, ...)                                                       \
    CU_TestInfo name##_tests[] = { __VA_ARGS__, CU_TEST_INFO_NULL }

/* Assert that two integers are equal, and show both if they are not. */
#define EXPECT(actual, expected)                                               \
    expect_equal((apr_int64_t)(actual), (apr_int64_t)(expected), #actual,      \
                 __FILE__, __LINE__)
#define EXPECT_OK(status) EXPECT(status, APR_SUCCESS)

void expect_equal(apr_int64_t actual, apr_int64_t expected, const char *text,
                  const char *file, unsigned line);

/* Made before each test and destroyed after it, which stops its pools. */
extern apr_pool_t *test_pool;

#endif
