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
{{- $port := dict "name" "https" "number" (include "sluice.webhookPort" .) }}
{{- if ne $port.number "8443" }}
{{- $args = append $args (print "--address=0.0.0.0:" $port.number) }}
{{- end }}
{{- $annotations := dict }}
{{- with include "sluice.agentImageRecord" . }}
{{- $annotations = dict "sluice.dev/agent-image" . }}
{{- end }}
{{- include "sluice.deployment" (dict "root" . "args" $args "port" $port "token" "sluice.dev/hub" "annotations" $annotations) }}
