"""Argo CD's health check: the shipped script in Lua 5.1, with only what Argo CD lets a script see."""

import yaml
from lupa import lua51

from tools.deploy import DEPLOY

_SANDBOX = """
function(script, obj)
  local allowed = {obj = obj, table = table, package = package, os = {time = os.time, date = os.date}}
  for _, name in ipairs({"assert", "error", "ipairs", "next", "pairs", "select", "tonumber", "tostring", "type"}) do
    allowed[name] = _G[name]
  end
  debug.setmetatable("", nil)  -- or ("text"):sub() would reach the string library
  return setfenv(assert(loadstring(script)), allowed)()
end
"""


def run_script(script, obj):
    lua = lua51.LuaRuntime(register_eval=False, register_builtins=False)
    return dict(lua.eval(_SANDBOX)(script, lua.table_from(obj, recursive=True)))


def health(obj):
    """The status and the message."""
    scripts = yaml.safe_load((DEPLOY / "argocd/health.yaml").read_text())["data"]
    result = run_script(scripts[f"resource.customizations.health.slicewright.dev_{obj['kind']}"], obj)
    return result["status"], result["message"]


def kstatus(obj):
    """The rules by which Flux judges a kind that it does not know."""
    status = obj.get("status", {})
    if status.get("observedGeneration", obj["metadata"]["generation"]) != obj["metadata"]["generation"]:
        return "InProgress"
    for each in status.get("conditions", []):
        if each["status"] == "True" and each["type"] in ("Reconciling", "Stalled"):
            return "InProgress" if each["type"] == "Reconciling" else "Failed"
    unready = any(each["type"] == "Ready" and each["status"] != "True" for each in status.get("conditions", []))
    return "InProgress" if unready else "Current"
