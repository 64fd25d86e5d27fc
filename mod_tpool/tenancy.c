/* SPDX-License-Identifier: Apache-2.0 */
#include "tenancy.h"

static _Thread_local const tenancy_t *innermost;

void tenancy_begin(tenancy_t *tenancy, const pool_t *pool)
{
    *tenancy = (tenancy_t){ pool, innermost };
    innermost = tenancy;
}

void tenancy_end(const tenancy_t *tenancy)
{
    innermost = tenancy->outer;
}

int tenancy_in(const pool_t *pool)
{
    const tenancy_t *at = innermost;

    while (at && pool && at->pool != pool) {
        at = at->outer;
    }
    return at != NULL;
}
