//! The cluster that the demo runs on, with Sluice installed. Dropping it removes what the demo added,
//! and nothing that was there before.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;
use tempfile::TempDir;

use crate::cluster::{Cluster, Lifetime, Wanted};
use crate::image::catalog as images;
use crate::install;
use crate::process::{Run, step};
use crate::registry::Registry;
use crate::tools::{Tools, catalog};
use crate::workspace::{AGENT, PLUGIN, SERVICES, Workspace};

pub const NAMESPACE: &str = "sluice-demo";
const SYSTEM_NAMESPACE: &str = "sluice-demo-system";

pub struct Stage {
    /// The image of the application.
    pub nginx: String,
    access: Access,
    plugin: PathBuf,
    tools: Tools,
    scratch: TempDir,
    /// The commands that undo the demo's changes, oldest change first.
    undo: Vec<Command>,
}

enum Access {
    Embedded(Cluster),
    Kubeconfig(PathBuf),
}

impl Stage {
    pub fn embedded(workspace: &Workspace) -> Result<Self> {
        let cluster = Cluster::up(workspace, Wanted::default(), Lifetime::ThisTask)?;
        install::install(workspace, &cluster)?;
        let temporary = cluster.is_temporary();
        let mut stage = Self::new(workspace, Access::Embedded(cluster))?;
        stage.create_namespace(NAMESPACE)?;
        if temporary {
            stage.undo.clear();
        }
        Ok(stage)
    }

    /// Uses the Sluice that the cluster has, or else installs one for the length of the demo.
    pub fn existing(workspace: &Workspace, kubeconfig: &Path, registry: &Registry) -> Result<Self> {
        let wanted = [catalog::KUBERNETES, catalog::HELM, catalog::SKOPEO, catalog::IMAGE_CONTENTS];
        let tools = Tools::provide(workspace, &wanted)?;
        let mut stage = Self::new(workspace, Access::Kubeconfig(kubeconfig.canonicalize()?))?;
        let crd = ["get", "crd", "configmapsets.sluice.dev", "--ignore-not-found", "--output=name"];
        if stage.kubectl()?.args(crd).read()?.is_empty() {
            stage.install(workspace, registry)?;
        } else {
            step("Using the Sluice that is installed in this cluster");
        }
        // Under a name of its own, so that it replaces no image of the user's.
        let mut nginx = images::nginx(&tools)?;
        (nginx.repository, nginx.tag) = ("sluice-demo-nginx".into(), None);
        stage.nginx = registry.push_image(&tools, &nginx.write(&stage.scratch().join("nginx.tar"))?)?;
        stage.create_namespace(NAMESPACE)?;
        Ok(stage)
    }

    fn new(workspace: &Workspace, access: Access) -> Result<Self> {
        Ok(Self {
            nginx: "localhost/nginx:1".into(),
            access,
            plugin: workspace.binaries("dev").join(PLUGIN),
            tools: Tools::of(workspace),
            scratch: TempDir::new()?,
            undo: Vec::new(),
        })
    }

    fn install(&mut self, workspace: &Workspace, registry: &Registry) -> Result<()> {
        let mut values =
            json!({"global": {"imageRegistry": registry.to_string()}, "sluice-crds": {"keep": false}});
        for name in SERVICES.into_iter().chain([AGENT]) {
            let image = images::single_binary(name, &workspace.binaries("dev").join(name));
            let archive = image.write(&self.scratch().join("image.tar"))?;
            registry.push_image(&self.tools, &archive)?;
            let owner =
                if name == AGENT { &mut values["sluice-webhook"]["agent"] } else { &mut values[name] };
            owner["image"]["tag"] = archive.tag.into();
        }
        let file = self.scratch().join("values.json");
        fs::write(&file, values.to_string())?;

        step(format_args!("Installing Sluice in the namespace {SYSTEM_NAMESPACE}"));
        self.create_namespace(SYSTEM_NAMESPACE)?;
        let helm = |verb: &str| -> Result<Command> {
            let mut helm = self.command(self.tools.bin().join("helm"))?;
            helm.args(["--namespace", SYSTEM_NAMESPACE, verb, "sluice"]);
            Ok(helm)
        };
        let (mut install, uninstall) = (helm("install")?, helm("uninstall")?);
        self.undo.push(uninstall);
        install.arg(workspace.chart("sluice")).arg("--values").arg(file).read()?;
        install::await_ready(
            &|| self.command(self.tools.bin().join("kubectl")),
            SYSTEM_NAMESPACE,
            self.scratch(),
        )
    }

    fn create_namespace(&mut self, name: &str) -> Result<()> {
        let mut delete = self.command(self.tools.bin().join("kubectl"))?;
        delete.args(["delete", "namespace", name, "--timeout=180s"]);
        let created = self.kubectl()?.args(["create", "namespace", name]).read();
        created
            .with_context(|| format!("the demo needs to create the namespace {name}, and will delete it"))?;
        self.undo.push(delete);
        Ok(())
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn kubectl(&self) -> Result<Command> {
        let mut command = self.command(self.tools.bin().join("kubectl"))?;
        command.args(["--namespace", NAMESPACE]);
        Ok(command)
    }

    pub fn helm(&self) -> Result<Command> {
        let mut command = self.command(self.tools.bin().join("helm"))?;
        command.args(["--namespace", NAMESPACE]);
        Ok(command)
    }

    pub fn plugin(&self) -> Result<Command> {
        let mut command = self.command(&self.plugin)?;
        command.args(["--namespace", NAMESPACE]);
        Ok(command)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        match &self.access {
            Access::Embedded(cluster) => cluster.command(program),
            Access::Kubeconfig(file) => {
                let mut command = Command::new(program);
                command.env("KUBECONFIG", file);
                Ok(command)
            }
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if !self.undo.is_empty() {
            step("Removing what the demo added");
        }
        // Not through `Run`, which starts nothing after Ctrl-C.
        for command in self.undo.iter_mut().rev() {
            if !command.status().is_ok_and(|status| status.success()) {
                eprintln!("warning: {command:?} failed");
            }
        }
    }
}
