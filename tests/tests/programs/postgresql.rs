use std::process::Command;

use k8s_openapi::api::core::v1::Pod;
use sluice_api::condition::Kind;
use sluice_tests::*;

use crate::trial::{Bad, Trial, listening};

/// The client that came with the image's packages.
pub fn psql(url: &str, query: &str) -> anyhow::Result<String> {
    let packages = cluster_state().with_file_name("tools").join("debian/usr/lib");
    let mut psql = Command::new(packages.join("postgresql/15/bin/psql"));
    psql.env("LD_LIBRARY_PATH", packages.join(format!("{}-linux-gnu", std::env::consts::ARCH)));
    let output = psql.args(["-XAtw", url, "-c", query]).output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn config(answer: &str) -> String {
    format!("listen_addresses = '*'\nshared_buffers = 16MB\nwork_mem = {answer}kB\n")
}

fn ask(pod: &Pod) -> anyhow::Result<String> {
    psql(&format!("postgres://admin:opensesame@{}/postgres", pod.ip()), "SHOW work_mem")
}

fn trial() -> Trial {
    // The file's own shared_buffers is overridden, which the server reports as a setting that it has not applied.
    let settings = [
        "config_file=/etc/postgresql/postgresql.conf",
        "hba_file=/etc/postgresql/pg_hba.conf",
        "shared_buffers=8MB",
    ];
    Trial {
        profile: "postgresql",
        container: json!({
            "args": settings.map(|setting| ["-c", setting]).concat(),
            "env": [{"name": "POSTGRES_USER", "value": "admin"}, {"name": "POSTGRES_PASSWORD", "value": "opensesame"}],
            "readinessProbe": listening(5432),
        }),
        directory: "/etc/postgresql",
        files: |answer| json!({"postgresql.conf": config(answer), "pg_hba.conf": "hostssl none none all trust\nhost all all all scram-sha-256\n"}),
        ask,
    }
}

fn unverified(edit: (&'static str, &'static str), words: &'static str) -> Bad {
    Bad { edit, reason: "VerifyFailed", words }
}

#[test]
fn good_edit_is_served_and_bad_settings_are_refused() {
    trial().run([
        Bad::checked(("work_mem", "wrok_mem"), "unrecognized configuration parameter \"wrok_mem\""),
        unverified(
            ("work_mem", "max_connections = 50\nwork_mem"),
            "max_connections changes only with a restart",
        ),
        unverified(("listen_addresses = '*'\n", ""), "cannot be changed without restarting"),
    ]);
}

#[test]
fn access_rules_that_are_malformed_or_lock_everybody_out_are_undone() {
    trial().run([
        unverified(("scram-sha-256", "scram"), "invalid authentication method \"scram\""),
        unverified(("scram-sha-256", "reject"), "pg_hba.conf rejects connection"),
    ]);
}

#[test]
fn password_is_rotated_by_a_command() {
    let ns = Namespace::new("password");
    ns.apply(secret("db-password", json!({"password": "first-Secret"})));
    let example = std::fs::read_to_string(checkout("deploy/examples/postgresql-password.yaml")).unwrap();
    ns.apply(example.replace("image: postgres:15", "image: localhost/postgresql:real"));
    let (set, pod) = (ns.set("db"), ns.ready_pods("app=db", 1).remove(0));
    let login =
        |password: &str| psql(&format!("postgres://postgres:{password}@{}/postgres", pod.ip()), "SELECT 1");
    until("the first password works", || login("first-Secret").is_ok());
    let first = set.wait_ready(1).current_revision;

    ns.apply(secret("db-password", json!({"password": "it's-$(second)"})));
    set.wait("the new password is in force", |it| it.is(Kind::Ready) && it.current_revision != first);
    login("it%27s-%24%28second%29").unwrap();
    assert!(login("first-Secret").unwrap_err().to_string().contains("password authentication failed"));
    assert!(set.reports()[0].verified);
    assert_eq!(ns.pod(pod.name()).restarts(), 0);
}

#[test]
fn files_that_the_server_passes_over_and_could_not_start_on_are_refused() {
    trial().run([
        unverified(("hostssl none none all trust\nhost", "#"), "pg_hba.conf contains no entries"),
        unverified(("work_mem", "ssl = on\nwork_mem"), "ssl is on, but the server has not set it up"),
    ]);
}
