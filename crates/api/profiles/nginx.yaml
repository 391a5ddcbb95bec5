proves: nginx has started new workers
programs: [nginx]
images: [nginx, nginx-unprivileged]
config:
  flags: [-c]
  defaults: [/etc/nginx/nginx.conf, /opt/bitnami/nginx/conf/nginx.conf, /usr/local/nginx/conf/nginx.conf]
  includes: true
  readAtStart: [/etc/nginx/templates, /docker-entrypoint.d]
passes: [-p, -g, -e]
effectPolicy:
  type: Signal
  check:
    exec: [nginx, -t, -c, "{{config}}", "{{flags}}"]
  signal: {name: SIGHUP, process: nginx}
  # The test passes a port that is taken. The master then keeps its old workers, and tells only its log.
  verify: {observe: NewWorkers}
