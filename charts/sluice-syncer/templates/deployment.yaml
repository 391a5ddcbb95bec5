{{- $certificates := .Values.certificates }}
{{- if gt (mul $certificates.rotationWaitSeconds 6) (int64 $certificates.caValiditySeconds) }}
{{- fail "certificates.rotationWaitSeconds must be at most a sixth of certificates.caValiditySeconds" }}
{{- end }}
{{- /* The syncer is behind no Service, so it has no reason to linger after SIGTERM. */}}
{{- $args := list
  "--shutdown-delay-seconds=0"
  (print "--certificates=" $certificates.source)
  (print "--ca-validity-seconds=" (int64 $certificates.caValiditySeconds))
  (print "--serving-validity-seconds=" (int64 $certificates.servingValiditySeconds))
  (print "--rotation-wait-seconds=" (int64 $certificates.rotationWaitSeconds)) }}
{{- with .Values.webhookUrl }}
{{- $args = append $args (print "--webhook-url=" .) }}
{{- end }}
{{- if .Values.adoptKubeSystem }}
{{- $args = append $args "--adopt-kube-system" }}
{{- end }}
{{- range .Values.excludedNamespaces }}
{{- $args = append $args (print "--exclude-namespace=" .) }}
{{- end }}
{{- include "sluice.deployment" (dict "root" . "args" $args) }}
