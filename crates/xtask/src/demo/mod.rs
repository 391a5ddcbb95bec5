//! The demo: first [an adopted chart](chart), and then reloads in place on ten nginx pods, with a canary, a full rollout,
//! the way back and a bad change. Each act is checked against what the pods really serve.

mod chart;
mod stage;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::stage::Stage;
use crate::process::{Run, retry, step};
use crate::registry::Registry;
use crate::workspace::Workspace;

const CHART: &str = "deploy/demo-chart";
const EXAMPLE: &str = "deploy/examples/nginx-signal.yaml";
const NAME: &str = "web";
const FILE: &str = "nginx.conf";
const PODS: usize = 10;
const CANARIES: usize = 7;
const LIMIT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct Options {
    /// Run on this cluster rather than the embedded one
    #[arg(long, value_name = "FILE", requires = "registry")]
    kubeconfig: Option<PathBuf>,
    /// A registry that you can push to and that cluster can pull from
    #[arg(long, requires = "kubeconfig")]
    registry: Option<Registry>,
    /// Use the binaries that were last built
    #[arg(long)]
    no_build: bool,
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    if let Some(file) = &options.kubeconfig {
        ensure!(file.is_file(), "--kubeconfig: {} is not a file", file.display());
    }
    if !options.no_build {
        workspace.build_all()?;
    }
    let stage = match options.kubeconfig.as_ref().zip(options.registry.as_ref()) {
        Some((kubeconfig, registry)) => Stage::existing(workspace, kubeconfig, registry)?,
        None => Stage::embedded(workspace)?,
    };
    chart::run(&stage, &workspace.root.join(CHART))?;
    let demo = Demo { stage: &stage };

    step(format_args!("Now with no restart at all: {PODS} nginx pods and a written set, from {EXAMPLE}"));
    demo.deploy(&fs::read_to_string(workspace.root.join(EXAMPLE)).context(EXAMPLE)?)?;
    let instances = demo.instances()?;
    let set = demo.get(&["configmapset", NAME])?;
    let v1 = set["spec"]["data"][FILE].as_str().context("the example has no nginx.conf")?;
    demo.expect_serving(&[("v1", PODS)])?;

    step(format_args!("A canary: v2, with a partition that keeps {} pods on v1", PODS - CANARIES));
    let v2 = v1.replace("v1", "v2");
    ensure!(demo.roll_out("v2", &v2, PODS - CANARIES)?, "the canary failed");
    demo.expect_serving(&[("v1", PODS - CANARIES), ("v2", CANARIES)])?;

    step("The rest: the partition goes to 0");
    ensure!(demo.roll_out("v2", &v2, 0)?, "the rollout failed");
    demo.expect_serving(&[("v2", PODS)])?;

    step("And back to v1");
    ensure!(demo.roll_out("v1", v1, 0)?, "going back failed");
    demo.expect_serving(&[("v1", PODS)])?;

    step("A bad change: v3 has a syntax error");
    ensure!(!demo.roll_out("v3", &(v1.replace("v1", "v3") + "}\n"), 0)?, "the bad change was not stopped");
    demo.expect_undone_after_one_pod()?;
    demo.expect_serving(&[("v1", PODS)])?;

    ensure!(demo.instances()? == instances, "a pod was replaced, or its nginx restarted");
    step(format_args!("Done: the same {PODS} pods throughout, and no nginx restarted"));
    Ok(())
}

struct Demo<'a> {
    stage: &'a Stage,
}

impl Demo<'_> {
    fn deploy(&self, example: &str) -> Result<()> {
        let manifest = self.stage.scratch().join("example.yaml");
        fs::write(&manifest, example.replace("localhost/nginx:1", &self.stage.nginx))?;
        self.stage.kubectl()?.args(["apply", "--filename"]).arg(manifest).read()?;
        self.stage.kubectl()?.args(["scale", "deployment", NAME, &format!("--replicas={PODS}")]).read()?;
        retry("the pods", LIMIT, || {
            let updated = &self.get(&["configmapset", NAME])?["status"]["updatedReadyReplicas"];
            ensure!(*updated == PODS, "{}", self.stage.kubectl()?.args(["get", "pods"]).read()?);
            Ok(())
        })
    }

    /// Edits the set and shows the live view until the rollout ends. Returns whether it succeeded.
    fn roll_out(&self, version: &str, config: &str, partition: usize) -> Result<bool> {
        let spec = json!({"customVersion": version, "data": {FILE: config}, "updateStrategy": {"partition": partition}});
        let patch = json!({"spec": spec}).to_string();
        self.stage
            .kubectl()?
            .args(["patch", "configmapset", NAME, "--type=merge", "--patch", &patch])
            .read()?;
        Ok(self.stage.plugin()?.args(["status", NAME, "--watch"]).finish()?.success())
    }

    fn expect_serving(&self, expected: &[(&str, usize)]) -> Result<()> {
        let expected: BTreeMap<_, _> =
            expected.iter().map(|(version, pods)| (version.to_string(), *pods)).collect();
        let serving = retry("the pods' answers", Duration::from_secs(30), || {
            let mut serving = BTreeMap::new();
            for pod in self.instances()?.keys() {
                let path = format!("/api/v1/namespaces/{}/pods/{pod}:8080/proxy/version", stage::NAMESPACE);
                let answer = self.stage.kubectl()?.args(["get", "--raw", &path]).read()?;
                *serving
                    .entry(answer.trim().trim_start_matches("version=").trim_end_matches(';').to_owned())
                    .or_insert(0) += 1;
            }
            ensure!(serving == expected, "they serve {serving:?}, not {expected:?}");
            Ok(serving)
        })?;
        let counts: Vec<_> =
            serving.iter().map(|(version, pods)| format!("{pods} answer {version}")).collect();
        println!("\nAsked each pod for /version: {}\n", counts.join(", "));
        Ok(())
    }

    fn expect_undone_after_one_pod(&self) -> Result<()> {
        retry("the rollback", LIMIT, || {
            let status = &self.get(&["configmapset", NAME])?["status"];
            ensure!(status["failedRevision"].is_string(), "the revision is not recorded as failed");
            let reports = self.get(&["configmapsetpodstatuses"])?;
            let count = |field: &str, revision: &str| {
                items(&reports).filter(|report| report["status"][field] == status[revision]).count()
            };
            let refused = count("refusedRevision", "failedRevision");
            ensure!(refused == 1, "{refused} pods refused the bad revision");
            ensure!(count("assignedRevision", "currentRevision") == PODS, "a pod has not gone back");
            Ok(())
        })
    }

    /// The container that runs nginx, by pod. Replacing either gives another id.
    fn instances(&self) -> Result<BTreeMap<String, Value>> {
        let instance = |pod: &Value| {
            let name = pod["metadata"]["name"].as_str().unwrap_or_default();
            (name.to_owned(), pod["status"]["containerStatuses"][0]["containerID"].clone())
        };
        Ok(items(&self.get(&["pods", "--selector", &format!("app={NAME}")])?).map(instance).collect())
    }

    fn get(&self, what: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.stage.kubectl()?.args(["get", "--output=json"]).args(what).read()?)?)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}
