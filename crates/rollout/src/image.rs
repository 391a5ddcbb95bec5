//! The edit of a pod's images that restarts its containers in place.
//!
//! The kubelet restarts a container whose image reference changes. The new reference has the digest
//! that the pod names, or else the one that is running, so the same code comes back. Its tag has never been
//! used on this pod, so there is no back-off.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use sluice_api::pod::{Restart, original_images};

use sluice_api::words;

/// An edit of a pod's images, and the records that go with it.
#[derive(Debug, PartialEq)]
pub struct Edit {
    pub images: BTreeMap<String, String>,
    pub originals: BTreeMap<String, String>,
    pub record: Restart,
}

/// The edit that restarts the `listed` containers, or why the pod has to be evicted instead.
///
/// With `may_restart_again`, the kubelet may still owe the pod a restart for an earlier edit. That restart
/// would look like the answer to this edit, so this edit's record has to expect one more as well.
pub fn in_place(
    pod: &core::Pod,
    listed: &[String],
    request: &str,
    may_restart_again: bool,
) -> Result<Edit, String> {
    let spec = pod.spec.as_ref().ok_or("the pod has no spec")?;
    if let Some(init) = spec.init_containers.iter().flatten().find(|init| listed.contains(&init.name)) {
        return Err(format!("init container {} is listed, and cannot be restarted in place", init.name));
    }
    let record = Restart { request: request.into(), ..Restart::default() };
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
        let digest = reference.digest.map_or_else(|| running_digest(status, &reference), Ok)?;
        // A tag has at most 128 characters.
        let tag: String =
            Reference::parse(&edit.originals[name]).tag.unwrap_or("latest").chars().take(100).collect();
        let suffix = sluice_api::names::short_hash(&format!("{request}/{id}"), 12);
        edit.images.insert(name.clone(), format!("{}:{tag}{MARK}{suffix}@{digest}", reference.repository));
        edit.record.replaced.insert(name.clone(), id);
        edit.record.references.insert(name.clone(), image.into());
        if !status.ready || may_restart_again {
            let grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
            edit.record.probation_seconds = grace.saturating_add(KUBELET_LAG_SECONDS).try_into().ok();
        }
    }
    Ok(edit)
}

fn running_digest<'a>(status: &'a core::ContainerStatus, reference: &Reference) -> Result<&'a str, String> {
    let (name, running) =
        (&status.name, Reference::parse(status.image_id.rsplit("://").next().unwrap_or_default()));
    let digest =
        running.digest.ok_or_else(|| format!("the image of container {name} has no known digest"))?;
    if running.qualified() != reference.qualified() {
        let repository = words::excerpt(running.repository, 256);
        return Err(format!("the image of container {name} is known by another repository, {repository}"));
    }
    Ok(digest)
}

/// Why a pod cannot be restarted in place when [`is_undone`].
pub const UNDONE: &str = "admission turns the edit of its image back into the same reference";

/// The same, when the API server has answered the edit with `message`.
pub fn refused(message: &str) -> String {
    format!("the edit of its image was refused: {}", words::excerpt(message, 400))
}

/// Whether a container has the reference that `done` meant to change, as when a policy rewrites images.
pub fn is_undone(spec: &core::PodSpec, done: &Restart) -> bool {
    let is_as_before =
        |it: &core::Container| it.image.is_some() && done.references.get(&it.name) == it.image.as_ref();
    done.pull_error.is_none() && spec.containers.iter().any(is_as_before)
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

const MARK: &str = sluice_api::names::RESTART_MARK;
const DEFAULT_GRACE_SECONDS: i64 = 30;
/// For the kubelet to see an edit, and to report the end of the container that it then stops.
const KUBELET_LAG_SECONDS: i64 = 5;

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
        in_place(pod, &["app".into()], request, false)
    }

    #[test]
    fn new_reference_keeps_the_repository_and_pins_the_named_or_else_the_running_digest() {
        let cases = [
            ("nginx", "docker.io/library/nginx@sha256:a", "nginx:latest-sluice-"),
            ("team/web:1.2", "docker.io/team/web@sha256:a", "team/web:1.2-sluice-"),
            ("localhost:5000/web", "localhost:5000/web@sha256:a", "localhost:5000/web:latest-sluice-"),
            ("r.io/web:1@sha256:a", "r.io/web@sha256:of-the-nodes-platform", "r.io/web:1-sluice-"),
            ("r.io/web:1@sha256:a", "mirror.io/web@sha256:b", "r.io/web:1-sluice-"),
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
            Some([(sluice_api::names::ORIGINAL_IMAGES.into(), sluice_api::json(&first.originals))].into());
        let second = restart(&pod, "r2").unwrap();
        assert_ne!(second.images, first.images);
        assert_eq!(second.images["app"].len(), first.images["app"].len());
        assert_eq!(restore(&pod, &second.record, "down").images["app"], "r.io/web:1");
    }

    #[test]
    fn only_a_container_that_is_down_or_owed_a_restart_at_the_edit_may_restart_again() {
        for (ready, owed, grace, expected) in [
            (true, false, None, None),
            (false, false, None, Some(35)),
            (false, false, Some(2), Some(7)),
            (true, true, None, Some(35)),
        ] {
            let mut pod = pod("r.io/web:1", "r.io/web@sha256:a");
            pod.spec.as_mut().unwrap().termination_grace_period_seconds = grace;
            pod.status.as_mut().unwrap().container_statuses.as_mut().unwrap()[0].ready = ready;
            let edit = in_place(&pod, &["app".into()], "r", owed).unwrap();
            assert_eq!(edit.record.probation_seconds, expected);
        }
    }

    #[test]
    fn edit_is_undone_only_if_the_reference_is_as_before() {
        let edit = restart(&pod("r.io/web:1", "r.io/web@sha256:a"), "r").unwrap();
        for (image, undone) in
            [("r.io/web:1", true), (&*edit.images["app"], false), ("r.io/web@sha256:a", false)]
        {
            assert_eq!(is_undone(&pod(image, "").spec.unwrap(), &edit.record), undone, "{image}");
        }
        let before = pod("r.io/web:1", "");
        assert!(!is_undone(before.spec.as_ref().unwrap(), &restore(&before, &edit.record, "down").record));
    }

    #[test]
    fn pod_is_evicted_where_the_same_code_cannot_be_named() {
        assert!(restart(&pod("r.io/web:1", "sha256:a"), "r").unwrap_err().contains("no known digest"));
        assert!(restart(&pod("r.io/web:1", "r.io/other@sha256:a"), "r").unwrap_err().contains("r.io/other"));
        let listed = ["init".into()];
        assert!(in_place(&pod("a", "b"), &listed, "r", false).unwrap_err().contains("init container init"));
    }
}
