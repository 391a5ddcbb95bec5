proves: HAProxy has started new workers
programs: [haproxy]
images: [haproxy, haproxy-alpine, haproxy-debian, haproxy-ubuntu]
config:
  flags: [-f]
  defaults: [/usr/local/etc/haproxy/haproxy.cfg, /etc/haproxy/haproxy.cfg, /bitnami/haproxy/conf/haproxy.cfg]
passes: [-f, -L]
# Only a master reloads on a signal.
needs: [-W, -Ws]
effectPolicy:
  type: Signal
  check:
    exec: [haproxy, -c, -f, "{{config}}", "{{flags}}"]
  signal: {name: SIGUSR2, process: haproxy}
  # The master gives its verdict on a socket that most pods do not have. After a failure it keeps its old workers.
  verify: {observe: NewWorkers}
