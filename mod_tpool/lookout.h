/* SPDX-License-Identifier: Apache-2.0 */
/* Which thread polls. Waking a thread costs more than a small request, so the
 * threads that serve connections poll between chores, and run what they find.
 *
 * While the keepers' chores do not block, a keeper *promises* to poll again
 * soon, and the poller's own thread stops polling: one thread then serves many
 * connections with no wake at all. The poller checks each millisecond. If no
 * chore has ended, the promises lapse, which bounds the harm of one that blocks
 * after all. If the lookouts are behind and have had their processors to
 * themselves, it brings in one more. */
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

/* Let other threads have the processor, and the chores that were to go first.
 */
void lookout_step_aside(void);

/* In child_init: start the poller, with its own thread. */
apr_status_t lookout_start(apr_pool_t *pchild);

#endif
