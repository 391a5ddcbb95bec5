# Prometheus alerting rules. With the Prometheus Operator, this is the spec of a PrometheusRule.
groups:
  - name: sluice-services
    rules:
      - alert: SluiceWebhookDown
        expr: absent(sluice_build_info{component="sluice-webhook"} unless on (job, instance) sluice_ready == 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No webhook is ready, so pods cannot be created in namespaces that hold a ConfigMapSet.
      - alert: SluiceReconcilerHasNoLeader
        expr: absent(sluice_leader == 1 and on (job, instance) sluice_build_info{component="sluice-reconciler"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No reconciler leads, so no rollout moves or is rolled back.
      - alert: SluiceSyncerHasNoLeader
        expr: absent(sluice_leader == 1 and on (job, instance) sluice_build_info{component="sluice-syncer"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No syncer leads, so certificates are not renewed and new namespaces get no CA bundle.
      - alert: SluiceAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(sluice_admission_duration_seconds_bucket{hook="mutate-pod"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Admitting a pod takes over a second.
      - alert: SluiceHubUnreachable
        expr: sum(rate(sluice_admission_hub_fallbacks_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hub does not answer the webhook, so the deletion guard lets busy pods go.
      - alert: SluiceReconcilesFailing
        expr: sum(rate(sluice_reconciles_total{result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The reconciler keeps failing. Its log names the set and the cause.
      - alert: SluiceSyncerFailing
        expr: sum(rate(sluice_syncer_failures_total[5m])) > 0 or max(sluice_syncer_stale_bundles) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The syncer cannot write a certificate, CA bundle or webhook configuration. Its log says which.
      - alert: SluiceCertificateExpiring
        expr: min by (secret) (sluice_certificate_expiry_timestamp_seconds) - time() < 7 * 24 * 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate in Secret {{ $labels.secret }} expires within a week.

  # These have the set's namespace and name to route by, unless the reconciler's setMetrics is off.
  - name: sluice-rollouts
    rules:
      - alert: SluiceSetStalled
        expr: >-
          max by (namespace, name, reason) (sluice_set_condition{condition="Stalled"})
          or (sum by (reason) (sluice_sets{condition="Stalled"}) > 0 unless on () sluice_set_condition)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A ConfigMapSet is stalled ({{ $labels.reason }}). Run `kubectl sluice status
            {{ if $labels.name }}{{ $labels.name }} -n {{ $labels.namespace }}{{ else }}-A{{ end }}`.
      - alert: SluicePodsFailing
        expr: >-
          max by (namespace, name, reason) (sluice_set_condition{condition="PodsHealthy", reason=~"PodsFailing|PodsRefused"})
          or (sum by (reason) (sluice_sets{condition="PodsHealthy", reason=~"PodsFailing|PodsRefused"}) > 0 unless on () sluice_set_condition)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Pods of a ConfigMapSet are failing or refused ({{ $labels.reason }}). Run `kubectl sluice doctor
            {{ if $labels.name }}-n {{ $labels.namespace }}{{ else }}-A{{ end }}`.
      - alert: SluicePodsOutOfReach
        expr: >-
          max by (namespace, name, reason) (sluice_set_condition{reason=~"AgentsDisconnected|ReportsRefused|PodsNotInjected"})
          or (sum by (reason) (sluice_sets{reason=~"AgentsDisconnected|ReportsRefused|PodsNotInjected"}) > 0 unless on () sluice_set_condition)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Some pods cannot receive changes ({{ $labels.reason }}). Run `kubectl sluice doctor
            {{ if $labels.name }}-n {{ $labels.namespace }}{{ else }}-A{{ end }}`.
