use sluice_tests::*;

use crate::trial::{Bad, Trial, listening, page};

fn config(answer: &str) -> String {
    format!("route: {{receiver: team-{answer}}}\nreceivers: [{{name: team-{answer}}}]\n")
}

#[test]
fn good_edit_is_served_and_a_bad_one_is_refused() {
    let args = [
        "--config.file=/etc/alertmanager/alertmanager.yml",
        "--storage.path=/alertmanager",
        "--cluster.listen-address=",
    ];
    let trial = Trial {
        profile: "alertmanager",
        container: json!({"args": args, "readinessProbe": listening(9093)}),
        directory: "/etc/alertmanager",
        files: |answer| json!({"alertmanager.yml": config(answer)}),
        ask: |pod| page(pod, 9093, "/api/v2/receivers"),
    };
    trial.run([Bad::checked(("team", "taem"), "undefined receiver \"taem-333\"")]);
}
