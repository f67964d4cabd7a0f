# Merge into the ConfigMap argocd-cm. It replaces Argo CD's own check for the kind.
data:
  resource.customizations.useOpenLibs.psmdb.percona.com_PerconaServerMongoDB: "true"
  resource.customizations.health.psmdb.percona.com_PerconaServerMongoDB: |
    local annotations = obj.metadata.annotations or {}
    local operator = obj.status and obj.status.state or "initializing"
    local disabled = string.match(annotations["psmdb-reconciler/mode"] or "", "^%s*disabled%s*$")

    local blocked, waiting, remark
    for _, name in ipairs({"secret-wait", "internal-sync", "pmm-enable", "tls", "restore-guard"}) do
      local state = annotations["psmdb-reconciler/state." .. name] or ""
      -- A backup tool may have copied it from another cluster.
      if not disabled and string.match(state, '"uid":"(.-)"') == obj.metadata.uid then
        local status = string.match(state, '"status":"(%a+)"') or "Unknown"
        local valid = string.match(state, '"validUntil":"(.-)"')
        local generation = tonumber(string.match(state, '"generation":(%d+)') or "")
        -- The most severe finding comes first. A short form may have no message, or no finding.
        local code, message = string.match(state, '"code":"(%a+)".-"message":"(.-)"}')
        local report = name .. " is " .. status .. (code and ": " .. code .. ": " .. message or "")
        if status == "Blocked" then
          -- A known fault outlasts its state's expiry.
          blocked = blocked or report
        elseif valid and valid <= os.date("!%Y-%m-%dT%H:%M:%S") then
          remark = remark or name .. " has not renewed its state"
        elseif status == "Waiting" then
          waiting = waiting or report
        elseif valid and generation and generation ~= obj.metadata.generation then
          waiting = waiting or name .. " has not checked the latest change to the spec"
        elseif status == "Unknown" then
          remark = remark or report
        end
      end
    end

    local observed = obj.status and obj.status.observedGeneration
    if operator == "ready" and observed and observed ~= obj.metadata.generation then
      waiting = waiting or "The operator has not acted on the latest change to the spec"
    end
    if operator == "paused" then
      return {status = "Suspended", message = blocked or waiting or "The operator reports paused"}
    end
    if blocked then return {status = "Degraded", message = blocked} end
    if waiting then return {status = "Progressing", message = waiting} end
    local health = {ready = "Healthy", error = "Degraded"}
    return {status = health[operator] or "Progressing", message = remark or "The operator reports " .. operator}
