/* SPDX-License-Identifier: Apache-2.0 */
/* Budgets across processes, some of which are killed. */
#include "budget.h"
#include "budgets.h"

#include <apr_shm.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __SANITIZE_THREAD__
#include <dlfcn.h>
#include <errno.h>
#include <sanitizer/tsan_interface.h>

/* ThreadSanitizer does not know that this call, too, can inherit a mutex. */
__attribute__((visibility("default"))) int
pthread_mutex_timedlock(pthread_mutex_t *mutex, const struct timespec *until)
{
    __typeof__(pthread_mutex_timedlock) *next =
        dlsym(RTLD_NEXT, "pthread_mutex_timedlock");
    int status = next(mutex, until);

    if (status == EOWNERDEAD) {
        __tsan_mutex_pre_lock(mutex, __tsan_mutex_try_lock);
        __tsan_mutex_post_lock(mutex, __tsan_mutex_try_lock, 0);
    }
    return status;
}
#endif

#define CHILDREN 4
#define LIMIT 2

typedef struct {
    atomic_uint inside; /* a bit for each child that has a place */
    atomic_int turns;
    atomic_int turn_of[CHILDREN];
    atomic_int over_limit;
    atomic_int stop;
} board_t;

static tpool_ledger_t *ledger;
static tpool_budget_t *budget;
static board_t *board;
static bool ranked; /* whether tickets have keys and priorities */

static void set_up(tpool_budget_conf_t conf)
{
    apr_shm_t *shm;

    ranked = conf.max_per_key != 0;
    ledger = open_ledger();
    budget = open_budget(ledger, conf);
    EXPECT_OK(apr_shm_create(&shm, sizeof(*board), NULL, test_pool));
    board = apr_shm_baseaddr_get(shm);
}

/* Odd children wait by callback, and even ones block. */
static pid_t spawn(void (*work)(int), int number)
{
    pid_t pid = fork();

    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (tpool_ledger_join(NULL, ledger, number % 2, test_pool) != 0) {
            _exit(1);
        }
        work(number);
        apr_pool_clear(test_pool);
        _exit(0);
    }
    return pid;
}

static int reap(pid_t pid)
{
    int status = -1;

    waitpid(pid, &status, 0);
    tpool_ledger_reap(ledger, pid);
    return status;
}

/* Children 0 and 1 share a key; the others have a new one each time. */
static apr_uint64_t key_of(int number)
{
    return number < 2 ? 1 : 2 + (apr_uint64_t)board->turns;
}

static bool get_place(guest_t *guest, int number)
{
    guest->ticket.holds = TPOOL_HOLDING(TPOOL_HOLD_SHARED);
    if (ranked) {
        guest->ticket.key = key_of(number);
        guest->ticket.priority = board->turns % 3;
    }
    if (number % 2) {
        tpool_ticket_e state = arrive(budget, guest);

        return (state == TPOOL_TICKET_WAITING ? verdict(guest) : state)
               == TPOOL_TICKET_RUNNING;
    }
    tpool_budget_enter(budget, &guest->ticket);
    return tpool_budget_wait(budget, &guest->ticket, PATIENCE)
           == TPOOL_TICKET_RUNNING;
}

static void take_turn(int number)
{
    guest_t guest = { 0 };
    unsigned me = 1U << number;
    unsigned inside;

    if (!get_place(&guest, number)) {
        _exit(2);
    }
    inside = atomic_fetch_or(&board->inside, me) | me;
    board->over_limit |=
        __builtin_popcount(inside) > LIMIT || (ranked && (inside & 3) == 3);
    board->turn_of[number] = ++board->turns;
    board->inside &= ~me;
    depart(budget, &guest);
}

static void take_turns(int number)
{
    while (!board->stop) {
        take_turn(number);
    }
}

static void stay(int number)
{
    guest_t guest = { 0 };

    get_place(&guest, number);
    pause();
}

static void a_dead_process_s_place_goes_to_the_longest_waiter(void)
{
    pid_t waiters[CHILDREN];
    pid_t holder;
    pid_t doomed;

    set_up(limits(1, 8));
    holder = spawn(stay, 0);
    EVENTUALLY(tickets(budget, TPOOL_TICKET_RUNNING) == 1);
    doomed = spawn(stay, 1);
    for (int i = 0; i < CHILDREN; i++) {
        EVENTUALLY(tickets(budget, TPOOL_TICKET_WAITING) == i + 1U);
        waiters[i] = spawn(take_turn, i);
    }
    EVENTUALLY(tickets(budget, TPOOL_TICKET_WAITING) == CHILDREN + 1);
    kill(doomed, SIGKILL);
    reap(doomed);
    EXPECT(tickets(budget, TPOOL_TICKET_WAITING), CHILDREN);
    kill(holder, SIGKILL);
    reap(holder);
    for (int i = 0; i < CHILDREN; i++) {
        EXPECT(reap(waiters[i]), 0);
        EXPECT(board->turn_of[i], i + 1);
    }
    EXPECT(tickets(budget, TPOOL_TICKET_LOST), 2);
    EXPECT(tickets(budget, TPOOL_TICKET_COMPLETED), CHILDREN);
}

