use std::net::UdpSocket;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use sluice_tests::*;

use crate::trial::{Bad, Trial, listening};

fn config(answer: &str) -> String {
    format!(".:5353 {{\n health :8080\n template IN TXT {{\n  answer \"a. 60 IN TXT {answer}\"\n }}\n}}\n")
}

/// The answer to a query for the text record of `a.`.
fn ask(pod: &Pod) -> anyhow::Result<String> {
    let (socket, mut answer) = (UdpSocket::bind((NODE_ADDRESS, 0))?, [0; 512]);
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    socket.connect((pod.ip(), 5353))?;
    socket.send(b"\0\x01\0\0\0\x01\0\0\0\0\0\0\x01a\0\0\x10\0\x01")?;
    let length = socket.recv(&mut answer)?;
    anyhow::ensure!(answer[3] & 0xf == 0, "response code {}", answer[3] & 0xf);
    Ok(String::from_utf8_lossy(&answer[..length]).into())
}

#[test]
fn good_edit_is_served_and_bad_ones_are_refused() {
    let health = json!({"httpGet": {"port": 8080, "path": "/health"}, "initialDelaySeconds": 3600});
    let container = json!({"args": ["-conf", "/etc/coredns/Corefile"], "readinessProbe": listening(5353), "livenessProbe": health});
    let trial = Trial {
        profile: "coredns",
        container,
        directory: "/etc/coredns",
        files: |answer| json!({"Corefile": config(answer)}),
        ask,
    };
    trial.run([
        Bad::checked(("health", "helth"), "Unknown directive 'helth'"),
        Bad { edit: (":8080", ":8081"), reason: "VerifyFailed", words: "finds the port closed" },
    ]);
}
