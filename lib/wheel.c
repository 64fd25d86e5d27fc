/* SPDX-License-Identifier: Apache-2.0 */
/* Times are numbers in base WHEEL_SLOTS. An entry's level is the highest digit
 * in which its time differs from the wheel's, and its slot is that digit. The
 * lowest slot of the lowest level therefore holds the earliest entries. When
 * its time comes they move to lower levels, at most once for each level. */
#include "wheel.h"

#include "slab.h"
#include "spin.h"

void link_move_all(link_t *head, link_t *from)
{
    if (!link_is_alone(from)) {
        from->next->previous = head->previous;
        head->previous->next = from->next;
        from->previous->next = head;
        head->previous = from->previous;
        link_init(from);
    }
}

void wheel_init(wheel_t *wheel, apr_time_t now)
{
    wheel->time = now;
    link_init(&wheel->ripe);
    for (int level = 0; level < WHEEL_LEVELS; level++) {
        wheel->used[level] = 0;
        for (int slot = 0; slot < WHEEL_SLOTS; slot++) {
            link_init(&wheel->slots[level][slot]);
        }
    }
}

void wheel_add(wheel_t *wheel, wheel_entry_t *entry)
{
    apr_time_t due = LOAD(&entry->due, relaxed);
    link_t *head = &wheel->ripe;

    if (due > wheel->time) {
        int level = (63 - __builtin_clzll((apr_uint64_t)(due ^ wheel->time)))
                    / WHEEL_BITS;
        apr_time_t slot = (due >> (level * WHEEL_BITS)) % WHEEL_SLOTS;

        wheel->used[level] |= (apr_uint64_t)1 << slot;
        head = &wheel->slots[level][slot];
    }
    link_move(head, &entry->link);
}

wheel_entry_t *wheel_first(wheel_t *wheel, apr_time_t now, apr_time_t *again)
{
    while (link_is_alone(&wheel->ripe)) {
        int level = 0;
        int shift;
        int slot;
        link_t *head;

        while (!wheel->used[level]) {
            if (++level == WHEEL_LEVELS) {
                *again = WAIT_NEVER;
                return NULL;
            }
        }
        shift = level * WHEEL_BITS;
        slot = __builtin_ctzll(wheel->used[level]);
        *again = ((wheel->time >> shift & -WHEEL_SLOTS) | slot) << shift;
        if (*again > now) {
            return NULL;
        }
        wheel->time = *again;
        wheel->used[level] &= ~((apr_uint64_t)1 << slot);
        head = &wheel->slots[level][slot];
        if (level == 0) {
            link_move_all(&wheel->ripe, head);
        }
        while (!link_is_alone(head)) {
            /* Entries that were added in a row mostly lie in a row. */
            prefetch_to_write((char *)head->next + SLAB_LOOKAHEAD);
            wheel_add(wheel, (wheel_entry_t *)head->next);
        }
    }
    return (wheel_entry_t *)wheel->ripe.next;
}

void wheel_drain(wheel_t *wheel, link_t *head)
{
    link_move_all(head, &wheel->ripe);
    for (int level = 0; level < WHEEL_LEVELS; level++) {
        wheel->used[level] = 0;
        for (int slot = 0; slot < WHEEL_SLOTS; slot++) {
            link_move_all(head, &wheel->slots[level][slot]);
        }
    }
}