static void processes_killed_at_any_moment_block_nobody(void)
{
    unsigned seed = 20;
    pid_t children[CHILDREN];
    tpool_budget_stats_t stats;
    guest_t *guest = apr_pcalloc(test_pool, (CHILDREN + 1) * sizeof(*guest));
    tpool_budget_conf_t conf = limits(LIMIT, 8);

    conf.max_per_key = 1;
    set_up(conf);
    tpool_ledger_share(ledger, TPOOL_HOLD_SHARED, CHILDREN, 0);
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = spawn(take_turns, i);
    }
    for (int round = 0; round < 300; round++) {
        int victim = rand_r(&seed) % CHILDREN;
        int status = 0;
        int turns = board->turns;

        EVENTUALLY(board->turns > turns);
        apr_sleep(rand_r(&seed) % 1000);
        kill(children[victim], SIGKILL);
        waitpid(children[victim], &status, 0);
        EXPECT(status, SIGKILL);
        board->inside &= ~(1U << victim);
        tpool_ledger_reap(ledger, children[victim]);
        children[victim] = spawn(take_turns, victim);
    }
    board->stop = 1;
    for (int i = 0; i < CHILDREN; i++) {
        EXPECT(reap(children[i]), 0);
    }
    tpool_budget_stats_get(budget, &stats);
    EXPECT(board->over_limit, 0);
    EXPECT(stats.keys, 0);
    CU_ASSERT(stats.counts.peak_running <= LIMIT);
    CU_ASSERT(stats.counts.tickets[TPOOL_TICKET_LOST] > 0);

    /* Every place and every share has come back, and no more. */
    EXPECT_OK(tpool_ledger_join(NULL, ledger, 1, test_pool));
    for (int i = 0; i <= CHILDREN; i++) {
        guest[i].ticket.holds = TPOOL_HOLDING(TPOOL_HOLD_SHARED);
        EXPECT(arrive(budget, &guest[i]), i < LIMIT ? TPOOL_TICKET_RUNNING
                                          : i < CHILDREN
                                              ? TPOOL_TICKET_WAITING
                                              : TPOOL_TICKET_NO_SHARE);
    }
}

static bool is_asleep(pid_t pid)
{
    int file = open(apr_psprintf(test_pool, "/proc/%d/stat", pid), O_RDONLY);
    char line[128] = "";
    bool asleep = read(file, line, sizeof(line) - 1) > 0 && strstr(line, ") S");

    close(file);
    return asleep;
}

static void a_wake_for_the_lock_that_dies_with_a_process_strands_nobody(void)
{
    pthread_mutex_t *lock;
    atomic_uint *word;
    pid_t waiter;

    set_up(limits(1, 8));
    lock = &budget->roll.page->lock;
    word = (atomic_uint *)&lock->__data.__lock;
    pthread_mutex_lock(lock);
    waiter = spawn(take_turn, 0);
    EVENTUALLY(*word & FUTEX_WAITERS && is_asleep(waiter));
    /* As it is when a woken waiter dies before it can set the flag again. */
    *word &= ~FUTEX_WAITERS;
    pthread_mutex_unlock(lock);
    EVENTUALLY(board->turns == 1);
    kill(waiter, SIGKILL);
    reap(waiter);
}

static void take_turns_without_system_calls(int number)
{
    static struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { sizeof(rules) / sizeof(rules[0]), rules };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
        || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
        _exit(3);
    }
    for (int i = 0; i < 1000; i++) {
        take_turn(number);
    }
    _exit(0);
}

static void an_uncontended_ticket_neither_sleeps_nor_wakes(void)
{
    set_up(limits(1, 8));
    EXPECT(reap(spawn(take_turns_without_system_calls, 0)), 0);
    EXPECT(tickets(budget, TPOOL_TICKET_COMPLETED), 1000);
}

static void quitting_before_joining_does_nothing(void)
{
    tpool_ledger_t *unjoined = open_ledger();
    tpool_budget_t *own = open_budget(unjoined, limits(1, 8));
    tpool_ticket_t pair[2] = { 0 };

    tpool_ledger_quit(unjoined);
    EXPECT_OK(tpool_ledger_join(NULL, unjoined, 0, test_pool));
    EXPECT(tpool_budget_enter(own, &pair[0]), TPOOL_TICKET_RUNNING);
    EXPECT(tpool_budget_enter(own, &pair[1]), TPOOL_TICKET_WAITING);
    CU_ASSERT(tpool_budget_withdraw(own, &pair[1]));
}

SUITE(ledger, TEST(quitting_before_joining_does_nothing),
      TEST(a_dead_process_s_place_goes_to_the_longest_waiter),
      TEST(processes_killed_at_any_moment_block_nobody),
      TEST(a_wake_for_the_lock_that_dies_with_a_process_strands_nobody),
      TEST(an_uncontended_ticket_neither_sleeps_nor_wakes));
