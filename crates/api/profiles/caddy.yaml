proves: Caddy has loaded the file, by its admin endpoint's answer
programs: [caddy]
images: [caddy]
config:
  flags: [--config, -config, -c]
  defaults: [/etc/caddy/Caddyfile]
  includes: true
passes: [--adapter, -adapter, -a]
defeatedBy: [--envfile, -envfile]
effectPolicy:
  # Caddy ignores SIGHUP.
  type: PostHook
  check:
    exec: [caddy, validate, --config, "{{config}}", "{{flags}}"]
  postHook:
    # Without --force, a new certificate in an unchanged Caddyfile would not be loaded.
    exec: [caddy, reload, --force, --config, "{{config}}", "{{flags}}"]
    timeoutSeconds: 30
  verify:
    # This does nothing if Caddy runs the file. It fails if the admin endpoint is gone.
    exec: [caddy, reload, --config, "{{config}}", "{{flags}}"]
