//! What a profile makes of the one container that runs its program.

use std::path::Path;

use k8s_openapi::api::core::v1::Container;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::words::Invocation;
use super::{Place, Program};
use crate::profile::{Endpoint, Profile};
use crate::spec::{EffectPolicy, Header, Http, Scheme};
use crate::view::is_within;
use crate::words::excerpt;

pub struct Search<'a> {
    policy: &'a EffectPolicy,
    profile: &'a Profile,
    container: &'a Container,
    invocation: Invocation,
}

impl<'a> Search<'a> {
    pub fn new(policy: &'a EffectPolicy, profile: &'a Profile, container: &'a Container) -> Self {
        Self { policy, profile, container, invocation: Invocation::of(container, &profile.programs) }
    }

    pub fn program(&self, places: &[Place]) -> Result<Program, String> {
        let Self { profile, container, invocation, .. } = self;
        let own = places.iter().filter(|place| place.container == container.name);
        let usable: Vec<_> =
            own.clone().filter(|it| self.hindrance(it).is_none()).map(|it| it.path).collect();
        let hindrance = own.filter_map(|place| self.hindrance(place)).next();
        let config = match (&self.policy.config_file, hindrance) {
            (_, Some(hindrance)) if usable.is_empty() => return Err(hindrance),
            (Some(stated), _) => stated.clone(),
            (None, _) => self.obstacle().map_or_else(|| self.config(&usable), Err)?,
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
        Ok(Program { container: container.name.clone(), path, config, flags, endpoint: self.endpoint()? })
    }

    fn about(&self, text: String) -> String {
        format!("container {} {text}", self.container.name)
    }

    /// Why a reload would not bring an edit of this mount to the program.
    pub fn hindrance(&self, place: &Place) -> Option<String> {
        let is_prepared = self.profile.config.read_at_start.iter().any(|it| is_within(place.path, it))
            || self.invocation.preparations.iter().any(|word| is_within(word, place.path));
        let path = excerpt(place.path, 80);
        let how = match place.by_sub_path {
            _ if self.policy.kind.activation().restarts() => return None,
            true => format!("mounts {path:?} by subPath, which never changes: mount the directory"),
            false if is_prepared && self.policy.config_file.is_none() => {
                format!("reads {path:?} only as it starts: mount the finished files instead")
            }
            false => return None,
        };
        Some(self.about(how))
    }

    /// Why the program would not reload as it was started.
    fn obstacle(&self) -> Option<String> {
        let Self { profile, invocation, .. } = self;
        let has_flag = profile.needs.iter().any(|flag| invocation.arguments.contains(flag));
        let needed = profile.needs.first().filter(|_| invocation.is_direct && !has_flag);
        let how = match (needed, invocation.values(&profile.defeated_by).next()) {
            (Some(flag), _) => format!("starts {} so that it cannot reload: add {flag}", profile.name),
            (None, Some((flag, _))) => {
                format!("starts {} with {flag}, which a reload would leave out: remove it", profile.name)
            }
            (None, None) => return None,
        };
        Some(self.about(how))
    }

    fn config(&self, places: &[&str]) -> Result<String, String> {
        let invocation = &self.invocation;
        let rules = &self.profile.config;
        let has_suffix = |word: &&String| rules.suffix.as_ref().is_some_and(|it| word.ends_with(it));
        let given = (invocation.values(&rules.flags).map(|(_, value)| value).next())
            .or_else(|| invocation.arguments.iter().find(has_suffix).map(String::as_str));
        let is_served = |file: &str| {
            let directory = Path::new(file).parent().and_then(Path::to_str).filter(|it| *it != "/");
            places.iter().any(|place| {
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

    fn endpoint(&self) -> Result<Option<Http>, String> {
        let (theirs, invocation) = (&self.profile.effect_policy, &self.invocation);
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
