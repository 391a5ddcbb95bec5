use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

use crate::postgresql::psql;
use crate::trial::{Bad, Trial, listening};

fn config(answer: &str) -> String {
    format!(
        "[databases]\ndb{answer} = host=127.0.0.1 user=nobody\n[pgbouncer]\nlisten_addr = 0.0.0.0\nlisten_port = 6432\n\
         unix_socket_dir =\nauth_type = any\n"
    )
}

fn ask(pod: &Pod) -> anyhow::Result<String> {
    psql(&format!("postgres://pgbouncer@{}:6432/pgbouncer", pod.ip()), "SHOW DATABASES")
}

#[test]
fn good_edit_is_served_and_a_bad_one_is_refused() {
    let container = json!({"readinessProbe": listening(6432)});
    let trial = Trial {
        profile: "pgbouncer",
        container,
        directory: "/etc/pgbouncer",
        files: |answer| json!({"pgbouncer.ini": config(answer)}),
        ask,
    };
    trial.run([Bad::checked(
        ("auth_type", "pool_mod = session\nauth_type"),
        "unknown parameter: pgbouncer/pool_mod",
    )]);
}
