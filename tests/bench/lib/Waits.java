// SPDX-License-Identifier: Apache-2.0
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionService;
import java.util.concurrent.ExecutorCompletionService;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;

/** The counterparts of the works in waits.c. */
final class Waits {
    private static final Callable<Object> EMPTY = () -> null;
    private static final List<Callable<Object>> FEW =
        Collections.nCopies(4, EMPTY);

    private Waits() { }

    private static double repeat(Trial trial, ExecutorService pool,
            Features.Cycle call) throws Exception {
        return Trial.end(pool, 1 / Features.repeat(trial, 1, call));
    }

    static double step(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        return repeat(trial, pool, () -> CompletableFuture
            .runAsync(Trial.EMPTY, pool).thenApply(value -> value).get());
    }

    static double completion(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        CompletionService<Object> ended = new ExecutorCompletionService<>(pool);
        return repeat(trial, pool, () -> {
            ended.submit(EMPTY);
            ended.take().get();
        });
    }

    static double all(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        return repeat(trial, pool, () -> {
            for (Future<Object> future : pool.invokeAll(FEW)) {
                future.get();
            }
        });
    }

    static double handOff(Trial trial) throws Exception {
        ThreadPoolExecutor pool = trial.start(new SynchronousQueue<>());
        pool.setRejectedExecutionHandler((task, full) -> {
            try {
                full.getQueue().put(task);
            } catch (InterruptedException interrupted) {
                throw new IllegalStateException(interrupted);
            }
        });
        return repeat(trial, pool, () -> pool.execute(Trial.EMPTY));
    }

    static double any(Trial trial) throws Exception {
        ExecutorService pool = trial.start();
        return repeat(trial, pool, () -> pool.invokeAny(FEW));
    }
}
