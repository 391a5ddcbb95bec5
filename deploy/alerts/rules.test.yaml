# For `promtool test rules`. Everything is sound for 20 minutes, and then everything breaks.
rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'sluice_build_info{instance="w", component="sluice-webhook"}', values: 1x20 stale}
      - {series: 'sluice_ready{instance="w"}', values: 1x20 stale}
      - {series: 'sluice_build_info{instance="unready", component="sluice-webhook"}', values: 1x60}
      - {series: 'sluice_ready{instance="unready"}', values: 0x60}
      - {series: 'sluice_build_info{instance="r", component="sluice-reconciler"}', values: 1x60}
      - {series: 'sluice_build_info{instance="s", component="sluice-syncer"}', values: 1x60}
      - {series: 'sluice_leader{instance="r"}', values: 1x20 0x40}
      - {series: 'sluice_leader{instance="s"}', values: 1x30 0x30}
      - {series: 'sluice_admission_duration_seconds_bucket{hook="mutate-pod", le="0.5"}', values: 0+10x20 200x40}
      - {series: 'sluice_admission_duration_seconds_bucket{hook="mutate-pod", le="5"}', values: 0+10x60}
      - {series: 'sluice_admission_duration_seconds_bucket{hook="mutate-pod", le="+Inf"}', values: 0+10x60}
      - {series: 'sluice_admission_hub_fallbacks_total{call="lookup"}', values: 0x20 1+1x40}
      - {series: 'sluice_reconciles_total{result="error"}', values: 0 1x20 2+1x40}
      - {series: sluice_syncer_failures_total, values: 0x60}
      - {series: sluice_syncer_stale_bundles, values: 0x20 1x40}
      - {series: 'sluice_certificate_expiry_timestamp_seconds{secret="sluice-hub-tls"}', values: 606000x60}
      - {series: 'sluice_sets{condition="Stalled", reason="Refused"}', values: 0x20 1x40}
      - {series: 'sluice_sets{condition="PodsHealthy", reason="PodsRefused"}', values: 0x20 1x40}
      - {series: 'sluice_sets{condition="PodsHealthy", reason="PodsNotReady"}', values: 1x60}
      - {series: 'sluice_sets{condition="AgentsConnected", reason="AgentsDisconnected"}', values: 1x2 0x17 1x40}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[20m])
        eval_time: 20m
        exp_samples: []
      # The syncer's leader, which lasts longer, is not mistaken for the reconciler's.
      - expr: count by (alertname) (ALERTS{alertname=~".*Leader"})
        eval_time: 28m
        exp_samples: [{labels: '{alertname="SluiceReconcilerHasNoLeader"}', value: 1}]
      - expr: count by (alertname, secret, reason) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SluiceWebhookDown"}', value: 1}
          - {labels: '{alertname="SluiceReconcilerHasNoLeader"}', value: 1}
          - {labels: '{alertname="SluiceSyncerHasNoLeader"}', value: 1}
          - {labels: '{alertname="SluiceAdmissionSlow"}', value: 1}
          - {labels: '{alertname="SluiceHubUnreachable"}', value: 1}
          - {labels: '{alertname="SluiceReconcilesFailing"}', value: 1}
          - {labels: '{alertname="SluiceSyncerFailing"}', value: 1}
          - {labels: '{alertname="SluiceCertificateExpiring", secret="sluice-hub-tls"}', value: 1}
          - {labels: '{alertname="SluiceSetStalled", reason="Refused"}', value: 1}
          - {labels: '{alertname="SluicePodsFailing", reason="PodsRefused"}', value: 1}
          - {labels: '{alertname="SluicePodsOutOfReach", reason="AgentsDisconnected"}', value: 1}
  # With the metrics of single sets, an alert names its set, and none fires for them all.
  - interval: 1m
    input_series:
      - {series: 'sluice_sets{condition="Stalled", reason="Refused"}', values: 1x10}
      - {series: 'sluice_set_condition{namespace="shop", name="web", condition="Stalled", reason="Refused"}', values: 1x10}
      - {series: 'sluice_set_condition{namespace="bank", name="web", condition="Ready", reason="RolledOut"}', values: 1x10}
    alert_rule_test:
      - alertname: SluiceSetStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, name: web, reason: Refused}
            exp_annotations: {summary: 'A ConfigMapSet is stalled (Refused). Run `kubectl sluice status web -n shop`.'}
