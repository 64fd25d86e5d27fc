// SPDX-License-Identifier: Apache-2.0
import java.util.ArrayDeque;
import java.util.concurrent.locks.ReentrantLock;

/** What a budget does in the benchmark, as far as one process can: a limit, a
 *  bounded queue with a timeout, counts of outcomes, and histograms of the time
 *  that each ticket waits and runs. */
final class Limiter {
    static final int WAITING = 0;
    static final int RUNNING = 1;
    static final int COMPLETED = 2;
    static final int FULL = 3;
    static final int TIMED_OUT = 4;

    static final class Ticket {
        private final Runnable decided;
        private int state;
        private long since;
        private Ticket next;

        Ticket(Runnable decided) {
            this.decided = decided;
        }

        int state() {
            return state;
        }
    }

    private static final class Times {
        private final long[] buckets = new long[Long.SIZE + 1];
        private long sum;

        void add(long nanos) {
            buckets[Long.numberOfLeadingZeros(nanos)]++;
            sum += nanos;
        }
    }

    private final ReentrantLock lock = new ReentrantLock();
    private final ArrayDeque<Ticket> queue = new ArrayDeque<>();
    private final long[] counts = new long[TIMED_OUT + 1];
    private final Times waited = new Times();
    private final Times ran = new Times();
    private final int limit;
    private final int queueSize;
    private final long timeout;
    private int running;

    Limiter(int limit, int queueSize, long timeout) {
        this.limit = limit;
        this.queueSize = queueSize;
        this.timeout = timeout;
    }

    private void move(Ticket ticket, int state, long now) {
        ticket.state = state;
        ticket.since = now;
        counts[state]++;
        if (state == RUNNING) {
            running++;
        }
    }

    /** Ends the waits that can end, and returns a list of their tickets. */
    private Ticket advance(long now) {
        Ticket decided = null;
        for (Ticket oldest; (oldest = queue.peek()) != null;) {
            boolean late = now - oldest.since >= timeout;
            if (!late && running == limit) {
                break;
            }
            queue.remove();
            waited.add(now - oldest.since);
            move(oldest, late ? TIMED_OUT : RUNNING, now);
            oldest.next = decided;
            decided = oldest;
        }
        return decided;
    }

    private void unlockAndTell(Ticket decided) {
        lock.unlock();
        for (Ticket each = decided; each != null; each = each.next) {
            each.decided.run();
        }
    }

    int enter(Ticket ticket) {
        long now = System.nanoTime();
        lock.lock();
        Ticket decided = advance(now);
        int state = running < limit ? RUNNING
            : queue.size() < queueSize ? WAITING : FULL;
        move(ticket, state, now);
        if (state == RUNNING) {
            waited.add(0);
        } else if (state == WAITING) {
            queue.add(ticket);
        }
        unlockAndTell(decided);
        return state;
    }

    void leave(Ticket ticket) {
        long now = System.nanoTime();
        lock.lock();
        ran.add(now - ticket.since);
        running--;
        move(ticket, COMPLETED, now);
        unlockAndTell(advance(now));
    }
}
