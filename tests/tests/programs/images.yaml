# The images localhost/NAME:real, laid out like the programs' official ones. Only PostgreSQL's has a shell.
nginx:
  programs: {/usr/sbin/nginx: nginx}
  text:
    /etc/nginx/nginx.conf: |
      pid /tmp/nginx.pid;
      error_log stderr;
      events {}
      http {
        access_log off;
        include /etc/nginx/conf.d/*.conf;
      }
    /etc/passwd: "root:x:0:0::/:\nnobody:x:65534:65534::/:\n"
    /etc/group: "root:x:0:\nnogroup:x:65534:\n"
  writable: [/tmp, /var/lib/nginx, /var/log/nginx]
  arguments: [nginx, -g, "daemon off;"]
nginx-unprivileged:
  programs: {/usr/local/sbin/nginx: nginx}
  user: 101
haproxy:
  packages: [haproxy]
  programs: {/usr/sbin/haproxy: haproxy}
  user: 99
  entrypoint: [haproxy, -W, -db]
  arguments: [-f, /usr/local/etc/haproxy/haproxy.cfg]
caddy:
  packages: [caddy]
  programs: {/usr/bin/caddy: caddy}
  writable: [/tmp]
  arguments: [caddy, run, --config, /etc/caddy/Caddyfile, --adapter, caddyfile]
prometheus:
  programs: {/bin/prometheus: prometheus, /bin/promtool: promtool}
  writable: [/prometheus]
  user: 65534
  entrypoint: [/bin/prometheus]
alertmanager:
  packages: [prometheus-alertmanager]
  programs: {/bin/alertmanager: prometheus-alertmanager, /bin/amtool: amtool}
  files: [/usr/share/prometheus/alertmanager]
  writable: [/alertmanager]
  user: 65534
  entrypoint: [/bin/alertmanager]
coredns:
  programs: {/coredns: coredns}
  user: 65532
  entrypoint: [/coredns]
pgbouncer:
  packages: [pgbouncer]
  programs: {/usr/bin/pgbouncer: pgbouncer}
  user: 70
  arguments: [pgbouncer, /etc/pgbouncer/pgbouncer.ini]
postgresql:
  packages: [postgresql-15, postgresql-client-15]
  files:
    - /usr/lib/postgresql/15/bin/postgres
    - /usr/lib/postgresql/15/bin/initdb
    - /usr/lib/postgresql/15/bin/psql
    - /usr/lib/postgresql/15/lib/plpgsql.so
    - /usr/lib/postgresql/15/lib/dict_snowball.so
    - /usr/share/postgresql/15
  links:
    /usr/bin/postgres: /usr/lib/postgresql/15/bin/postgres
    /usr/bin/psql: /usr/lib/postgresql/15/bin/psql
  shell: true
  text:
    /etc/passwd: "root:x:0:0::/:/bin/sh\npostgres:x:999:999::/:/bin/sh\n"
    /etc/group: "root:x:0:\npostgres:x:999:\n"
    # It starts as root and becomes postgres, so the pod does not show the server's user.
    /entrypoint.sh: |
      export PGDATA=/tmp/data
      echo "${POSTGRES_PASSWORD:-$(cat "$POSTGRES_PASSWORD_FILE")}" >/tmp/password
      [ -d $PGDATA ] || su postgres -c "/usr/lib/postgresql/15/bin/initdb -N -A scram-sha-256 -U ${POSTGRES_USER:-postgres} --pwfile /tmp/password"
      exec start-stop-daemon -S -c postgres -n none -a /usr/bin/postgres -- "$@"
  writable: [/var/run/postgresql]
  entrypoint: [sh, /entrypoint.sh]
