//! Finds the containers of a pod for which a set's commands are run, and what a profile needs to know of each. It
//! reads only the pod, so admission, adoption and `kubectl sluice scan` come to the same answer.

#[cfg(test)]
mod tests;
mod words;

use std::path::Path;

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use self::words::{Invocation, file_name};
use crate::profile::{Endpoint, Profile};
use crate::spec::{Activation, EffectPolicy, Header, Http, Scheme};
use crate::view::is_within;
use crate::words::excerpt;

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
    /// The request that the profile's [`Endpoint`] comes to.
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

/// A container's name, and a path at which it gets the set's files.
pub type Place<'a> = (&'a str, &'a str);

/// The programs of a policy that [runs commands](EffectPolicy::runs_commands), or else what stands in the way and
/// what to set. `places` are in the order in which the set lists them.
pub fn locate(policy: &EffectPolicy, pod: &PodSpec, places: &[Place]) -> Result<Vec<Program>, String> {
    let sidecars = pod.init_containers.iter().flatten().filter(|it| it.restart_policy.is_some());
    let mut served: Vec<_> = sidecars.chain(&pod.containers).collect();
    let rank = |container: &Container| places.iter().position(|(name, _)| *name == container.name);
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
        Some(profile) => Search { policy, profile, pod, container, places }.program(),
        None => Ok(Program {
            container: container.name.clone(),
            config: policy.config_file.clone().unwrap_or_default(),
            ..Program::default()
        }),
    };
    chosen.into_iter().map(describe).collect()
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

struct Search<'a> {
    policy: &'a EffectPolicy,
    profile: &'a Profile,
    pod: &'a PodSpec,
    container: &'a Container,
    places: &'a [Place<'a>],
}

