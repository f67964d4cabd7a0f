# Merge into the ConfigMap argocd-cm. It replaces Argo CD's own check for the kind.
data:
  resource.customizations.useOpenLibs.psmdb.percona.com_PerconaServerMongoDB: "true"
  resource.customizations.health.psmdb.percona.com_PerconaServerMongoDB: |
    local annotations = obj.metadata.annotations or {}
    local operator = obj.status and obj.status.state or "initializing"
    local disabled = string.match(annotations["psmdb-reconciler/mode"] or "", "^%s*disabled%s*$")

    local function counts(state)
      -- A backup tool may have copied it from another cluster.
      if disabled or string.match(state, '"uid":"(.-)"') ~= obj.metadata.uid then return false end
      -- A function renews a Waiting state for as long as it runs.
      local valid = string.match(state, '"validUntil":"(.-)"')
      return valid == nil or valid > os.date("!%Y-%m-%dT%H:%M:%S")
    end

    local function report(status)
      for _, name in ipairs({"secret-wait", "internal-sync", "pmm-enable", "tls", "restore-guard"}) do
        local state = annotations["psmdb-reconciler/state." .. name] or ""
        if string.match(state, '"status":"(%a+)"') == status and counts(state) then
          -- The most severe finding comes first.
          local code, message = string.match(state, '"code":"(%a+)".-"message":"(.-)"}')
          return name .. " is " .. status .. ": " .. (code or "") .. ": " .. (message or "")
        end
      end
    end

    local blocked, waiting = report("Blocked"), report("Waiting")
    if operator == "paused" then
      return {status = "Suspended", message = blocked or waiting or "The operator reports paused"}
    end
    if blocked then return {status = "Degraded", message = blocked} end
    if waiting then return {status = "Progressing", message = waiting} end
    local health = {ready = "Healthy", error = "Degraded"}
    return {status = health[operator] or "Progressing", message = report("Unknown") or "The operator reports " .. operator}
