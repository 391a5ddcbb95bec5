//! Lets the manifest of a pod with no owner be applied again. kubectl then asks to turn back what admission has
//! changed, which the API server would refuse, as a pod's mounts and variables cannot change. An image can,
//! and its runner's then follows.

use k8s_openapi::api::core::v1::PodSpec;
use sluice_api::pod::Injection;

use super::mounts::same_path;
use super::patch::{self, Patch};
use super::{references, runners, volumes};
use crate::pod::model::Pod;

/// The patch that keeps what `old` was given. Any other change is left for the API server to judge.
pub fn keep(mut new: Pod, old: &Pod) -> Option<Vec<u8>> {
    let mut patch = Patch::default();
    keep_copies(&mut new.spec, &old.spec, &mut patch);
    for (place, container) in patch::containers(&mut new.spec) {
        let Some(before) = old.container(&container.name) else { continue };
        for (index, mount) in container.volume_mounts.iter_mut().flatten().enumerate() {
            let mut earlier = before.volume_mounts.iter().flatten();
            let taken = earlier.find(|it| same_path(&it.mount_path, &mount.mount_path));
            if let Some(taken) = taken.filter(|it| volumes::stands_in_for(&it.name, &mount.name)) {
                patch.repoint(format_args!("{place}/volumeMounts/{index}"), mount, taken.clone());
            }
        }
    }
    runners::follow_images(&mut new, &mut patch, &Injection::read_in_part(&old.metadata).0);
    patch.finish()
}

fn keep_copies(new: &mut PodSpec, old: &PodSpec, patch: &mut Patch) {
    use references::Holder::{Container, Volume};
    let before = references::all(old);
    references::rename(new, patch, |reference| {
        let is_same_holder = |it: &&references::Reference| match (it.holder, reference.holder) {
            (Volume(a), Volume(b)) => a.name == b.name,
            (Container(a), Container(b)) => a.name == b.name,
            _ => false,
        };
        let source = reference.source();
        before.iter().filter(is_same_holder).find(|it| it.is_to(&source)).map(|it| it.name.into())
    });
}
