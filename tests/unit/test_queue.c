/* SPDX-License-Identifier: Apache-2.0 */
#include "helpers.h"
#include "pool.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

static tpool_conf_t ordered(tpool_order_e order, apr_size_t queue_size)
{
    tpool_conf_t conf = sized(1, 1, queue_size);

    conf.order = order;
    conf.hooks.on_drop = drop_note;
    return conf;
}

static intptr_t last_number;

static apr_status_t follow(void *number, void **result)
{
    bool in_order = (intptr_t)number > last_number;

    (void)result;
    last_number = (intptr_t)number;
    return in_order ? APR_SUCCESS : APR_EGENERAL;
}

static void removal_keeps_the_order_across_blocks(void)
{
    for (tpool_order_e order = TPOOL_ORDER_FIFO; order <= TPOOL_ORDER_PRIORITY;
         order++) {
        static tpool_task_t listed[1000];
        gate_t gate = { 0 };
        tpool_t *tp = start_held(ordered(order, TPOOL_UNBOUNDED), &gate);

        last_number = 0;
        for (int i = 1; i <= 1500; i++) {
            EXPECT_OK(tpool_execute(tp, follow, NUMBER(i)));
        }
        for (int i = 1500; i > 0; i -= 3) {
            EXPECT_OK(tpool_remove(tp, follow, NUMBER(i)));
        }
        EXPECT(tpool_remove(tp, follow, NUMBER(3)), APR_NOTFOUND);
        EXPECT(tpool_queue_list(listed, 2, tp), 2);
        EXPECT(tpool_queue_list(listed, 1000, tp), 1000);
        for (int i = 0; i < 1000; i++) {
            EXPECT((intptr_t)listed[i].arg, i + i / 2 + 1);
        }
        EXPECT(finish(tp, &gate).completed, 1001);
    }
}

static void cancelled_tasks_are_not_listed_and_can_be_purged(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 9), &gate);
    tpool_future_t *removed = submit(tp, task_note, NUMBER(1));
    tpool_task_t listed[3];

    tpool_future_cancel(submit(tp, task_note, NUMBER(2)), 0);
    submit(tp, task_note, NUMBER(3));
    EXPECT_OK(tpool_remove(tp, task_note, NUMBER(1)));
    EXPECT(outcome(removed), TPOOL_ECANCELLED);
    EXPECT(tpool_remove(tp, task_note, NUMBER(2)), APR_NOTFOUND);
    EXPECT(tpool_queue_list(listed, 3, tp), 1);
    CU_ASSERT(listed[0].fn == task_note && listed[0].arg == NUMBER(3));
    EXPECT(tpool_purge(tp), 1);
    EXPECT(tpool_purge(tp), 0);
    EXPECT(finish(tp, &gate).cancelled, 2);
    EXPECT_JOURNAL("3");
}

static void a_purge_finds_the_last_hole(void)
{
    for (int order = 0; order < 2; order++) {
        gate_t gate = { 0 };
        tpool_t *tp = start_held(
            ordered(order ? TPOOL_ORDER_PRIORITY : TPOOL_ORDER_FIFO, 9), &gate);

        for (int i = 1; i <= 7; i++) {
            tpool_future_t *future = submit(tp, task_note, NUMBER(i));

            CU_ASSERT(i % 2 || tpool_future_cancel(future, 0));
        }
        EXPECT(tpool_purge(tp), 3);
        finish(tp, &gate);
        EXPECT_JOURNAL("-2 -4 -6 1 3 5 7");
    }
}

static void priority_is_fifo_within_a_level_and_evicts_the_oldest(void)
{
    static const int priorities[] = { 5, 0, 9, -4, 9, 0, 5 };
    tpool_conf_t conf = ordered(TPOOL_ORDER_PRIORITY, 6);
    gate_t gate = { 0 };
    tpool_t *tp;

    conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
    tp = start_held(conf, &gate);
    for (int i = 0; i < 7; i++) {
        submit_with(tp, task_note, NUMBER(i + 1),
                    (tpool_options_t){ .priority = priorities[i] });
    }
    finish(tp, &gate);
    EXPECT_JOURNAL("-1 3 5 7 2 6 4");
}

static void many_priorities_start_in_order(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(ordered(TPOOL_ORDER_PRIORITY, 5003), &gate);

    last_number = 0;
    for (int i = 0; i < 5003; i++) {
        int rank = i * 1237 % 5003 + 1;

        EXPECT_OK(tpool_submit_ex(NULL, tp, follow, NUMBER(rank),
                                  &(tpool_options_t){ .priority = -rank }));
    }
    EXPECT(finish(tp, &gate).completed, 5004);
}

static void priorities_keep_their_order_when_serials_run_out(void)
{
    static const int priorities[] = { 0, INT_MIN, 0, INT_MAX, 0, INT_MAX, -1 };

    for (apr_uint32_t left = 0; left < 7; left++) {
        tpool_conf_t conf = ordered(TPOOL_ORDER_PRIORITY, 6);
        gate_t gate = { 0 };
        tpool_t *tp;

        conf.reject = TPOOL_REJECT_DISCARD_OLDEST;
        tp = start_held(conf, &gate);
        tp->queue.heap.serial = APR_UINT32_MAX - left;
        for (int i = 0; i < 7; i++) {
            submit_with(tp, task_note, NUMBER(i + 1),
                        (tpool_options_t){ .priority = priorities[i] });
        }
        finish(tp, &gate);
        EXPECT_JOURNAL("-1 4 6 3 5 7 2");
    }
}

