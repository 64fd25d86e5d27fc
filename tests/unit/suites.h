/* SPDX-License-Identifier: Apache-2.0 */
/* Every suite, one a line. The file test_NAME.c ends with SUITE(NAME, ...). */
EACH_SUITE(admission)
EACH_SUITE(clock)
EACH_SUITE(conf)
EACH_SUITE(future)
EACH_SUITE(interrupt)
EACH_SUITE(policy)
EACH_SUITE(property)
EACH_SUITE(queue)
EACH_SUITE(shutdown)
EACH_SUITE(stats)
EACH_SUITE(worker)
