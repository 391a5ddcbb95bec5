{{- $args := list
  (print "--watch-configmap=" .Values.watchConfigMaps)
  (print "--watch-secrets=" .Values.watchSecrets)
  (print "--revision-grace-seconds=" (int64 .Values.revisionGraceSeconds))
  "--tls-secret=sluice-hub-tls" }}
{{- if .Values.honorReloaderAnnotations }}
{{- $args = append $args "--honor-reloader-annotations" }}
{{- end }}
{{- if eq (toString .Values.setMetrics) "false" }}
{{- $args = append $args "--set-metrics=false" }}
{{- end }}
{{- with .Values.prometheusUrl }}
{{- $args = append $args (print "--prometheus-url=" .) }}
{{- end }}
{{- with .Values.prometheusSecret }}
{{- $_ := required "prometheusSecret needs prometheusUrl" $.Values.prometheusUrl }}
{{- $args = append $args (print "--prometheus-secret=" .) }}
{{- end }}
{{- include "sluice.deployment" (dict "root" . "args" $args "port" (dict "name" "hub" "number" 8443)) }}
