//! What `dist` has pushed and written, as a user has it who never saw the checkout.

use sluice_tests::*;
use tempfile::TempDir;

pub struct Release {
    /// Where the images and charts were pushed.
    pub home: String,
    directory: TempDir,
    _registry: Registry,
}

impl Release {
    pub fn publish() -> Self {
        let (registry, directory) = (Registry::start(), tempfile::tempdir().unwrap());
        let (home, output) = (format!("{}/team", registry.address), directory.path().to_str().unwrap());
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        Program::new("xtask")
            .args(&["dist", "--debug", "--no-build", "--architectures", architecture])
            .args(&["--output", output, "--push", &home])
            .succeeds();
        let release = Self { home, directory, _registry: registry };
        release.run("sh", &["-c", "tar -xzf kubectl-sluice-*.tar.gz"]).succeeds();
        release
    }

    /// `helm install` or `helm upgrade` of the chart `sluice`.
    pub fn helm(&self, verb: &str, more: &[&str]) {
        let chart = format!("oci://{}/charts/sluice", self.home);
        self.run("helm", &[verb, "sluice", &chart, "--plain-http", "--namespace", SYSTEM])
            .args(more)
            .succeeds();
    }

    pub fn plugin(&self, namespace: &Namespace, arguments: &[&str]) -> Program {
        let plugin = self.directory.path().join("kubectl-sluice");
        self.run(plugin.to_str().unwrap(), &["--namespace", &namespace.name]).args(arguments)
    }

    /// Runs a program outside the checkout.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Program {
        let mut program = Program::new(program).args(arguments);
        program.0.current_dir(&self.directory);
        program
    }
}
