use sluice_tests::*;

use crate::trial::{Bad, Trial, listening, page};

fn config(answer: &str) -> String {
    format!(":8080 {{\n\trespond \"served {answer}\"\n}}\n")
}

#[test]
fn good_edit_is_served_and_bad_ones_are_refused() {
    let trial = Trial {
        profile: "caddy",
        container: json!({"readinessProbe": listening(8080), "env": [{"name": "HOME", "value": "/tmp"}]}),
        directory: "/etc/caddy",
        files: |answer| json!({"Caddyfile": config(answer)}),
        ask: |pod| page(pod, 8080, "/"),
    };
    trial.run([
        Bad::checked(("respond", "repsond"), "unrecognized directive: repsond"),
        Bad {
            edit: (":8080", ":8081 {\n\tbind 192.0.2.1\n}\n:8080"),
            reason: "HookFailed",
            words: "cannot assign requested address",
        },
    ]);
}
