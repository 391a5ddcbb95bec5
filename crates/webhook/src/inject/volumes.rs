//! The volumes that Sluice adds, and their names. A name says that the volume is Sluice's and which of the
//! pod's own it stands in for, so that an injection can be undone from the spec alone.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    ConfigMapProjection, EmptyDirVolumeSource, KeyToPath, ProjectedVolumeSource, SecretProjection,
    ServiceAccountTokenProjection, Volume, VolumeMount, VolumeProjection,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use sluice_api::names;
use sluice_api::view::{Shown, View};
use sluice_proto::layout::{self, Modes};

use super::Choice;

pub const STATE: &str = "sluice-state";
pub const HUB: &str = "sluice-hub";
pub const BIN: &str = "sluice-bin";
const FILES: &str = "sluice-files-";
const SEED: &str = "sluice-seed-";
const REST: &str = "sluice-rest-";

/// The volume that the application mounts for the pod's `number`th view.
pub fn files_name(number: usize, replaces: Option<&str>) -> String {
    match replaces {
        Some(original) => format!("{FILES}{number}-{}", names::short_hash(original, 8)),
        None => format!("{FILES}{number}"),
    }
}

pub fn seed_name(number: usize) -> String {
    format!("{SEED}{number}")
}

/// The volume with the sources of the `number`th view that are not its set's, and where containers mount it.
pub fn rest(number: usize, mode: u32, sources: Vec<VolumeProjection>) -> (Volume, String) {
    (projected(format!("{REST}{number}"), mode, sources), format!("/.sluice/{number}"))
}

pub fn is_ours(name: &str) -> bool {
    let numbered =
        name.strip_prefix(FILES).or_else(|| name.strip_prefix(SEED)).or_else(|| name.strip_prefix(REST));
    name == STATE
        || name == HUB
        || name == BIN
        || sluice_api::pod::is_runner(name)
        || numbered.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub fn stands_in_for(ours: &str, original: &str) -> bool {
    let hash = ours.strip_prefix(FILES).and_then(|rest| rest.split_once('-'));
    hash.is_some_and(|(_, hash)| hash == names::short_hash(original, 8))
}

pub fn mount(volume: &str, path: impl Into<String>, read_only: bool) -> VolumeMount {
    let read_only = read_only.then_some(true);
    VolumeMount { name: volume.to_owned(), mount_path: path.into(), read_only, ..VolumeMount::default() }
}

/// Points a mount below the directory in which the agent keeps a view's files.
pub fn enter_view(mount: &mut VolumeMount) {
    match mount.sub_path.as_mut().or(mount.sub_path_expr.as_mut()) {
        Some(path) => *path = format!("{}/{path}", layout::VIEW_SUB_PATH),
        None => mount.sub_path = Some(layout::VIEW_SUB_PATH.into()),
    }
}

/// Has a mount that has entered a view show the staged files instead.
pub fn enter_stage(mount: &mut VolumeMount) {
    for path in mount.sub_path.iter_mut().chain(&mut mount.sub_path_expr) {
        *path = path.replacen(layout::VIEW_SUB_PATH, layout::STAGE_SUB_PATH, 1);
    }
}

/// Undoes [`enter_view`].
pub fn leave_view(mount: &mut VolumeMount) {
    for path in [&mut mount.sub_path, &mut mount.sub_path_expr] {
        *path = path.as_ref().and_then(|path| Some(path.split_once('/')?.1.to_owned()));
    }
}

/// Memory-backed, so that Secret files never reach a disk. The size is a ceiling, not a reservation: it
/// holds three copies of the largest revision with each of its files rounded up to a page.
pub fn in_memory(name: &str) -> Volume {
    let source =
        EmptyDirVolumeSource { medium: Some("Memory".into()), size_limit: Some(Quantity("32Mi".into())) };
    Volume { name: name.to_owned(), empty_dir: Some(source), ..Volume::default() }
}

/// For the copy of the agent that runners run. It is on disk, where it does not count as anybody's memory.
pub fn bin() -> Volume {
    Volume { name: BIN.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}

/// The agent's token and the CAs that it trusts. The pod starts without the latter.
pub fn hub() -> Volume {
    let token = ServiceAccountTokenProjection {
        audience: Some(names::HUB_AUDIENCE.into()),
        expiration_seconds: Some(3600),
        path: layout::TOKEN_FILE.into(),
    };
    let bundle = ConfigMapProjection {
        name: names::CA_BUNDLE.into(),
        optional: Some(true),
        items: Some(vec![KeyToPath {
            key: names::CA_BUNDLE_KEY.into(),
            path: layout::CA_FILE.into(),
            mode: None,
        }]),
    };
    let sources = vec![
        VolumeProjection { service_account_token: Some(token), ..VolumeProjection::default() },
        VolumeProjection { config_map: Some(bundle), ..VolumeProjection::default() },
    ];
    projected(HUB.into(), Modes::default().mode, sources)
}

/// Has the kubelet show a revision through a view.
pub fn revision(name: String, choice: &Choice, view: &View, modes: &Modes) -> Volume {
    let manifest = &*choice.manifest;
    let mut by_object = BTreeMap::<_, Vec<_>>::new();
    for Shown { file, path } in view.project(manifest) {
        let (copy, key) = manifest.place(file);
        let item = KeyToPath {
            key: key.into(),
            path: path.into(),
            mode: modes.files.get(path).map(|it| it.cast_signed()),
        };
        by_object.entry((file.is_secret(), copy)).or_default().push(item);
    }
    let source = |((is_secret, copy), items): ((bool, Option<&str>), Vec<KeyToPath>)| {
        let name = copy.map_or_else(|| choice.id.object_name(&choice.set.name), Into::into);
        // A source without items shows all of its keys. That is never right for the Secret, which holds the set's
        // key.
        if is_secret {
            let source = SecretProjection { name, items: Some(items), optional: None };
            return VolumeProjection { secret: Some(source), ..VolumeProjection::default() };
        }
        let held = manifest.files.iter().filter(|file| !file.is_secret() && manifest.place(file).0 == copy);
        let whole =
            modes.files.is_empty() && items.len() == held.count() && items.iter().all(|it| it.path == it.key);
        let source = ConfigMapProjection { name, items: (!whole).then_some(items), optional: None };
        VolumeProjection { config_map: Some(source), ..VolumeProjection::default() }
    };
    projected(name, modes.mode, by_object.into_iter().map(source).collect())
}

fn projected(name: String, mode: u32, sources: Vec<VolumeProjection>) -> Volume {
    let source = ProjectedVolumeSource { default_mode: Some(mode.cast_signed()), sources: Some(sources) };
    Volume { name, projected: Some(source), ..Volume::default() }
}
