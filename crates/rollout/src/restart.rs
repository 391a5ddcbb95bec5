//! Restarting containers in place.
//!
//! The kubelet restarts a container whose image reference changes. The new reference has the digest
//! that is running, so the same code comes back, and a tag never used on this pod, so there is no back-off.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use sluice_api::pod::{Restart, original_images};
use sluice_api::pod_status::Phase;
use sluice_api::spec::Effect;

use crate::member::{Member, Observed, answer};
use crate::pod::State;
use crate::{Clock, words};

/// What the leader has to do for a pod's restart.
#[derive(Debug, PartialEq)]
pub enum Due<'a> {
    /// The agent has drained the pod and swapped the files.
    Restart { request: &'a str },
    /// The new references cannot be pulled.
    Restore { error: &'a str },
}

pub fn due<'a>(seen: &Observed<'a>) -> Option<Due<'a>> {
    let Observed { pod, membership, report, .. } = *seen;
    if membership.injected.effect != Effect::ReStart {
        return None;
    }
    let done = membership.restart.as_ref();
    let asking = answer(membership, report).filter(|report| {
        matches!(report.phase, Phase::Restarting | Phase::Refused)
            && !report.restart_request.is_empty()
            && done.is_none_or(|done| done.request != report.restart_request)
    });
    // The instance that an earlier edit is about to bring would pass for this one's, though it may have
    // the earlier files, and the kubelet would restart it once the pod counted as updated.
    let under_way = done.filter(|done| done.pull_error.is_none()).is_some_and(|done| {
        let mut running = pod.containers.iter().filter(|container| container.started().is_some());
        running.any(|old| old.id.is_some() && old.id.as_ref() == done.replaced.get(&old.name))
    });
    if let Some(report) = asking.filter(|_| seen.connected && !under_way) {
        return Some(Due::Restart { request: &report.restart_request });
    }
    let done = done.filter(|done| done.pull_error.is_none())?;
    pod.containers.iter().filter(|container| done.replaced.contains_key(&container.name)).find_map(
        |container| {
            if let State::PullFailed(error) = &container.state { Some(Due::Restore { error }) } else { None }
        },
    )
}

/// Whether Services have had `drain_seconds` to drop a pod that the API server has shown as unready since
/// `unready_since`. The agent counts from its probe, and cannot tell how long the kubelet took to pass that
/// on. A pod that stays Ready, because something has replaced the probe, is not waited for without end.
pub fn is_drained(
    seen: &Observed,
    drain_seconds: u32,
    unready_since: Option<Timestamp>,
    clock: &Clock,
) -> bool {
    const PATIENCE_SECONDS: u32 = 30;
    let asked = seen.report.and_then(|report| report.since).unwrap_or_default();
    drain_seconds == 0
        || seen.pod.containers.iter().any(|container| !container.ready)
        || unready_since.is_some_and(|since| clock.elapsed(since, drain_seconds))
        || clock.elapsed(asked, drain_seconds.saturating_add(PATIENCE_SECONDS))
}

/// Why the rollout is halted, while a pod is down because of a pull error.
pub(crate) fn pull_error(member: &Member) -> Option<String> {
    let Observed { pod, membership, .. } = member.seen;
    let error = membership.restart.as_ref()?.pull_error.as_ref()?;
    let is_down = pod.listed(membership).any(|container| container.started().is_none());
    (is_down && member.progress == crate::member::Progress::InFlight).then(|| {
        format!(
            "pod {} could not pull its image to restart, and has its original reference again: {error}",
            pod.name
        )
    })
}

/// An edit of a pod's images, and the records that go with it.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub images: BTreeMap<String, String>,
    pub originals: BTreeMap<String, String>,
    pub record: Restart,
}

/// The edit that restarts the `listed` containers, or why the pod has to be evicted instead.
pub fn in_place(pod: &core::Pod, listed: &[String], request: &str) -> Result<Edit, String> {
    let spec = pod.spec.as_ref().ok_or("the pod has no spec")?;
    if let Some(init) = spec.init_containers.iter().flatten().find(|init| listed.contains(&init.name)) {
        return Err(format!("init container {} is listed, and cannot be restarted in place", init.name));
    }
    let record = Restart { request: request.into(), replaced: BTreeMap::new(), pull_error: None };
    let mut edit = Edit { images: BTreeMap::new(), originals: original_images(&pod.metadata), record };
    let statuses = pod.status.iter().flat_map(|status| &status.container_statuses).flatten();
    for container in spec.containers.iter().filter(|container| listed.contains(&container.name)) {
        let name = &container.name;
        // One that has never run will start on the new files anyway.
        let status = statuses.clone().find(|status| status.name == *name);
        let Some((id, status)) = status.and_then(|status| Some((status.container_id.clone()?, status)))
        else {
            continue;
        };
        let image = container.image.as_deref().unwrap_or_default();
        let reference = Reference::parse(image);
        if !reference.tag.is_some_and(|tag| tag.contains(MARK)) || !edit.originals.contains_key(name) {
            edit.originals.insert(name.clone(), image.into());
        }
        let running = Reference::parse(status.image_id.rsplit("://").next().unwrap_or_default());
        let digest =
            running.digest.ok_or_else(|| format!("the image of container {name} has no known digest"))?;
        if running.qualified() != reference.qualified() {
            let repository = words::excerpt(running.repository, 256);
            return Err(format!(
                "the image of container {name} is known by another repository, {repository}"
            ));
        }
        // A tag has at most 128 characters.
        let tag: String =
            Reference::parse(&edit.originals[name]).tag.unwrap_or("latest").chars().take(100).collect();
        let suffix = sluice_api::names::short_hash(&format!("{request}/{id}"), 12);
        edit.images.insert(name.clone(), format!("{}:{tag}{MARK}{suffix}@{digest}", reference.repository));
        edit.record.replaced.insert(name.clone(), id);
    }
    Ok(edit)
}

