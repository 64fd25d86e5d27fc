/* SPDX-License-Identifier: Apache-2.0 */
/* Usage: forced schedules SEEDS [SCENARIO]
 *        forced faults SEEDS [SCENARIO]
 *        forced replay SEED SCENARIO FAULT */
#include "scenario.h"

#include <apr_general.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const char *name;
    void (*fn)(void);
} scenario_t;

static scenario_t scenarios[] = {
#define EACH_SCENARIO(name) { #name, name },
#include "scenarios.h"
};

static char replay[256];
static long runs;

/* A sanitizer's report ends here too. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "abort_on_error=1";
}

static void tell_replay(int signal_number)
{
    (void)signal_number;
    _exit(write(STDERR_FILENO, replay, strlen(replay)) > 0 ? 1 : 2);
}

void fail(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: %s\n", file, line, text);
    abort();
}

static void *play(void *scenario)
{
    scenario_run(((scenario_t *)scenario)->fn);
    return NULL;
}

static apr_uint64_t run(scenario_t *scenario, unsigned seed, int fault)
{
    long outstanding = faults_outstanding();
    apr_uint64_t digest;

    snprintf(replay, sizeof(replay), "FAILED: forced replay %u %s %d\n", seed,
             scenario->name, fault);
    faults_plan(fault);
    digest = turns_run(play, scenario, seed);
    faults_end();
    CHECK(faults_outstanding() == outstanding);
    runs++;
    return digest;
}

static void try_schedule(scenario_t *scenario, unsigned seed)
{
    apr_uint64_t digest = run(scenario, seed, 0);

    /* A seed is worth nothing unless it gives the same run again. */
    CHECK(seed % 64 != 1 || run(scenario, seed, 0) == digest);
}

static void try_faults(scenario_t *scenario, unsigned seed)
{
    int nth = 0;

    do {
        nth++;
        run(scenario, seed, -nth);
        run(scenario, seed, nth);
    } while (faulted());
}

/* A turn passes soonest between threads that share a processor. */
static void keep_to_one_processor(void)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 2 ? argv[1] : "";
    unsigned seeds = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : 0;

    signal(SIGABRT, tell_replay);
    keep_to_one_processor();
    apr_initialize();
    for (size_t i = 0; i < sizeof(scenarios) / sizeof(*scenarios); i++) {
        if (argc > 3 && strcmp(argv[3], scenarios[i].name) != 0) {
            continue;
        }
        if (argc == 5 && strcmp(mode, "replay") == 0) {
            run(&scenarios[i], seeds, (int)strtol(argv[4], NULL, 10));
        }
        for (unsigned seed = 1; seed <= seeds; seed++) {
            if (strcmp(mode, "schedules") == 0) {
                try_schedule(&scenarios[i], seed);
            }
            else if (strcmp(mode, "faults") == 0) {
                try_faults(&scenarios[i], seed);
            }
        }
    }
    apr_terminate();
    if (runs == 0) {
        fputs("usage: forced schedules|faults SEEDS [SCENARIO]\n"
              "       forced replay SEED SCENARIO FAULT\n"
              "scenarios.h lists the scenarios\n",
              stderr);
        return 2;
    }
    printf("%s: %ld runs passed\n", mode, runs);
    return 0;
}