impl Search<'_> {
    fn program(&self) -> Result<Program, String> {
        let Self { profile, container, .. } = self;
        let invocation = Invocation::of(container, &profile.programs);
        let config = match &self.policy.config_file {
            Some(stated) => stated.clone(),
            None => self.obstacle(&invocation).map_or_else(|| self.config(&invocation), Err)?,
        };
        let further_files = invocation.values(&profile.config.flags).skip(1);
        let flags = further_files.filter(|(flag, _)| profile.passes.iter().any(|it| it == flag));
        let others = invocation
            .values(&profile.passes)
            .filter(|(flag, _)| !profile.config.flags.iter().any(|it| it == flag));
        let flags: Vec<_> =
            flags.chain(others).flat_map(|(flag, value)| [flag.into(), value.into()]).collect();
        let path = invocation.program.clone().unwrap_or_default();
        if let Some(word) =
            flags.iter().chain([&path, &config]).find(|word| word.contains('$') || word.len() > 1024)
        {
            return Err(self.about(format!(
                "has {:?} in its command, which only its shell can fill in: write it out",
                excerpt(word, 80)
            )));
        }
        Ok(Program {
            container: container.name.clone(),
            path,
            config,
            flags,
            endpoint: self.endpoint(&invocation)?,
        })
    }

    fn about(&self, text: String) -> String {
        format!("container {} {text}", self.container.name)
    }

    fn own_places(&self) -> impl Iterator<Item = &str> {
        self.places.iter().filter(|(name, _)| *name == self.container.name).map(|(_, path)| *path)
    }

    /// Why a reload would not bring an edit to the program.
    fn obstacle(&self, invocation: &Invocation) -> Option<String> {
        let Self { profile, container, pod, .. } = self;
        let is_read_at_start =
            |path: &&str| profile.config.read_at_start.iter().any(|it| is_within(path, it));
        if let Some(path) = self.own_places().find(is_read_at_start) {
            return Some(self.about(format!(
                "reads {:?} only as it starts: mount the finished files instead",
                excerpt(path, 80)
            )));
        }
        let has_flag = profile.needs.iter().any(|flag| invocation.arguments.contains(flag));
        if let Some(flag) = profile.needs.first().filter(|_| invocation.is_direct && !has_flag) {
            return Some(self.about(format!("starts {} so that it cannot reload: add {flag}", profile.name)));
        }
        let shared = || container.volume_mounts.iter().flatten();
        let prepares = |init: &&Container| {
            init.restart_policy.is_none()
                && init.volume_mounts.iter().flatten().any(|mount| {
                    self.places.iter().any(|(name, path)| {
                        *name == init.name && Path::new(path) == Path::new(&mount.mount_path)
                    }) && !shared().any(|own| own.name == mount.name)
                })
        };
        let init = pod.init_containers.iter().flatten().find(prepares)?;
        Some(format!(
            "init container {} reads files that no reload would bring to {}: keep that source out of the set",
            init.name, profile.name
        ))
    }

    fn config(&self, invocation: &Invocation) -> Result<String, String> {
        let rules = &self.profile.config;
        let has_suffix = |word: &&String| rules.suffix.as_ref().is_some_and(|it| word.ends_with(it));
        let given = (invocation.values(&rules.flags).map(|(_, value)| value).next())
            .or_else(|| invocation.arguments.iter().find(has_suffix).map(String::as_str));
        let is_served = |file: &str| {
            let directory = Path::new(file).parent().and_then(Path::to_str).filter(|it| *it != "/");
            self.own_places().any(|place| {
                is_within(file, place) || (rules.includes && directory.is_some_and(|it| is_within(place, it)))
            })
        };
        let remedy = "or name the file in a set's effectPolicy.configFile";
        let Some(given) = given else {
            let how = rules.flags.first().map_or("as an argument".into(), |flag| format!("with {flag}"));
            return rules.defaults.iter().find(|it| is_served(it)).cloned().ok_or_else(|| {
                self.about(format!(
                    "does not show where {} has its file: give it {how}, {remedy}",
                    self.profile.name
                ))
            });
        };
        let file = Path::new(self.container.working_dir.as_deref().unwrap_or_default()).join(given);
        match file.to_string_lossy().into_owned() {
            file if file.contains('$') || is_served(&file) => Ok(file),
            file => Err(self.about(format!(
                "reads {:?}, which is not in a mount of the sources: mount them there, {remedy}",
                excerpt(&file, 80)
            ))),
        }
    }

    fn endpoint(&self, invocation: &Invocation) -> Result<Option<Http>, String> {
        let theirs = &self.profile.effect_policy;
        if self.policy.verify.is_some() || self.policy.kind != theirs.kind {
            return Ok(None);
        }
        match (&self.profile.endpoint, theirs.verify.as_ref().and_then(|verify| verify.metric.as_ref())) {
            (Some(Endpoint::LivenessProbe), _) => Ok(liveness(self.container)),
            (Some(Endpoint::Flags { address, prefixes, guard }), Some(metric)) => {
                let unknown = |flag| {
                    self.about(format!("does not show how to read its metrics, for its {flag}: give a set's effectPolicy.verify"))
                };
                if invocation.value(guard).is_some() {
                    return Err(unknown(guard));
                }
                let mut request = metric.request();
                if let Some(value) = invocation.value(address) {
                    let port = value.rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
                    request.port = IntOrString::Int(port.ok_or_else(|| unknown(address))?.into());
                }
                if let Some((flag, value)) = prefixes.iter().find_map(|it| Some((it, invocation.value(it)?)))
                {
                    let prefix = match value.split_once("://") {
                        Some((_, rest)) => rest.split_once('/').unwrap_or_default().1,
                        None => value,
                    };
                    if prefix.contains('$') || prefix.len() > 1024 {
                        return Err(unknown(flag));
                    }
                    request.path = Path::new("/")
                        .join(prefix)
                        .join(request.path.trim_start_matches('/'))
                        .to_string_lossy()
                        .into();
                }
                Ok(Some(request))
            }
            _ => Ok(None),
        }
    }
}

fn liveness(container: &Container) -> Option<Http> {
    let probe = container.liveness_probe.as_ref()?.http_get.clone()?;
    let headers = probe.http_headers.into_iter().flatten();
    Some(Http {
        port: probe.port,
        path: probe.path.unwrap_or_else(|| "/".into()),
        scheme: if probe.scheme.as_deref() == Some("HTTPS") { Scheme::Https } else { Scheme::Http },
        http_headers: headers.map(|it| Header { name: it.name, value: it.value, value_from: None }).collect(),
        ..Http::default()
    })
}
