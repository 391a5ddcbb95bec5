use sluice_tests::*;

use crate::trial::{Bad, Trial, page};

fn config(answer: &str) -> String {
    format!("global:\n  external_labels: {{answer: a{answer}}}\n")
}

#[test]
fn good_edit_is_served_and_a_bad_one_is_refused() {
    let args = [
        "--config.file=/etc/config/prometheus.yml",
        "--storage.tsdb.path=/prometheus",
        "--enable-feature=no-default-scrape-port",
        "--web.listen-address=:9191",
        "--web.external-url=http://metrics.example/prom",
    ];
    let ready = json!({"httpGet": {"port": 9191, "path": "/prom/-/ready"}, "periodSeconds": 1});
    let trial = Trial {
        profile: "prometheus",
        container: json!({"args": args, "readinessProbe": ready}),
        directory: "/etc/config",
        files: |answer| json!({"prometheus.yml": config(answer)}),
        ask: |pod| page(pod, 9191, "/prom/api/v1/status/config"),
    };
    trial.run([Bad::checked(("external", "extrenal"), "field extrenal_labels not found")]);
}
