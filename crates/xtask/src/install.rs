//! Installs Sluice into the embedded cluster, each chart as a release of its own. Images are tagged by
//! content and every release's inputs are remembered, so a second run touches only what has changed.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cluster::{Cluster, NODE_ADDRESS};
use crate::image::catalog;
use crate::process::{Run, retry, step};
use crate::workspace::{AGENT, Build, SERVICES, Workspace, files_below};

pub const NAMESPACE: &str = "sluice-system";

const PROBE: &str = "\
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata: {name: install-probe, namespace: default}
spec:
  selector: {matchLabels: {app: install-probe}}
  data: {probe: probe}
  containers: [{name: main, mountPath: /probe}]
  effectPolicy: {type: HotUpdate}
";

struct Release {
    name: &'static str,
    chart: PathBuf,
    values: Value,
}

/// Installs the debug binaries as they were last built.
pub fn install(workspace: &Workspace, cluster: &Cluster) -> Result<()> {
    install_build(workspace, cluster, Build::Debug)
}

pub fn install_build(workspace: &Workspace, cluster: &Cluster, build: Build) -> Result<()> {
    let crds = Release { name: "sluice-crds", chart: workspace.chart("sluice-crds"), values: json!({}) };
    let mut releases = vec![crds];
    // Without a node nothing could run the services.
    if cluster.has_node() {
        releases.extend(services(workspace, cluster, build)?);
    }
    let changed = |release: &Release| -> Result<bool> {
        Ok(fs::read_to_string(release.file(cluster, "installed")).ok() != Some(release.fingerprint()?))
    };
    let mut exclusive = None;
    for release in &releases {
        if changed(release)? {
            if exclusive.is_none() {
                exclusive = Some(cluster.state.exclusive()?);
            }
            release.upgrade(cluster)?;
        }
    }
    if cluster.has_node() {
        await_ready(&|| cluster.command("kubectl"), NAMESPACE, cluster.state.directory())?;
    }
    Ok(())
}

/// Loads the services' images and writes their releases' values, for a test that runs Helm itself.
pub fn prepare(workspace: &Workspace, cluster: &Cluster, build: Build) -> Result<()> {
    services(workspace, cluster, build)?
        .iter()
        .try_for_each(|release| release.write_values(cluster).map(drop))
}

fn services(workspace: &Workspace, cluster: &Cluster, build: Build) -> Result<Vec<Release>> {
    let image = |name: &str| -> Result<Value> {
        let archive = cluster.load(&catalog::single_binary(name, &workspace.binary(build, name)))?;
        Ok(json!({"registry": "localhost", "tag": archive.tag}))
    };
    let mut releases = Vec::new();
    for name in SERVICES {
        let mut values = json!({"image": image(name)?, "replicas": 1});
        match name {
            "sluice-reconciler" => {
                values["revisionGraceSeconds"] = json!(10);
                values["prometheusUrl"] = json!(format!("http://{NODE_ADDRESS}:9090"));
            }
            "sluice-webhook" => values["agent"] = json!({"image": image(AGENT)?}),
            _ => {}
        }
        releases.push(Release { name, chart: workspace.chart(name), values });
    }
    Ok(releases)
}

impl Release {
    fn file(&self, cluster: &Cluster, extension: &str) -> PathBuf {
        cluster.state.directory().join(format!("{}.{extension}", self.name))
    }

    fn fingerprint(&self) -> Result<String> {
        let mut hasher = DefaultHasher::new();
        self.values.to_string().hash(&mut hasher);
        for file in files_below(&self.chart)? {
            (&file, fs::read(&file)?).hash(&mut hasher);
        }
        Ok(hasher.finish().to_string())
    }

    fn write_values(&self, cluster: &Cluster) -> Result<PathBuf> {
        let file = self.file(cluster, "values.json");
        fs::write(&file, self.values.to_string())?;
        Ok(file)
    }

    fn upgrade(&self, cluster: &Cluster) -> Result<()> {
        step(format_args!("Installing {}", self.name));
        let (values, fingerprint) = (self.write_values(cluster)?, self.fingerprint()?);
        let mut helm = cluster.command("helm")?;
        helm.args(["upgrade", "--install", "--create-namespace", "--namespace", NAMESPACE, self.name]);
        helm.arg(&self.chart).arg("--values").arg(values);
        // Helm 4 applies on the server, where a test may have taken over a field such as `replicas`.
        if !cluster.command("helm")?.args(["version", "--short"]).read()?.starts_with("v3") {
            helm.args(["--force-conflicts", "--take-ownership"]);
        }
        helm.read()?;
        Ok(fs::write(self.file(cluster, "installed"), fingerprint)?)
    }
}

/// Waits until the services run and the API server reaches the webhook.
pub fn await_ready(kubectl: &dyn Fn() -> Result<Command>, namespace: &str, scratch: &Path) -> Result<()> {
    for name in SERVICES {
        let rollout = ["--namespace", namespace, "rollout", "status", "--timeout=120s", "deployment", name];
        kubectl()?.args(rollout).read().with_context(|| {
            let selector = format!("--selector=app.kubernetes.io/name={name}");
            let show =
                |verb: &[&str]| kubectl()?.args(["--namespace", namespace, &selector]).args(verb).read();
            let shown = [show(&["get", "pods"]), show(&["logs", "--tail=20"])];
            format!("{name} is not ready\n{}", shown.map(Result::unwrap_or_default).concat())
        })?;
    }
    let probe = scratch.join("probe.yaml");
    fs::write(&probe, PROBE)?;
    retry("the webhook to answer", Duration::from_secs(60), || {
        let kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations";
        let names = kubectl()?.args(["get", kinds, "--output=name"]).read()?;
        ensure!(names.matches("sluice").count() >= 2, "the syncer has not registered the webhook");
        kubectl()?.args(["create", "--dry-run=server", "--filename"]).arg(&probe).read().map(drop)
    })
}
