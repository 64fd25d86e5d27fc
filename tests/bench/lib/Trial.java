// SPDX-License-Identifier: Apache-2.0
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Executor;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** One sample of one work, and the pools that it may use. */
record Trial(String peer, int producers, int workers, int items, long nanos) {
    static final Runnable EMPTY = () -> { };

    static void require(boolean condition, String what) {
        if (!condition) {
            throw new IllegalStateException("failed at " + what);
        }
    }

    /** The peer's pool, with room for the items. */
    ExecutorService start() {
        return switch (peer) {
            case "array" -> start(new ArrayBlockingQueue<>(items));
            case "linked" -> start(new LinkedBlockingQueue<>(items));
            case "fork-join" -> new ForkJoinPool(workers,
                ForkJoinPool.defaultForkJoinWorkerThreadFactory, null, true);
            default -> throw new IllegalArgumentException(peer);
        };
    }

    ThreadPoolExecutor start(BlockingQueue<Runnable> queue) {
        ThreadPoolExecutor pool = new ThreadPoolExecutor(
            workers, workers, 60, TimeUnit.SECONDS, queue,
            (task, full) -> {
                do {
                    Thread.yield();
                } while (!queue.offer(task));
            });
        pool.prestartAllCoreThreads();
        return pool;
    }

    /** Wait for every task and thread, and pass a figure on. */
    static double end(ExecutorService pool, double figure)
            throws InterruptedException {
        pool.shutdown();
        require(pool.awaitTermination(1, TimeUnit.MINUTES), "termination");
        return figure;
    }

    /** Keep each worker in a task, until the result is run. */
    Runnable hold(Executor pool) throws InterruptedException {
        Semaphore arrived = new Semaphore(0);
        Semaphore released = new Semaphore(0);
        Common.post(pool, () -> {
            arrived.release();
            released.acquireUninterruptibly();
        }, workers);
        // ForkJoinPool can leave a task queued beside a sleeping worker.
        while (!arrived.tryAcquire(workers, 1, TimeUnit.MILLISECONDS)) {
            if (pool instanceof ForkJoinPool) {
                pool.execute(EMPTY);
            }
        }
        return () -> released.release(workers);
    }
}
