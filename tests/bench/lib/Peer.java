// SPDX-License-Identifier: Apache-2.0
import java.util.Arrays;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** measure.c's works on ThreadPoolExecutor, with the same arguments. */
public final class Peer {
    private static final int QUEUE_SIZE = 65536;
    private static final int CHUNK = 512;
    private static final int WARM_UPS = 3;
    private static final Runnable EMPTY = () -> { };

    private Peer() { }

    private static ThreadPoolExecutor start(int workers) {
        ThreadPoolExecutor pool = new ThreadPoolExecutor(
            workers, workers, 60, TimeUnit.SECONDS,
            new ArrayBlockingQueue<>(QUEUE_SIZE),
            (task, full) -> {
                do {
                    Thread.yield();
                } while (!full.getQueue().offer(task));
            });
        pool.prestartAllCoreThreads();
        return pool;
    }

    private static void finish(ThreadPoolExecutor pool, long submitted)
            throws InterruptedException {
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.MINUTES);
        if (pool.getCompletedTaskCount() != submitted) {
            throw new IllegalStateException("not every task ran");
        }
    }

    private static void execute(ThreadPoolExecutor pool) {
        for (int i = 0; i < CHUNK; i++) {
            pool.execute(EMPTY);
        }
    }

    private static double emptyTasks(ThreadPoolExecutor pool, int producers,
            long until) throws InterruptedException {
        AtomicLong submitted = new AtomicLong();
        Thread[] threads = new Thread[producers];
        long began = System.nanoTime();
        for (int i = 0; i < producers; i++) {
            threads[i] = new Thread(() -> {
                long count = 0;
                for (; System.nanoTime() < until; count += CHUNK) {
                    execute(pool);
                }
                submitted.addAndGet(count);
            });
            threads[i].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
        finish(pool, submitted.get());
        return submitted.get() * 1e3 / (System.nanoTime() - began);
    }

    private static double roundTrip(ThreadPoolExecutor pool, long until)
            throws InterruptedException, ExecutionException {
        long[] times = new long[1 << 20];
        int count = 0;
        long after;
        do {
            long before = System.nanoTime();
            pool.submit(EMPTY).get();
            after = System.nanoTime();
            times[count++] = after - before;
        } while (after < until && count < times.length);
        finish(pool, count);
        Arrays.sort(times, 0, count);
        return times[count / 2] / 1e3;
    }

    public static void main(String[] args)
            throws InterruptedException, ExecutionException {
        double figure = 0;
        for (int pass = 0; pass <= WARM_UPS; pass++) {
            ThreadPoolExecutor pool = start(Integer.parseInt(args[2]));
            long until = System.nanoTime()
                + TimeUnit.MILLISECONDS.toNanos(Long.parseLong(args[3]));
            figure = switch (args[0]) {
                case "empty" ->
                    emptyTasks(pool, Integer.parseInt(args[1]), until);
                case "round-trip" -> roundTrip(pool, until);
                default -> throw new IllegalArgumentException(args[0]);
            };
        }
        System.out.println(figure);
    }
}
