proves: Prometheus's time of its last good reload has moved on
programs: [prometheus]
images: [prometheus]
config:
  flags: [--config.file]
  defaults: [/etc/prometheus/prometheus.yml, /opt/bitnami/prometheus/conf/prometheus.yml]
passes: [--enable-feature]
endpoint:
  from: Flags
  address: --web.listen-address
  prefixes: [--web.route-prefix, --web.external-url]
  guard: --web.config.file
effectPolicy:
  type: Signal
  check:
    exec: [promtool, "{{flags}}", check, config, "{{config}}"]
  # The reload endpoint is off unless a flag turns it on.
  signal: {name: SIGHUP, process: prometheus}
  # The gauge of success would still be 1 from the reload before.
  verify:
    metric: {port: 9090, name: prometheus_config_last_reload_success_timestamp_seconds, must: Rise}
    timeoutSeconds: 30
