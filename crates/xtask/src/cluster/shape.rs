//! How many nodes a cluster has, and which Kubernetes it runs.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::tools::catalog::{KUBERNETES_VERSIONS, Tool};

/// Each node takes a /16 of the pods' network.
const MAX_NODES: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub nodes: u8,
    /// Without one, the host's Kubernetes or else the newest supported.
    pub kubernetes: Option<Version>,
}

/// What a task asks of a cluster. Where it is silent, a running cluster may be as it is.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct Wanted {
    /// How many nodes, each with a kubelet and a container runtime of its own
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_NODES)))]
    pub nodes: Option<u8>,
    /// A supported version of Kubernetes, such as 1.30 or 1.30.3
    #[arg(long, value_name = "VERSION")]
    pub kubernetes: Option<Version>,
}

impl Wanted {
    pub const fn nodes(nodes: u8) -> Self {
        Self { nodes: Some(nodes), kubernetes: None }
    }

    pub fn of_new_cluster(self) -> Shape {
        Shape { nodes: self.nodes.unwrap_or(1), kubernetes: self.kubernetes }
    }

    pub fn check(self, running: Shape) -> Result<()> {
        const FIX: &str = "remove it with `cargo xtask cluster down`";
        if let Some(nodes) = self.nodes {
            ensure!(
                nodes == running.nodes,
                "the running cluster has {} node(s), not {nodes}: {FIX}",
                running.nodes
            );
        }
        if let Some(version) = self.kubernetes {
            ensure!(
                running.kubernetes == Some(version),
                "the running cluster was not started as {version}: {FIX}"
            );
        }
        Ok(())
    }
}

/// One of the supported versions, by its position in the catalog.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version(usize);

impl Version {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..KUBERNETES_VERSIONS.len()).map(Self)
    }

    pub fn tool(self) -> &'static Tool {
        &KUBERNETES_VERSIONS[self.0].1
    }

    fn number(self) -> &'static str {
        KUBERNETES_VERSIONS[self.0].0
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.number())
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_start_matches('v');
        let minor = |version: &Self| version.number().rsplit_once('.').map(|(minor, _)| minor);
        Self::all().find(|version| version.number() == text || minor(version) == Some(text)).ok_or_else(
            || format!("use one of {}", Self::all().map(Self::number).collect::<Vec<_>>().join(", ")),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_is_known_by_its_minor_or_whole_number_and_any_other_gets_the_list() {
        for text in ["1.30", "1.30.3", "v1.30.3", " 1.30 "] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "1.30.3");
        }
        for text in ["", "1", "1.3", "1.29", "1.30.4"] {
            assert!(text.parse::<Version>().unwrap_err().contains("1.30.3, 1.31.4"), "{text:?}");
        }
    }

    #[test]
    fn running_cluster_serves_a_task_unless_that_asks_for_another() {
        let version = |text: &str| text.parse::<Version>().ok();
        let running = Shape { nodes: 3, kubernetes: version("1.31") };
        for (nodes, kubernetes, serves) in
            [(None, "", true), (Some(3), "1.31", true), (Some(1), "", false), (None, "1.32", false)]
        {
            let wanted = Wanted { nodes, kubernetes: version(kubernetes) };
            assert_eq!(wanted.check(running).is_ok(), serves, "{nodes:?} {kubernetes}");
        }
    }
}
