//! Where the files appear, and which effects can serve each kind of mount.

use sluice_api::ConfigMapSetSpec;
use sluice_api::spec::{Activation, Delivery, Effect, Field, FieldRef, Mount};
use sluice_api::view::is_within;

use super::{Findings, files, names, quoted};

pub fn check(spec: &ConfigMapSetSpec, found: &mut Findings) {
    if spec.containers.is_empty() {
        let effect = spec.effect_policy.kind;
        let follows_references = spec.finds_its_mounts() && !spec.data_from.is_empty();
        if effect.activation() != Activation::Replacement && !follows_references {
            let message = format!(
                "is required for the effect {effect}: give a container's name and a mountPath, or use the effect Replace, which follows the pod's own references"
            );
            found.error("spec.containers", message);
        } else if !spec.data.is_empty() || !spec.binary_data.is_empty() {
            found.error("spec.containers", "is required with data or binaryData, which no pod can refer to: give a container's name and a mountPath");
        }
    }
    // The list's own bound is reported elsewhere, and each entry is compared with all before it.
    for (index, mount) in spec.containers.iter().enumerate().take(32) {
        let field = format!("spec.containers[{index}]");
        container(mount, &field, found);
        place(spec, mount, &field, found);
        effect(spec.effect_policy.kind, mount, &field, found);
        let earlier = spec.containers[..index].iter().enumerate();
        if let Some((other, how)) = earlier.filter_map(|(at, other)| Some((at, clash(mount, other)?))).next()
        {
            found.error(
                format!("{field}.mountPath"),
                format!("{how} of spec.containers[{other}], in the same container: choose separate paths"),
            );
        }
    }
}

/// How two mounts collide, if they are in the same container and one is at the other, or is a file below it.
pub fn clash(mount: &Mount, other: &Mount) -> Option<String> {
    let field = |mount: &Mount| mount.name_from.as_ref().map(|from| from.field_ref.field_path.clone());
    let (path, other_path) = (mount.mount_path.as_ref()?, other.mount_path.as_ref()?);
    let relation = match (is_within(path, other_path), is_within(other_path, path)) {
        _ if mount.name != other.name || field(mount) != field(other) => return None,
        (true, true) => "is the same as",
        (true, false) if mount.sub_path.is_some() || other.sub_path.is_some() => "is inside",
        (false, true) if mount.sub_path.is_some() || other.sub_path.is_some() => "contains",
        _ => return None,
    };
    Some(format!("{} {relation} {}", quoted(path), quoted(other_path)))
}

fn container(mount: &Mount, field: &str, found: &mut Findings) {
    match (&mount.name, &mount.name_from) {
        (Some(name), None) => {
            found.require(format!("{field}.name"), names::dns_label(name));
            if [sluice_api::names::AGENT_CONTAINER, sluice_api::names::SEED_CONTAINER]
                .contains(&name.as_str())
                || sluice_api::pod::is_runner(name)
            {
                found.error(
                    format!("{field}.name"),
                    "that is Sluice's own container: name one of the application's",
                );
            }
        }
        (None, Some(from)) => field_ref(&from.field_ref, &format!("{field}.nameFrom.fieldRef"), found),
        _ => found.error(field, "give exactly one of name and nameFrom"),
    }
}

fn field_ref(reference: &FieldRef, field: &str, found: &mut Findings) {
    if !matches!(reference.api_version.as_deref(), None | Some("" | "v1")) {
        found.error(format!("{field}.apiVersion"), "must be v1");
    }
    let path = &reference.field_path;
    let check = match reference.field() {
        Some(Field::Label(key) | Field::Annotation(key)) => names::label_key(key),
        None => Err(format!(
            "must be metadata.labels['KEY'] or metadata.annotations['KEY'], not {}",
            quoted(path)
        )),
    };
    found.require(format!("{field}.fieldPath"), check);
}

fn place(spec: &ConfigMapSetSpec, mount: &Mount, field: &str, found: &mut Findings) {
    match &mount.mount_path {
        Some(path) => found.require(format!("{field}.mountPath"), mount_path(path)),
        None if !mount.env_from => {
            found.error(
                format!("{field}.mountPath"),
                "is required: give a directory such as /etc/app, or set envFrom",
            );
        }
        None if mount.sub_path.is_some() || !mount.files.is_empty() => found.error(
            format!("{field}.mountPath"),
            "files and subPath need a mountPath. envFrom takes every file: choose with items in dataFrom",
        ),
        None => {}
    }
    for (index, file) in mount.files.iter().enumerate().take(sluice_api::limits::FILES) {
        found.require(format!("{field}.files[{index}]"), files::reference(spec, file, false));
    }
    if mount.files.len() > sluice_api::limits::FILES {
        let (count, limit) = (mount.files.len(), sluice_api::limits::FILES);
        found.error(format!("{field}.files"), format!("has {count} entries, and the limit is {limit}"));
    }
    if let Some(path) = &mount.sub_path {
        found.require(format!("{field}.subPath"), files::reference(spec, path, true));
        if !mount.files.is_empty() && !mount.files.iter().any(|file| is_within(file, path)) {
            found.error(
                format!("{field}.subPath"),
                "is not among this mount's files: add it there, or remove files",
            );
        }
    }
}

fn mount_path(path: &str) -> Result<(), String> {
    let fault = match path {
        _ if !path.starts_with('/') => "must be absolute: start it with /",
        _ if path.split('/').any(|part| part == "..") => "cannot have a .. part: write the path out",
        _ if is_within("/", path) => "would hide the whole image: choose a directory such as /etc/app",
        _ if path.contains(char::is_control) => "cannot have control characters",
        _ if path.len() > 4095 => "is longer than the limit of 4095 bytes",
        _ => return Ok(()),
    };
    Err(format!("{} {fault}", quoted(path)))
}

fn effect(effect: Effect, mount: &Mount, field: &str, found: &mut Findings) {
    if mount.sub_path.is_some() && !effect.activation().restarts() {
        found.error(
            format!("{field}.subPath"),
            format!("a running container never sees a subPath mount change, so {effect} cannot work: use the effect ReStart, Replace or RollingUpdate, or mount the directory"),
        );
    }
    let sets_variables = match effect.delivery() {
        Delivery::Kubelet => true,
        Delivery::Agent => false,
    };
    if mount.env_from && !sets_variables {
        found.error(
            format!("{field}.envFrom"),
            format!(
                "only a new pod gets a new environment, so {effect} cannot work: use the effect Replace or RollingUpdate"
            ),
        );
    }
}
