//! `reloadSidecarConfig`, which shapes the agent's container but cannot replace the agent.

use k8s_openapi::api::core::v1::ResourceRequirements;
use sluice_api::ConfigMapSetSpec;
use sluice_api::quantity;
use sluice_api::spec::{SidecarConfig, SidecarKind};

use super::{Findings, effect, entry, names, quoted};

const FIELD: &str = "spec.reloadSidecarConfig.config";

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    let Some(sidecar) = &spec.reload_sidecar_config else { return };
    if let Err(fault) = effect::has_agent(spec.effect_policy.kind, "shape: remove this, or") {
        return found.error("spec.reloadSidecarConfig", fault);
    }
    let config = &sidecar.config;
    match (sidecar.kind, &config.config_map_ref, &config.sidecar_set_ref) {
        (SidecarKind::K8s, ..) => container(spec, config, found),
        (SidecarKind::Custom, Some(by), _) => {
            found.require(format!("{FIELD}.configMapRef.name"), names::object(&by.name));
            if !by.namespace.is_empty() {
                found.require(format!("{FIELD}.configMapRef.namespace"), names::dns_label(&by.namespace));
            }
        }
        (SidecarKind::Custom, None, _) => found.error(
            format!("{FIELD}.configMapRef"),
            "is required for the type custom: name the ConfigMap whose key reload-sidecar holds the container",
        ),
        (SidecarKind::SidecarSet, _, Some(by)) => {
            found.require(format!("{FIELD}.sidecarSetRef.name"), names::object(&by.name));
            found.require(format!("{FIELD}.sidecarSetRef.containerName"), agent_name(spec, &by.container_name));
        }
        (SidecarKind::SidecarSet, _, None) => found
            .error(format!("{FIELD}.sidecarSetRef"), "is required for the type sidecarset: give name and containerName"),
    }
    let owners = [
        ("name", SidecarKind::K8s, !config.name.is_empty()),
        ("image", SidecarKind::K8s, !config.image.is_empty()),
        ("command", SidecarKind::K8s, !config.command.is_empty()),
        ("resources", SidecarKind::K8s, config.resources.as_ref().is_some_and(|r| *r != Default::default())),
        (
            "configMapRef",
            SidecarKind::Custom,
            config.config_map_ref.as_ref().is_some_and(|by| !by.name.is_empty()),
        ),
        (
            "sidecarSetRef",
            SidecarKind::SidecarSet,
            config.sidecar_set_ref.as_ref().is_some_and(|by| !by.name.is_empty()),
        ),
    ];
    for (name, kind, _) in owners.into_iter().filter(|(_, kind, given)| *given && *kind != sidecar.kind) {
        let kind = format!("{kind:?}").to_lowercase();
        found.warn(&format!("{FIELD}.{name}"), format!("is ignored unless the type is {kind}"));
    }
}

fn container(spec: &ConfigMapSetSpec, config: &SidecarConfig, found: &mut Findings) {
    if !config.name.is_empty() {
        found.require(format!("{FIELD}.name"), agent_name(spec, &config.name));
    }
    if config.image.contains("kruise") && !config.image.contains("sluice") {
        found.error(
            format!("{FIELD}.image"),
            "OpenKruise's sidecar cannot talk to Sluice: remove image and command to get Sluice's own agent",
        );
    } else if !config.image.chars().all(|c| c.is_ascii_graphic()) {
        found.error(format!("{FIELD}.image"), "an image's reference has only ASCII, and no spaces");
    }
    if !matches!(config.restart_policy.as_str(), "" | "Always") {
        found.error(
            format!("{FIELD}.restartPolicy"),
            "must be Always, as the agent runs for the pod's whole life",
        );
    }
    if let Some(amounts) = &config.resources {
        resources(amounts, found);
    }
}

fn agent_name(spec: &ConfigMapSetSpec, name: &str) -> Result<(), String> {
    names::dns_label(name)?;
    let listed = spec.containers.iter().any(|mount| mount.name.as_deref() == Some(name));
    match listed || name == sluice_api::names::SEED_CONTAINER {
        true => Err(format!(
            "the pod already has a container {name}, which is never replaced: choose another name"
        )),
        false => Ok(()),
    }
}

fn resources(resources: &ResourceRequirements, found: &mut Findings) {
    for (list, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        for (name, amount) in amounts.iter().flatten() {
            let field = entry(&format!("{FIELD}.resources.{list}"), name);
            let limit = resources.limits.as_ref().and_then(|limits| limits.get(name));
            if !["cpu", "memory", "ephemeral-storage"].contains(&name.as_str()) && !name.contains('/') {
                found.error(field, "is not a resource: use cpu, memory or ephemeral-storage");
            } else if quantity::parse(&amount.0).is_none() {
                found.error(
                    field,
                    format!("{} is not a quantity: write it like 10m or 16Mi", quoted(&amount.0)),
                );
            } else if let Some(limit) =
                limit.filter(|l| quantity::parse(&l.0).is_some_and(|l| quantity::parse(&amount.0) > Some(l)))
            {
                found.error(field, format!("{} is more than the limit of {}: lower it", amount.0, limit.0));
            }
        }
    }
}
