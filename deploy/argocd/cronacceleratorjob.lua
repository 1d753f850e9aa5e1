-- The health is the schedule's own. A failed run shows in the message, and must not block the sync of its fix.
local status = obj.status
if status == nil or status.reason == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for Slicewright to read this version of the schedule." }
end
local message = status.message or status.reason
for _, condition in ipairs(status.conditions or {}) do
  if condition.type == "Stalled" and condition.status == "True" then
    return { status = "Degraded", message = message }
  end
end
if status.lastResult ~= nil then
  message = "Last result: " .. status.lastResult.phase .. " (" .. status.lastResult.job .. "). " .. message
end
return { status = status.reason == "Suspended" and "Suspended" or "Healthy", message = message }
