proves: Alertmanager's time of its last good reload has moved on
programs: [alertmanager, prometheus-alertmanager]
images: [alertmanager]
config:
  flags: [--config.file]
  defaults: [/etc/alertmanager/alertmanager.yml, /etc/prometheus/alertmanager.yml]
passes: [--enable-feature]
endpoint:
  from: Flags
  address: --web.listen-address
  prefixes: [--web.route-prefix, --web.external-url]
  guard: --web.config.file
effectPolicy:
  type: Signal
  check:
    exec: [amtool, "{{flags}}", check-config, "{{config}}"]
  signal: {name: SIGHUP, process: alertmanager}
  # The gauge of success would still be 1 from the reload before.
  verify:
    metric: {port: 9093, name: alertmanager_config_last_reload_success_timestamp_seconds, must: Rise}
    timeoutSeconds: 30
