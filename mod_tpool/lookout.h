/* SPDX-License-Identifier: Apache-2.0 */
/* Which thread polls. Waking a thread costs more than a small request, so the
 * threads that serve connections poll between chores, and run what they find.
 *
 * While the keepers' chores do not block, a keeper *promises* to poll again
 * soon, and the poller's own thread stops polling: one thread then serves many
 * connections with no wake at all. The poller checks each millisecond that
 * somebody has caught up with the events, and otherwise passes some to other
 * threads. That bounds the harm of a chore that blocks after all, and brings in
 * more processors when one is not enough. */
#ifndef TPOOL_LOOKOUT_H
#define TPOOL_LOOKOUT_H

#include "crew.h"

/* For crews whose chores are mostly quick, and mostly not. */
extern const between_t lookout_promising;
extern const between_t lookout_passing;

/* As crew_give(), to the crew that promises: a lookout takes the chore before
 * it reads anything new. A request that has been given a place goes this way.
 */
void lookout_give_first(crew_t *crew, chore_t *chore);

/* One more (1) or one fewer (-1) request waits in a quick pool. Such a queue
 * begins when threads lack a processor, and then keeps itself alive, since
 * places lie idle on their way between children. So that it can empty, lookouts
 * now and then hold off reading new requests. */
void lookout_expect(int change);

/* In child_init: start the poller, with its own thread. */
apr_status_t lookout_start(apr_pool_t *pchild);

#endif
