// SPDX-License-Identifier: Apache-2.0
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;

/** The counterparts of the works in features.c. */
final class Features {
    interface Cycle {
        void run() throws Exception;
    }

    /** Highest priority first, and oldest first within one. */
    private record Ranked(int priority, int serial, Runnable task)
            implements Runnable, Comparable<Ranked> {
        @Override
        public void run() {
            task.run();
        }

        @Override
        public int compareTo(Ranked other) {
            return priority != other.priority
                ? Integer.compare(other.priority, priority)
                : Integer.compare(serial, other.serial);
        }
    }

    private Features() { }

    private static int scatter(int item, int bits) {
        return item * (int) 2654435761L >>> (32 - bits);
    }

    static double repeat(Trial trial, int items, Cycle cycle) throws Exception {
        long began = System.nanoTime();
        double count = 0;
        do {
            cycle.run();
            count += items;
        } while (System.nanoTime() - began < trial.nanos());
        return count * 1e3 / (System.nanoTime() - began);
    }

    private static double repeat(Trial trial, ExecutorService pool, Cycle cycle)
            throws Exception {
        return Trial.end(pool, repeat(trial, trial.items(), cycle));
    }

    static double unbounded(Trial trial) throws Exception {
        ExecutorService pool = trial.peer().equals("linked")
            ? trial.start(new LinkedBlockingQueue<>()) : trial.start();
        return repeat(trial, pool, () -> {
            Runnable release = trial.hold(pool);
            Common.post(pool, Trial.EMPTY, trial.items());
            release.run();
            pool.submit(Trial.EMPTY).get();
        });
    }

    static double priority(Trial trial) throws Exception {
        ExecutorService pool = trial.start(new PriorityBlockingQueue<>());
        return repeat(trial, pool, () -> {
            Runnable release =
                trial.hold(task -> pool.execute(new Ranked(0, 0, task)));
            for (int i = 0; i < trial.items(); i++) {
                pool.execute(new Ranked(scatter(i, 16), i, Trial.EMPTY));
            }
            release.run();
            FutureTask<Void> last = new FutureTask<>(Trial.EMPTY, null);
            pool.execute(new Ranked(-1, 0, last));
            last.get();
        });
    }

    private static void cancelAll(Future<?>[] futures) {
        for (Future<?> future : futures) {
            Trial.require(future.cancel(false), "cancelling");
        }
    }

    static double cancellation(Trial trial) throws Exception {
        ThreadPoolExecutor pool = trial.start(new LinkedBlockingQueue<>());
        Runnable release = trial.hold(pool);
        double figure = repeat(trial, trial.items(), () -> {
            Future<?>[] futures = new Future<?>[trial.items()];
            for (int i = 0; i < futures.length; i++) {
                futures[i] = pool.submit(Trial.EMPTY);
            }
            cancelAll(futures);
            pool.purge();
        });
        release.run();
        return Trial.end(pool, figure);
    }

    private static ScheduledThreadPoolExecutor startScheduler(Trial trial) {
        ScheduledThreadPoolExecutor pool =
            new ScheduledThreadPoolExecutor(trial.workers());
        pool.setRemoveOnCancelPolicy(true);
        pool.prestartAllCoreThreads();
        return pool;
    }

    private static Future<?>[] setTimers(ScheduledThreadPoolExecutor pool,
            int count, long least, int bits) {
        Future<?>[] futures = new Future<?>[count];
        for (int i = 0; i < count; i++) {
            futures[i] = pool.schedule(Trial.EMPTY, least + scatter(i, bits),
                TimeUnit.MICROSECONDS);
        }
        return futures;
    }

    static double timersCancelled(Trial trial) throws Exception {
        ScheduledThreadPoolExecutor pool = startScheduler(trial);
        return repeat(trial, pool,
            () -> cancelAll(setTimers(pool, trial.items(), 60_000_000, 26)));
    }

    static double timersRun(Trial trial) throws Exception {
        ScheduledThreadPoolExecutor pool = startScheduler(trial);
        return repeat(trial, pool, () -> {
            Future<?>[] futures = setTimers(pool, trial.items(), 0, 6);
            for (int i = futures.length - 1; i >= 0; i--) {
                futures[i].get();
            }
        });
    }

    private static void chain(int items, Executor pool) throws Exception {
        CompletableFuture<Object> promise = new CompletableFuture<>();
        CompletableFuture<Object> last = promise;
        for (int i = 0; i < items; i++) {
            last = pool == null ? last.thenApply(value -> value)
                : last.thenApplyAsync(value -> value, pool);
        }
        promise.complete(Trial.EMPTY);
        Trial.require(last.get() == Trial.EMPTY, "passing a result on");
    }

    static double chainInline(Trial trial) throws Exception {
        return repeat(trial, trial.items(), () -> chain(trial.items(), null));
    }

    static double chainPooled(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        return repeat(trial, pool, () -> chain(trial.items(), pool));
    }

    /** The same job as a budget's, within one process. */
    static double timedBudget(Trial trial) throws Exception {
        int items = trial.items();
        Limiter limiter = new Limiter(items / 2, items / 2, Long.MAX_VALUE);
        AtomicInteger admitted = new AtomicInteger();
        Limiter.Ticket[] tickets = new Limiter.Ticket[items];
        Runnable admit = admitted::incrementAndGet;
        for (int i = 0; i < items; i++) {
            tickets[i] = new Limiter.Ticket(admit);
        }
        return repeat(trial, items, () -> {
            admitted.set(0);
            for (Limiter.Ticket ticket : tickets) {
                if (limiter.enter(ticket) == Limiter.RUNNING) {
                    admit.run();
                }
            }
            Trial.require(admitted.get() == items / 2, "keeping to the limit");
            for (Limiter.Ticket ticket : tickets) {
                Trial.require(ticket.state() == Limiter.RUNNING, "a place");
                limiter.leave(ticket);
            }
        });
    }

    /** Java has no limit that spans processes. The nearest thing is a semaphore
     *  and a queue of callbacks, with no timeouts, times or counters. */
    static double budget(Trial trial) throws Exception {
        Semaphore places = new Semaphore(trial.items() / 2);
        Queue<Runnable> waiting = new ConcurrentLinkedQueue<>();
        return repeat(trial, trial.items(), () -> {
            AtomicInteger admitted = new AtomicInteger();
            for (int i = 0; i < trial.items(); i++) {
                Runnable admit = admitted::incrementAndGet;
                if (places.tryAcquire()) {
                    admit.run();
                } else {
                    waiting.add(admit);
                }
            }
            for (int i = 0; i < trial.items(); i++) {
                Runnable next = waiting.poll();
                if (next == null) {
                    places.release();
                } else {
                    next.run();
                }
            }
            Trial.require(admitted.get() == trial.items(), "admitting all");
        });
    }
}
