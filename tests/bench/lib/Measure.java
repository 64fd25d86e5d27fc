// SPDX-License-Identifier: Apache-2.0
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;

/** The same arguments, input and output as measure.c, for Java's pools. */
public final class Measure {
    private Measure() { }

    private static double run(String work, Trial trial) throws Exception {
        return switch (work) {
            case "empty" -> Common.emptyTasks(trial);
            case "round-trip" -> Common.roundTrip(trial);
            case "batches" -> Common.batches(trial);
            case "paced" -> Common.pacedSleeps(trial);
            case "sparse" -> Common.sparseTasks(trial);
            case "saturated" -> Common.saturated(trial);
            case "memory" -> Common.memory(trial);
            case "unbounded" -> Features.unbounded(trial);
            case "priority" -> Features.priority(trial);
            case "cancel" -> Features.cancellation(trial);
            case "timers-cancel" -> Features.timersCancelled(trial);
            case "timers-run" -> Features.timersRun(trial);
            case "chain-inline" -> Features.chainInline(trial);
            case "chain-pooled" -> Features.chainPooled(trial);
            case "budget" -> Features.budget(trial);
            case "timed-budget" -> Features.timedBudget(trial);
            case "wait-step" -> Waits.step(trial);
            case "wait-completion" -> Waits.completion(trial);
            case "wait-all" -> Waits.all(trial);
            case "wait-any" -> Waits.any(trial);
            case "hand-off" -> Waits.handOff(trial);
            default -> throw new IllegalArgumentException(work);
        };
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(
            new InputStreamReader(System.in, StandardCharsets.US_ASCII));
        for (String line; (line = input.readLine()) != null;) {
            Trial trial = new Trial(args[0], Integer.parseInt(args[2]),
                Integer.parseInt(args[3]), Integer.parseInt(args[4]),
                (long) (Double.parseDouble(line) * 1e9));
            System.out.println(run(args[1], trial));
        }
    }
}
