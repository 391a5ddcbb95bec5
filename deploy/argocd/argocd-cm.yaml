# Teaches Argo CD the health of a ConfigMapSet, and that a held checksum is no drift. It is a patch, not a whole ConfigMap:
#
#   kubectl patch configmap argocd-cm -n argocd --type merge --patch-file deploy/argocd/argocd-cm.yaml
#
# Kustomize takes it under `patches`. With Argo CD's chart, put the entries under `configs.cm`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.sluice.dev_ConfigMapSet: |
    ---@alias Condition { type: string, status: string, reason: string, message: string? }
    ---@alias Health { status: "Healthy"|"Progressing"|"Suspended"|"Degraded", message: string }

    ---Reasons for which a rollout waits for a person or a date.
    ---@type table<string, boolean>
    local suspended = { Paused = true, AwaitingPromotion = true, Frozen = true, OutsideWindow = true }

    ---@param condition Condition
    ---@return Health?
    local function health(condition)
      local message = condition.reason .. ": " .. (condition.message or "")
      if condition.status ~= "True" then
        return nil
      elseif condition.type == "Stalled" then
        return { status = "Degraded", message = message }
      elseif condition.type == "Ready" then
        return { status = "Healthy", message = message }
      elseif condition.type == "Reconciling" then
        return { status = suspended[condition.reason] and "Suspended" or "Progressing", message = message }
      end
      return nil
    end

    if obj.status ~= nil and obj.status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(obj.status.conditions or {}) do
        local found = health(condition)
        if found ~= nil then
          return found
        end
      end
    end
    return { status = "Progressing", message = "Waiting for the reconciler to see the last edit" }
  # If you already ignore differences in these kinds, add the expression to your own list.
  resource.customizations.ignoreDifferences.apps_Deployment: &held-checksums |
    jqPathExpressions:
    - >-
      (.metadata.annotations["sluice.dev/checksums"] // .spec.template.metadata.annotations["sluice.dev/checksums"]) as $held
      | .spec.template.metadata.annotations | select($held and .)
      | .[keys[] | select(test("checksum|hash$"; "i") and (contains("sluice.dev/") | not))]
  resource.customizations.ignoreDifferences.apps_StatefulSet: *held-checksums
  resource.customizations.ignoreDifferences.apps_DaemonSet: *held-checksums
