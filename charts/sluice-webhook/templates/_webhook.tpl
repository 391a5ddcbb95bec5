{{/* The port of the webhook's pods. An upgrade with --reuse-values may lack the key. */}}
{{- define "sluice.webhookPort" -}}
{{- $port := int (.Values.port | default 8443) }}
{{- if eq $port 8080 }}
{{- fail "port must not be 8080, which serves the probes and metrics: choose another, such as 10250" }}
{{- end }}
{{- $port }}
{{- end }}

{{/*
An agent image and its architectures as JSON, if they are known: from the values, or else from the file that
`cargo xtask dist` adds to the chart. `kubectl sluice doctor` relies on it only if it names the image in use.
*/}}
{{- define "sluice.agentImageRecord" -}}
{{- $agent := .Values.agent }}
{{- if $agent.architectures }}
{{- toJson (dict "image" (include "sluice.image" (list . $agent.image)) "architectures" $agent.architectures) }}
{{- else }}
{{- .Files.Get "agent-image.json" }}
{{- end }}
{{- end }}
