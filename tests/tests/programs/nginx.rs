use sluice_tests::*;

use crate::trial::{Bad, Trial, listening, page};

fn config(answer: &str) -> String {
    format!("server {{ listen 8080; return 200 {answer}; }}\n")
}

pub fn trial() -> Trial {
    Trial {
        profile: "nginx",
        container: json!({"readinessProbe": listening(8080)}),
        directory: "/etc/nginx/conf.d",
        files: |answer| json!({"site.conf": config(answer)}),
        ask: |pod| page(pod, 8080, "/"),
    }
}

#[test]
fn good_edit_is_served_and_bad_ones_are_refused() {
    // `nginx -t` takes a port that is in use for its own.
    trial().run([
        Bad::checked(("listen", "lisen"), "unknown directive \"lisen\""),
        Bad {
            edit: ("listen", "listen 8081; listen [::]:8081 ipv6only=off; listen"),
            reason: "VerifyFailed",
            words: "no new workers",
        },
    ]);
}
