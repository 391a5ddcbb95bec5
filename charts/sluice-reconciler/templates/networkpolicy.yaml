{{- if .Values.networkPolicy.enabled }}
{{- include "sluice.networkPolicy" (dict "root" . "port" 8443 "from" .Values.networkPolicy.hubFrom) }}
{{- end }}
{{- range .Values.networkPolicy.applicationNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  namespace: {{ quote . }}
  name: sluice-agent
  labels:
    {{- include "sluice.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {sluice.dev/injected: "true"}
  policyTypes: [Egress]
  egress:
    # OpenShift's DNS pods listen on 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    - ports: [{port: 8443}]
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}}
          podSelector: {matchLabels: {app.kubernetes.io/name: sluice-reconciler}}
{{- end }}
