-- Makes wrk end its output with a line of JSON. Defining only done() keeps Lua
-- out of the path of each request.
function done(summary, latency)
   local e = summary.errors
   io.write(string.format(
      '{"requests": %d, "micros": %d, "refused": %d, "dropped": %d,'
         .. ' "p99_micros": %d}\n',
      summary.requests, summary.duration,
      e.status, e.connect + e.read + e.write + e.timeout,
      latency:percentile(99)))
end
