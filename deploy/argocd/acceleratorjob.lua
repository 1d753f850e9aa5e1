-- Healthy means finished: Argo CD deletes a Healthy hook and starts the next wave.
-- Degraded means final: Argo CD fails the sync.
local status = obj.status
if status == nil or status.phase == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for Slicewright to read this version of the job." }
end
local health = { Succeeded = "Healthy", Failed = "Degraded", Suspended = "Suspended" }
return { status = health[status.phase] or "Progressing", message = status.message or status.phase }
