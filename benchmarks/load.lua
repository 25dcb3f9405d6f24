-- Every request is a new conversation: a serial number replaces each "#" of the body.
local body, serial, statuses = nil, 0, {}
threads = {}

function setup(thread) table.insert(threads, thread) end

function init(args)
  body = io.open(args[1]):read("*a")
  serial = tonumber(args[2])
  counts = statuses
end

function request()
  serial = serial + 1
  return wrk.format("POST", "/v1/rank", nil, (body:gsub("#", tostring(serial))))
end

function response(status) statuses[status] = (statuses[status] or 0) + 1 end

function done(summary, latency)
  local parts, errors = {}, summary.errors
  for status, count in pairs(threads[1]:get("counts")) do table.insert(parts, string.format('"%d": %d', status, count)) end
  print(string.format('{"seconds": %f, "p50": %f, "p99": %f, "broken": %d, "statuses": {%s}}',
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.timeout, table.concat(parts, ", ")))
end
