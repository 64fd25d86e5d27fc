// SPDX-License-Identifier: Apache-2.0
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/** The works of common.c, which describes them. */
final class Common {
    private static final int CHUNK = 512;
    private static final int BATCH = 1000;
    private static final int BACKLOG = 4096;
    private static final long MS = 1_000_000;
    private static final long TOP_UP = 4 * MS;
    private static final long RUN_UP = 30 * MS;

    private static final LongAdder RUN = new LongAdder();
    private static final Runnable COUNTER = RUN::increment;
    private static final Runnable SLEEPER = () -> {
        // A permit left over from the pool's own waits ends a park early.
        long until = System.nanoTime() + MS;
        for (long left = MS; left > 0; left = until - System.nanoTime()) {
            LockSupport.parkNanos(left);
        }
        RUN.increment();
    };
    private static final Runnable SPINNER = () -> {
        long until = System.nanoTime() + 1000;
        while (System.nanoTime() < until) {
            continue;
        }
    };

    private Common() { }

    static void post(Executor pool, Runnable task, long times) {
        for (int i = 0; i < times; i++) {
            pool.execute(task);
        }
    }

    static double emptyTasks(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        AtomicLong submitted = new AtomicLong();
        Thread[] threads = new Thread[trial.producers()];
        long began = System.nanoTime();
        for (int i = 0; i < threads.length; i++) {
            threads[i] = new Thread(() -> {
                while (System.nanoTime() - began < trial.nanos()) {
                    post(pool, Trial.EMPTY, CHUNK);
                    submitted.addAndGet(CHUNK);
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
        return Trial.end(pool, submitted.get() * 1e3)
            / (System.nanoTime() - began);
    }

    private static long timeCall(ExecutorService pool) throws Exception {
        long before = System.nanoTime();
        pool.submit(Trial.EMPTY).get();
        return System.nanoTime() - before;
    }

    static double roundTrip(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        long[] times = new long[1 << 20];
        int count = 0;
        long began = System.nanoTime();
        while (System.nanoTime() - began < trial.nanos()
                && count < times.length) {
            times[count++] = timeCall(pool);
        }
        Arrays.sort(times, 0, count);
        return Trial.end(pool, times[count / 2] / 1e3);
    }

    private static void batch(ExecutorService pool) throws Exception {
        Future<?>[] futures = new Future<?>[BATCH];
        for (int i = 0; i < BATCH; i++) {
            futures[i] = pool.submit(SPINNER);
        }
        for (Future<?> future : futures) {
            future.get();
        }
    }

    static double batches(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        return Trial.end(pool, Features.repeat(trial, BATCH, () -> batch(pool)));
    }

    /** Returns how many tasks it submitted, once they have run. */
    private static long pace(Executor pool, Runnable task, int each,
            long nanos) {
        long ticks = nanos / MS;
        long began = System.nanoTime();
        RUN.reset();
        for (long tick = 1; tick <= ticks; tick++) {
            post(pool, task, each);
            LockSupport.parkNanos(began + tick * MS - System.nanoTime());
        }
        while (RUN.sum() < ticks * each) {
            LockSupport.parkNanos(MS / 10);
        }
        return ticks * each;
    }

    /** Without the collector's and the compiler's threads: Java's figure for
     *  the whole process moves in steps of 10 ms. */
    private static long cpuNanos() {
        ThreadMXBean threads = ManagementFactory.getThreadMXBean();
        long sum = 0;
        for (long id : threads.getAllThreadIds()) {
            sum += threads.getThreadCpuTime(id);
        }
        return sum;
    }

    private static double pacedCost(Trial trial, Runnable task, int each)
            throws Exception {
        ExecutorService pool = trial.start();
        pace(pool, task, each, RUN_UP);
        long before = cpuNanos();
        long count = pace(pool, task, each, trial.nanos());
        return Trial.end(pool, (cpuNanos() - before) / 1e3 / count);
    }

    static double pacedSleeps(Trial trial) throws Exception {
        return pacedCost(trial, SLEEPER, 50);
    }

    static double sparseTasks(Trial trial) throws Exception {
        return pacedCost(trial, COUNTER, 1);
    }

    private static double sleepRate(Executor pool, AtomicLong posted,
            long nanos) {
        long before = RUN.sum();
        long began = System.nanoTime();
        while (System.nanoTime() - began < nanos) {
            long wanted = RUN.sum() + BACKLOG;
            post(pool, SLEEPER, wanted - posted.getAndSet(wanted));
            LockSupport.parkNanos(TOP_UP);
        }
        return (RUN.sum() - before) * 1e6 / (System.nanoTime() - began);
    }

    static double saturated(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        AtomicLong posted = new AtomicLong(RUN.sum());
        sleepRate(pool, posted, RUN_UP);
        return Trial.end(pool, sleepRate(pool, posted, trial.nanos()));
    }

    private static long liveBytes() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
            .filter(area -> area.getType() == MemoryType.HEAP)
            .mapToLong(area -> area.getCollectionUsage().getUsed()).sum();
    }

    /** Each task has an argument, as in C, and so is an object of its own. */
    static double memory(Trial trial) throws Exception {
        long before = liveBytes();
        ExecutorService pool = trial.start();
        Runnable release = trial.hold(pool);
        for (int i = 0; i < trial.items(); i++) {
            pool.execute(trial::items);
        }
        double bytes = liveBytes() - before;
        release.run();
        return Trial.end(pool, bytes / trial.items());
    }
}
