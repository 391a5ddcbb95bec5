//! Reads a pod's own ConfigMap, Secret or projected volume as a view, so that Sluice can serve the same
//! files in its place. The volume stays in the pod; the kubelet ignores one that no container mounts.

use k8s_openapi::api::core::v1::{Container, KeyToPath, Volume, VolumeMount, VolumeProjection};
use sluice_api::revision::{SourceKind, SourceRef};
use sluice_api::spec::Item;
use sluice_api::view::{TakenOver, View};
use sluice_proto::layout::Modes;

use crate::pod::model::Pod;

/// One ConfigMap or Secret of a volume.
pub struct Part<'a> {
    pub source: SourceRef,
    pub optional: bool,
    items: &'a [KeyToPath],
    /// Its place in a projected volume.
    index: usize,
}

pub struct Original<'a> {
    pub parts: Vec<Part<'a>>,
    mode: Option<i32>,
    volume: &'a Volume,
}

impl<'a> Original<'a> {
    /// The volume behind one of the pod's own mounts. `None` if it has no ConfigMap or Secret.
    pub fn behind(pod: &'a Pod, mount: &VolumeMount) -> Option<Self> {
        let volume = pod.spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        let part = |kind, name: &String, optional: Option<bool>, items: &'a Option<Vec<KeyToPath>>| Part {
            source: SourceRef { kind, name: name.clone() },
            optional: optional == Some(true),
            items: items.as_deref().unwrap_or_default(),
            index: 0,
        };
        if let Some(it) = &volume.config_map {
            let parts = vec![part(SourceKind::ConfigMap, &it.name, it.optional, &it.items)];
            return Some(Self { parts, mode: it.default_mode, volume });
        }
        if let Some(it) = &volume.secret {
            let parts = vec![part(SourceKind::Secret, it.secret_name.as_ref()?, it.optional, &it.items)];
            return Some(Self { parts, mode: it.default_mode, volume });
        }
        let projected = volume.projected.as_ref()?;
        let parts = projected.sources.iter().flatten().enumerate().filter_map(|(index, source)| {
            let part = match (&source.config_map, &source.secret) {
                (Some(it), _) => part(SourceKind::ConfigMap, &it.name, it.optional, &it.items),
                (_, Some(it)) => part(SourceKind::Secret, &it.name, it.optional, &it.items),
                (None, None) => return None,
            };
            Some(Part { index, ..part })
        });
        let parts: Vec<_> = parts.collect();
        (!parts.is_empty()).then_some(Self { parts, mode: projected.default_mode, volume })
    }

    /// What a projected volume has beside its `parts`.
    pub fn rest(&self) -> Vec<VolumeProjection> {
        let all =
            self.volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()).enumerate();
        all.filter(|(index, _)| self.parts.iter().all(|part| part.index != *index))
            .map(|(_, it)| it.clone())
            .collect()
    }

    pub fn view(&self) -> View {
        let item = |item: &KeyToPath| Item { key: item.key.clone(), path: item.path.clone() };
        let taken = |part: &Part| TakenOver {
            source: part.source.clone(),
            items: part.items.iter().map(item).collect(),
        };
        let required = self.parts.iter().filter(|part| !part.optional).flat_map(|part| part.items);
        View {
            sources: self.parts.iter().map(taken).collect(),
            required: required.map(|item| item.path.clone()).collect(),
            ..View::default()
        }
    }

    /// The modes as the volume states them.
    pub fn modes(&self) -> Modes {
        let items = self.parts.iter().flat_map(|part| part.items);
        Modes {
            mode: self.mode.map_or(Modes::default().mode, i32::cast_unsigned),
            files: items.filter_map(|item| Some((item.path.clone(), item.mode?.cast_unsigned()))).collect(),
            ..Modes::default()
        }
    }
}

/// The paths of the files that these sources give, if the pod alone tells.
pub fn paths(sources: &[VolumeProjection]) -> Option<Vec<&str>> {
    fn of_items(items: &Option<Vec<KeyToPath>>) -> Option<Vec<&str>> {
        items
            .as_ref()
            .filter(|items| !items.is_empty())
            .map(|items| items.iter().map(|it| &*it.path).collect())
    }
    let each = sources.iter().map(|source| match source {
        VolumeProjection { config_map: Some(it), .. } => of_items(&it.items),
        VolumeProjection { secret: Some(it), .. } => of_items(&it.items),
        VolumeProjection { downward_api: Some(it), .. } => {
            Some(it.items.iter().flatten().map(|it| &*it.path).collect())
        }
        VolumeProjection { service_account_token: Some(it), .. } => Some(vec![&*it.path]),
        VolumeProjection { cluster_trust_bundle: Some(it), .. } => Some(vec![&*it.path]),
        _ => None,
    });
    each.collect::<Option<Vec<_>>>().map(|paths| paths.concat())
}

/// Whether a program may care who owns the files: not all may read them, and it does so as one of their group.
/// PostgreSQL, for one, takes such a key only from root.
pub fn is_read_by_group(modes: &Modes, pod: &Pod) -> bool {
    pod.spec.security_context.as_ref().is_some_and(|context| context.fs_group.is_some())
        && modes.files.values().chain([&modes.mode]).any(|mode| mode & 0o004 == 0)
}

/// The modes for files that the agent writes and owns, such that `container` can read what it could read
/// when the kubelet wrote them as root.
pub fn written_by_agent(mut modes: Modes, pod: &Pod, container: &Container) -> Modes {
    let capabilities = container.security_context.as_ref().and_then(|context| context.capabilities.as_ref());
    let covers = |list: &Option<Vec<String>>| {
        list.iter().flatten().any(|name| name.eq_ignore_ascii_case("ALL") || name.ends_with("DAC_OVERRIDE"))
    };
    let added = if pod.spec.security_context.as_ref().is_some_and(|context| context.fs_group.is_some()) {
        // The kubelet's own rule for read-only volumes.
        0o440
    } else if pod.may_be_root(container)
        && capabilities.is_some_and(|it| covers(&it.drop) && !covers(&it.add))
    {
        // Such a root could read the files only as their owner.
        0o444
    } else {
        0
    };
    for mode in modes.files.values_mut().chain([&mut modes.mode]) {
        *mode |= added;
    }
    modes
}