/// The edit that undoes `done` after a pull error.
pub fn restore(pod: &core::Pod, done: &Restart, error: &str) -> Edit {
    let originals = original_images(&pod.metadata);
    let mut images = originals.clone();
    images.retain(|name, _| done.replaced.contains_key(name));
    Edit {
        images,
        originals,
        record: Restart { pull_error: Some(words::excerpt(error, 300)), ..done.clone() },
    }
}

const MARK: &str = "-sluice-";

struct Reference<'a> {
    repository: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Reference<'a> {
    fn parse(text: &'a str) -> Self {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        match name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((repository, tag)) => Self { repository, tag: Some(tag), digest },
            None => Self { repository: name, tag: None, digest },
        }
    }

    /// The repository as container runtimes spell it.
    fn qualified(&self) -> String {
        let is_registry = |host: &str| host == "localhost" || host.contains(['.', ':']);
        let (host, path) = self
            .repository
            .split_once('/')
            .filter(|(host, _)| is_registry(host))
            .unwrap_or(("docker.io", self.repository));
        match host {
            "docker.io" | "index.docker.io" if !path.contains('/') => format!("docker.io/library/{path}"),
            "index.docker.io" => format!("docker.io/{path}"),
            host => format!("{host}/{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(image: &str, image_id: &str) -> core::Pod {
        let status = json!({"name": "app", "image": image, "imageID": image_id, "containerID": "c1", "ready": true, "restartCount": 0});
        serde_json::from_value(json!({
            "spec": {"initContainers": [{"name": "init"}], "containers": [{"name": "app", "image": image}]},
            "status": {"containerStatuses": [status]},
        }))
        .unwrap()
    }

    fn restart(pod: &core::Pod, request: &str) -> Result<Edit, String> {
        in_place(pod, &["app".into()], request)
    }

    #[test]
    fn new_reference_keeps_the_repository_and_pins_the_running_digest() {
        let cases = [
            ("nginx", "docker.io/library/nginx@sha256:a", "nginx:latest-sluice-"),
            ("team/web:1.2", "docker.io/team/web@sha256:a", "team/web:1.2-sluice-"),
            ("localhost:5000/web", "localhost:5000/web@sha256:a", "localhost:5000/web:latest-sluice-"),
            ("r.io/web:1@sha256:index", "r.io/web@sha256:a", "r.io/web:1-sluice-"),
            ("r.io/web@sha256:a", "docker-pullable://r.io/web@sha256:a", "r.io/web:latest-sluice-"),
        ];
        for (image, image_id, prefix) in cases {
            let edit = restart(&pod(image, image_id), "r").unwrap();
            let new = &edit.images["app"];
            assert!(new.starts_with(prefix) && new.ends_with("@sha256:a"), "{new}");
            assert_eq!((&*edit.originals["app"], &*edit.record.replaced["app"]), (image, "c1"));
        }
    }

    #[test]
    fn second_restart_has_a_new_tag_and_remembers_the_original() {
        let first = restart(&pod("r.io/web:1", "r.io/web@sha256:a"), "r1").unwrap();
        let mut pod = pod(&first.images["app"], "r.io/web@sha256:a");
        pod.metadata.annotations =
            Some([(sluice_api::names::ORIGINAL_IMAGES.into(), crate::json(&first.originals))].into());
        let second = restart(&pod, "r2").unwrap();
        assert_ne!(second.images, first.images);
        assert_eq!(second.images["app"].len(), first.images["app"].len());
        assert_eq!(restore(&pod, &second.record, "down").images["app"], "r.io/web:1");
    }

    #[test]
    fn pod_is_evicted_where_the_same_code_cannot_be_named() {
        assert!(restart(&pod("r.io/web:1", "sha256:a"), "r").unwrap_err().contains("no known digest"));
        assert!(restart(&pod("r.io/web:1", "r.io/other@sha256:a"), "r").unwrap_err().contains("r.io/other"));
        let listed = ["init".into()];
        assert!(in_place(&pod("a", "b"), &listed, "r").unwrap_err().contains("init container init"));
    }
}
