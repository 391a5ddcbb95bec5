//! The demo's first half: one label, and an ordinary chart that takes a good change and survives a bad one while a pod
//! sends it requests.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use super::LIMIT;
use super::stage::{NAMESPACE, Stage};
use crate::process::{Run, retry, step};

const RELEASE: &str = "shop";
const WORKLOAD: &str = "deploy/shop";
const CLIENT: &str = "client";
/// It waits for the Service's first answer, and from then on prints each answer or `failed`.
const REQUESTS: &str = "trap exit TERM; ask() { timeout 5 wget -q -O - http://$SHOP_SERVICE_HOST/; }
until ask; do sleep 1; done 2>/dev/null
while sleep 0.1; do ask || echo failed; done";

pub fn run(stage: &Stage, chart: &Path) -> Result<()> {
    let upgrade = |answer: &str| -> Result<Command> {
        let values = stage.scratch().join("shop.json");
        fs::write(&values, json!({"image": stage.nginx, "answer": answer}).to_string())?;
        let mut helm = stage.helm()?;
        helm.args(["upgrade", "--install", "--wait", RELEASE]).arg(chart).arg("--values").arg(values);
        Ok(helm)
    };
    let watch = || stage.plugin()?.args(["status", WORKLOAD, "--watch"]).finish();

    step(format_args!("kubectl label namespace {NAMESPACE} sluice.dev/auto=true"));
    stage.kubectl()?.args(["label", "namespace", NAMESPACE, "sluice.dev/auto=true"]).read()?;
    step("Installing an ordinary chart, with a checksum annotation, and sending it requests");
    upgrade(r#"return 200 "v1\n";"#)?.read()?;
    let image = format!("--image={}", stage.nginx);
    stage.kubectl()?.args(["run", CLIENT, &image, "--command", "--", "sh", "-c", REQUESTS]).read()?;
    wait_for_answer(stage, "v1")?;

    step("A good change: helm upgrade gives it to one pod, which would now bake for a minute");
    upgrade(r#"return 200 "v2\n";"#)?.read()?;
    wait_for_answer(stage, "v2")?;
    stage.plugin()?.args(["status", WORKLOAD]).run()?;
    step(format_args!("kubectl sluice promote {WORKLOAD} --full"));
    stage.plugin()?.args(["promote", WORKLOAD, "--full"]).read()?;
    ensure!(watch()?.success(), "the good change failed");

    step("A bad change: the config has a syntax error. Helm fails, as it would without Sluice");
    ensure!(!upgrade("return 200 }")?.arg("--timeout=10s").finish()?.success(), "Helm passed the bad change");
    retry("the failure", LIMIT, || {
        let failed = stage
            .kubectl()?
            .args(["get", "configmapset", RELEASE, "--output=jsonpath={.status.failedRevision}"])
            .read()?;
        ensure!(!failed.is_empty(), "the revision is not recorded as failed");
        Ok(())
    })?;
    stage.plugin()?.args(["status", WORKLOAD]).run()?;
    step("The ConfigMap is still broken, but a pod that is lost now comes back on the good config");
    let good = stage
        .kubectl()?
        .args(["get", "configmapset", RELEASE, "--output=jsonpath={.status.currentRevision}"])
        .read()?;
    let selector = format!("--selector=revision.sluice.dev/{RELEASE}={good}");
    let pods = stage.kubectl()?.args(["get", "pods", &selector, "--output=name"]).read()?;
    stage.kubectl()?.arg("delete").args(pods.lines().take(1)).read()?;
    stage.kubectl()?.args(["wait", "pods", &selector, "--for=condition=Ready", "--timeout=300s"]).read()?;

    let counts = answers(stage)?;
    let failed = counts.get("failed").copied().unwrap_or(0);
    let answered = counts.iter().map(|(answer, count)| format!("{count} answered {answer}"));
    println!("\nRequests: {}; {failed} failed\n", answered.collect::<Vec<_>>().join(", "));
    ensure!(counts.keys().eq(["v1", "v2"]), "requests failed");
    stage.kubectl()?.args(["delete", "pod", CLIENT, "--wait=false"]).read()?;
    stage.helm()?.args(["uninstall", RELEASE]).read()?;
    stage.kubectl()?.args(["label", "namespace", NAMESPACE, "sluice.dev/auto-"]).read().map(drop)
}

/// How often the client has got each answer.
fn answers(stage: &Stage) -> Result<BTreeMap<String, usize>> {
    let mut counts = BTreeMap::new();
    for line in stage.kubectl()?.args(["logs", CLIENT]).read()?.lines() {
        *counts.entry(line.to_owned()).or_default() += 1;
    }
    Ok(counts)
}

fn wait_for_answer(stage: &Stage, answer: &str) -> Result<()> {
    retry("the answer", LIMIT, || {
        ensure!(answers(stage)?.contains_key(answer), "no request has got {answer}");
        Ok(())
    })
}
