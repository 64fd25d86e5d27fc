-- luacheck: globals init request done, read globals wrk

-- With a path as its argument, asks for that once in twenty requests. Without
-- one, Lua stays out of the path of each request.
function init(args)
   if args[1] then
      local usual, rare, count = wrk.format(), wrk.format(nil, args[1]), 0

      request = function()
         count = count + 1
         return count % 20 == 0 and rare or usual
      end
   end
end

-- Makes wrk end its output with a line of JSON.
function done(summary, latency)
   local e = summary.errors
   io.write(string.format(
      '{"requests": %d, "micros": %d, "refused": %d, "dropped": %d,'
         .. ' "p99_micros": %d}\n',
      summary.requests, summary.duration,
      e.status, e.connect + e.read + e.write + e.timeout,
      latency:percentile(99)))
end
