-- The requests take their bodies from a file's lines in turn. A serial number replaces each "#", so that each is new.
local bodies, serial, route, statuses = {}, 0, nil, {}
threads = {}

function setup(thread) table.insert(threads, thread) end

function init(args)
  for line in io.lines(args[1]) do table.insert(bodies, line) end
  serial, route = tonumber(args[2]), args[3]
  counts = statuses
end

function request()
  serial = serial + 1
  return wrk.format("POST", route, nil, (bodies[serial % #bodies + 1]:gsub("#", tostring(serial))))
end

function response(status) statuses[status] = (statuses[status] or 0) + 1 end

function done(summary, latency)
  local parts, errors = {}, summary.errors
  for status, count in pairs(threads[1]:get("counts")) do table.insert(parts, string.format('"%d": %d', status, count)) end
  print(string.format('{"seconds": %f, "p50": %f, "p99": %f, "broken": %d, "statuses": {%s}}',
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout, table.concat(parts, ", ")))
end
