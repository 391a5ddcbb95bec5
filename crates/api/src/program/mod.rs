//! Finds the containers of a pod for which a set's commands are run, and what a profile needs to know of each. It
//! reads only the pod, so admission, adoption and `kubectl sluice scan` come to the same answer.

mod search;
#[cfg(test)]
mod tests;
mod words;

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde::{Deserialize, Serialize};

use self::search::Search;
use self::words::{Invocation, file_name};
use crate::profile::Profile;
use crate::spec::{Activation, EffectPolicy, Http};
use crate::view::is_within;

/// One container's program, as the pod was created.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Program {
    pub container: String,
    /// The executable, if the container's command names it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// Its main file.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub config: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<String>,
    /// The request that the profile's [`Endpoint`](crate::profile::Endpoint) comes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<Http>,
}

impl Program {
    /// The name of its process, if the pod tells.
    pub fn name(&self) -> Option<&str> {
        Some(file_name(&self.path)).filter(|name| !name.is_empty())
    }

    pub fn directory(&self) -> Option<&str> {
        Path::new(&self.path).parent()?.to_str().filter(|_| self.path.starts_with('/'))
    }
}

/// Where a container gets files of the set.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Place<'a> {
    pub container: &'a str,
    pub path: &'a str,
    pub by_sub_path: bool,
    pub is_secret: bool,
}

/// The programs of a policy that [runs commands](EffectPolicy::runs_commands), or else what stands in the way and
/// what to set. `places` are in the order in which the set lists them.
pub fn locate(policy: &EffectPolicy, pod: &PodSpec, places: &[Place]) -> Result<Vec<Program>, String> {
    let sidecars = pod.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some());
    let mut served: Vec<_> = sidecars.chain(&pod.containers).collect();
    let rank = |container: &Container| places.iter().position(|it| it.container == container.name);
    served.retain(|container| rank(container).is_some());
    served.sort_by_key(|container| rank(container));
    let profile = policy.known_profile();
    let chosen = match profile {
        _ if !policy.run_in.is_empty() => {
            let named = |name: &String| {
                served.iter().copied().find(|it| it.name == *name).ok_or_else(|| {
                    format!("no running container named {name} gets the files: correct effectPolicy.runIn")
                })
            };
            policy.run_in.iter().map(named).collect::<Result<_, _>>()?
        }
        _ if served.is_empty() => {
            return Err("only init containers get the files, and those have ended".into());
        }
        Some(profile) => recognise(profile, served)?,
        None => served[..1].into(),
    };
    if pod.host_pid == Some(true) && policy.kind.activation() == Activation::Signal && profile.is_some() {
        return Err("a pod with hostPID cannot be signalled".into());
    }
    let describe = |container: &Container| match profile {
        Some(profile) => Search::new(policy, profile, container).program(places),
        None => Ok(Program {
            container: container.name.clone(),
            config: policy.config_file.clone().unwrap_or_default(),
            ..Program::default()
        }),
    };
    chosen.into_iter().map(describe).collect()
}

/// Those of a pod's own mounts that a profile takes over: the ones that its `programs` read when they reload, and
/// other containers' mounts of the same volumes. An edit of any other has to replace the pod.
pub fn reloaded<'a>(
    policy: &EffectPolicy,
    pod: &PodSpec,
    programs: &[Program],
    places: &[Place<'a>],
) -> Vec<Place<'a>> {
    let Some(profile) = policy.known_profile().filter(|_| !policy.kind.activation().restarts()) else {
        return places.into();
    };
    let container = |place: &Place| {
        pod.init_containers.iter().flatten().chain(&pod.containers).find(|it| it.name == place.container)
    };
    let volume = |place: &Place| {
        let mut mounts = container(place)?.volume_mounts.iter().flatten();
        Some(&mounts.find(|it| Path::new("/").join(&it.mount_path) == Path::new(place.path))?.name)
    };
    let is_read = |place: &Place| {
        let program = programs.iter().find(|it| it.container == place.container)?;
        let is_unjudged =
            profile.config.replaces_for_secrets && place.is_secret && !is_within(&program.config, place.path);
        Some(!is_unjudged && Search::new(policy, profile, container(place)?).hindrance(place).is_none())
    };
    let volumes: Vec<_> = places.iter().filter(|it| is_read(it) == Some(true)).map(volume).collect();
    let is_taken = |place: &Place| {
        let is_shared = !place.by_sub_path && volumes.contains(&volume(place));
        let mut sources = places.iter().filter(|it| (it.container, it.path) == (place.container, place.path));
        is_read(place).map_or(is_shared, |_| sources.all(|it| is_read(it) == Some(true)))
    };
    places.iter().copied().filter(is_taken).collect()
}

/// Whether the container's command or image says that it runs the profile's program.
pub fn runs(profile: &Profile, container: &Container) -> bool {
    let is_other_program = |command: &Vec<String>| {
        command.first().is_some_and(|word| Profile::named(file_name(word)).is_some_and(|it| it != profile))
    };
    Invocation::of(container, &profile.programs).program.is_some()
        || (profile.starts_from(container.image.as_deref().unwrap_or_default())
            && !container.command.as_ref().is_some_and(is_other_program))
}

/// An image of one's own has any name, so the only container that gets the files is taken on trust.
fn recognise<'a>(profile: &Profile, served: Vec<&'a Container>) -> Result<Vec<&'a Container>, String> {
    let is_named = |it: &&Container| Invocation::of(it, &profile.programs).program.is_some();
    let is_as_built = |it: &&Container| runs(profile, it) && it.command.is_none();
    let sure: Vec<_> = served.iter().copied().filter(|it| is_named(it) || is_as_built(it)).collect();
    let likely: Vec<_> = served.iter().copied().filter(|it| runs(profile, it)).collect();
    match (&sure[..], &likely[..], &served[..]) {
        ([_, ..], ..) => Ok(sure),
        ([], [only], _) | ([], [], [only]) => Ok(vec![only]),
        _ => Err(format!(
            "nothing shows which of the containers {} runs {}: name it in a set's effectPolicy.runIn",
            crate::words::list(served.iter().map(|it| it.name.as_str())),
            profile.name
        )),
    }
}
