use sluice_tests::*;

use crate::trial::{Bad, Trial, listening, page};

fn config(answer: &str) -> String {
    format!(
        "global\n maxconn 100\ndefaults\n mode http\n timeout client 5s\n timeout server 5s\n timeout connect 5s\n\
         frontend web\n bind :8080\n http-request return status 200 content-type text/plain string {answer}\n"
    )
}

#[test]
fn good_edit_is_served_and_bad_ones_are_refused() {
    let trial = Trial {
        profile: "haproxy",
        container: json!({"readinessProbe": listening(8080)}),
        directory: "/usr/local/etc/haproxy",
        files: |answer| json!({"haproxy.cfg": config(answer)}),
        ask: |pod| page(pod, 8080, "/"),
    };
    trial.run([
        Bad::checked(("bind", "bnid"), "unknown keyword 'bnid'"),
        Bad { edit: ("bind", "bind 192.0.2.1:8081\n bind"), reason: "VerifyFailed", words: "no new workers" },
    ]);
}
