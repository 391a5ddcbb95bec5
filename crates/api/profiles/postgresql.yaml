proves: PostgreSQL has reloaded, and applied every setting and every rule of pg_hba.conf
programs: [postgres, postmaster]
images: [postgres, postgresql, postgis]
config:
  flags: [config_file, --config-file, --config_file]
  includes: true
  replacesForSecrets: true
passes: [-p]
variables:
  - {name: PGUSER, from: [POSTGRES_USER], fromFile: [POSTGRES_USER_FILE], default: postgres}
  - {name: PGPASSWORD, from: [POSTGRES_PASSWORD], fromFile: [POSTGRES_PASSWORD_FILE]}
  - {name: PGDATABASE, default: postgres}
  # The socket's directory belongs to the server's own container.
  - {name: PGHOST, default: 127.0.0.1}
effectPolicy:
  # A signal still arrives when a new pg_hba.conf has locked everybody out, so that can be undone.
  type: Signal
  # -C reads every setting, prints one, and leaves the data alone.
  check:
    exec: [postgres, -C, config_file, -D, /, -c, "config_file={{config}}"]
  signal: {name: SIGHUP, process: postgres}
  # A setting that waits for a restart would first be tried by the next new pod, so it is refused. One that the
  # command line overrides is reported as not applied, and a hostssl rule without TLS as an error. Neither is a fault.
  verify:
    exec:
      - psql
      - --no-psqlrc
      - --no-password
      - "{{flags}}"
      - --variable=VERBOSITY=terse
      - --command
      - |
        DO $$ DECLARE faults text; BEGIN
          IF pg_conf_load_time() < to_timestamp({{swappedAt}}) THEN
            RAISE 'the server has not reloaded its files';
          END IF;
          SELECT string_agg(fault, '; ') INTO faults FROM (
            SELECT CASE WHEN s.pending_restart
                THEN format('%s changes only with a restart: roll this edit out with the effect Replace', s.name)
                ELSE concat_ws(': ', f.name, f.error) END
              FROM pg_file_settings f LEFT JOIN pg_settings s ON lower(s.name) = lower(f.name)
              WHERE f.error IS NOT NULL
                AND coalesce(f.sourcefile, '') NOT LIKE '%/postgresql.auto.conf'
                AND coalesce(s.source, '') NOT IN ('command line', 'override')
            UNION ALL
            SELECT format('pg_hba.conf, line %s: %s', line_number, error) FROM pg_hba_file_rules
              WHERE error NOT LIKE '%record cannot match%'
            UNION ALL
            SELECT 'pg_hba.conf contains no entries' WHERE NOT EXISTS (SELECT FROM pg_hba_file_rules)
            UNION ALL
            SELECT 'ssl is on, but the server has not set it up: its log says why' FROM pg_stat_ssl
              WHERE pid = pg_backend_pid() AND NOT ssl AND current_setting('ssl') = 'on'
                AND inet_client_addr() IS NOT NULL
          ) AS found (fault);
          IF faults IS NOT NULL THEN RAISE '%', faults; END IF;
        END $$
    timeoutSeconds: 5
