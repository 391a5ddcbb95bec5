{{- /* These are templates, not files under crds/, because Helm never upgrades those. */}}
{{- range $path, $_ := .Files.Glob "crds-source/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if $.Values.keep }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $_ := merge $crd.metadata (dict "annotations" $keep) }}
{{- end }}
---
{{ toYaml $crd }}
{{- else }}
{{- fail "crds-source is empty: run `cargo xtask generate`" }}
{{- end }}