static apr_status_t fill(void *tp, void **result)
{
    intptr_t accepted = 0;

    while (tpool_execute(tp, task_echo, NULL) == APR_SUCCESS) {
        accepted++;
    }
    *result = NUMBER(accepted);
    return APR_SUCCESS;
}

static void racing_producers_fill_either_queue_exactly(void)
{
    for (tpool_order_e order = TPOOL_ORDER_FIFO; order <= TPOOL_ORDER_PRIORITY;
         order++) {
        gate_t gate = { 0 };
        tpool_t *tp = start_held(ordered(order, 100000), &gate);
        tpool_t *producers = start(sized(4, 4, 4));
        tpool_future_t *fills[4];
        intptr_t accepted = 0;

        for (int i = 0; i < 4; i++) {
            fills[i] = submit(producers, fill, tp);
        }
        for (int i = 0; i < 4; i++) {
            void *count;

            EXPECT_OK(tpool_future_get(fills[i], &count, PATIENCE));
            accepted += (intptr_t)count;
        }
        EXPECT(accepted, 100000);
        EXPECT(finish(tp, &gate).completed, 100001);
    }
}

static void a_task_is_not_started_after_its_deadline(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(ordered(TPOOL_ORDER_FIFO, 9), &gate);
    tpool_options_t soon = { .deadline = tpool_now() + 1000 };
    tpool_future_t *late = submit_with(tp, task_note, NUMBER(1), soon);

    EXPECT_OK(tpool_submit_ex(NULL, tp, task_note, NUMBER(2), &soon));
    submit_with(tp, task_note, NUMBER(3),
                (tpool_options_t){ .deadline = APR_INT64_MAX });
    EVENTUALLY(tpool_now() > soon.deadline);
    EXPECT(finish(tp, &gate).rejected_by[TPOOL_REASON_EXPIRED], 2);
    EXPECT(outcome(late), TPOOL_EREJECTED);
    EXPECT(tpool_future_reason(late), TPOOL_REASON_EXPIRED);
    EXPECT_JOURNAL("-1 -2 3");
}

static apr_size_t resident_bytes(const pages_t *pages)
{
    const apr_size_t step = (apr_size_t)getpagesize();
    apr_size_t bytes = 0;

    for (int i = 0; i < PAGES_EXTENTS && pages->extents[i]; i++) {
        for (apr_size_t at = 0; at < (pages->first << i) * pages->size;
             at += step) {
            unsigned char resident = 0;

            mincore(pages->extents[i] + at, 1, &resident);
            bytes += (resident & 1) * step;
        }
    }
    return bytes;
}

static void a_long_queue_is_compact_and_gives_memory_back(void)
{
    const int count = 100000;
    tpool_t *tp = start(sized(1, 1, TPOOL_UNBOUNDED));
    const pages_t *pages = &tp->queue.pages;

    EXPECT(resident_bytes(pages), getpagesize());
    for (int round = 0; round < 2; round++) {
        gate_t gate = { 0 };

        last_number = 0;
        submit(tp, task_gate, &gate);
        for (int i = 1; i <= count; i++) {
            tpool_execute(tp, follow, NUMBER(i));
        }
        CU_ASSERT(resident_bytes(pages)
                  > (apr_size_t)count * sizeof(tpool_task_t));
        CU_ASSERT(resident_bytes(pages) <= (apr_size_t)count * 32);
        gate_open(&gate);
        EXPECT_OK(outcome(submit(tp, task_echo, NULL)));
        EVENTUALLY(resident_bytes(pages) <= 4 * pages->size);
    }
    EXPECT(finish(tp, NULL).completed, 2 * (count + 2));
}

static void queueing_allocates_nothing(void)
{
    gate_t gate = { 0 };
    tpool_t *tp = start_held(sized(1, 1, 50000), &gate);
    size_t allocated = mallinfo2().uordblks;

    while (tpool_execute(tp, task_echo, NULL) == APR_SUCCESS) {
    }
    EXPECT(mallinfo2().uordblks, allocated);
    CU_ASSERT_PTR_NULL(tp->queue.pages.extents[1]);
    EXPECT(finish(tp, &gate).completed, 50001);
}

SUITE(queue, TEST(queueing_allocates_nothing),
      TEST(removal_keeps_the_order_across_blocks),
      TEST(cancelled_tasks_are_not_listed_and_can_be_purged),
      TEST(a_purge_finds_the_last_hole),
      TEST(priority_is_fifo_within_a_level_and_evicts_the_oldest),
      TEST(racing_producers_fill_either_queue_exactly),
      TEST(many_priorities_start_in_order),
      TEST(priorities_keep_their_order_when_serials_run_out),
      TEST(a_task_is_not_started_after_its_deadline),
      TEST(a_long_queue_is_compact_and_gives_memory_back));
