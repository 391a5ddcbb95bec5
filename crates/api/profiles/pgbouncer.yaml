proves: PgBouncer has read the file
programs: [pgbouncer]
images: [pgbouncer]
directories: [/opt/pgbouncer]
config:
  suffix: .ini
  defaults: [/etc/pgbouncer/pgbouncer.ini]
  replacesForSecrets: true
effectPolicy:
  type: Signal
  # PgBouncer has no checker, and a reload applies a bad file up to its first error. It also stops at the first
  # error as it starts, so it gets as far as this made-up setting only if the real file has none.
  check:
    exec: [pgbouncer, /dev/stdin]
    input: |
      %include {{config}}
      [pgbouncer]
      end_of_check = 1
    outputContains: pgbouncer/end_of_check
  signal: {name: SIGHUP, process: pgbouncer}
  # Its console could tell more, but only to a user that the file names.
  verify: {observe: FileRead}
