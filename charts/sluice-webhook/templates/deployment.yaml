{{- $agent := .Values.agent }}
{{- $args := list
  "--tls-secret=sluice-webhook-tls"
  (print "--agent-image=" (include "sluice.image" (list . $agent.image)))
  (print "--agent-pull-policy=" $agent.image.pullPolicy)
  (print "--agent-resources=" (toJson $agent.resources)) }}
{{- if hasKey .Values "leaderlessSeconds" }}
{{- $args = append $args (print "--leaderless-seconds=" (int64 .Values.leaderlessSeconds)) }}
{{- end }}
{{- range $agent.imagePullSecrets }}
{{- $args = append $args (print "--agent-pull-secret=" .name) }}
{{- end }}
{{- include "sluice.deployment" (dict "root" . "args" $args "port" "https" "token" "sluice.dev/hub") }}
