//! Who the seed container and the agent run as. They share one user, since the agent replaces the seed's
//! files, and with `Signal` that is the user of the process to be signalled.

use k8s_openapi::api::core::v1::{Capabilities, Container, SeccompProfile, SecurityContext};
use sluice_api::spec::Activation;

use super::Error;
use crate::pod::model::Pod;
use crate::sets::Set;

/// The user of the agent's image.
const AGENT_USER: i64 = 65532;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    /// Left to the pod or the stock image, which suits platforms that assign users themselves.
    Inherited,
    Id(i64),
    /// Root with the right to signal any process, for a target whose user only its image knows.
    Signaller,
}

/// The user that the `Signal` sets among `sets` call for, if there are any.
pub fn for_signals<'a>(pod: &Pod, sets: impl Iterator<Item = &'a Set>) -> Result<Option<User>, Error> {
    let mut chosen: Option<(&Set, User)> = None;
    for set in sets.filter(|set| set.activation() == Activation::Signal) {
        if pod.spec.host_pid == Some(true) {
            return Err(Error::HostPid { set: set.name.clone() });
        }
        let listed = || set.spec.containers.iter().filter_map(|mount| pod.listed(mount));
        // An init container that has finished is nobody's target.
        let running = |it: &&Container| {
            it.restart_policy.is_some() || pod.spec.containers.iter().any(|main| main.name == it.name)
        };
        let Some(target) = listed().find(running).or_else(|| listed().next()) else { continue };
        let stated = set.spec.effect_policy.signal.as_ref().and_then(|signal| signal.run_as_user);
        let user = match stated.map(i64::from).or_else(|| pod.user(target)) {
            Some(id) => User::Id(id),
            None if pod.may_be_root(target) => User::Signaller,
            None => return Err(Error::UnknownUser { set: set.name.clone(), container: target.name.clone() }),
        };
        match chosen {
            Some((first, User::Id(id))) if user != User::Id(id) && user != User::Signaller => {
                return Err(Error::TwoUsers { first: first.name.clone(), second: set.name.clone() });
            }
            Some((_, User::Signaller)) => {}
            _ => chosen = Some((set, user)),
        }
    }
    Ok(chosen.map(|(_, user)| user))
}

/// The user when no signal decides it.
pub fn for_agent(pod: &Pod, agent: &Container) -> User {
    match (agent.security_context.as_ref().and_then(|context| context.run_as_user), pod.user(agent)) {
        (Some(own), _) => User::Id(own),
        (None, Some(0)) => User::Id(AGENT_USER),
        // Another image may have another user than the seed's.
        (None, None) if agent.image.is_some() => User::Id(AGENT_USER),
        (None, _) => User::Inherited,
    }
}

/// Fills in what `context` leaves open so that it passes Pod Security `restricted`, unless the user is root.
pub fn context(mut context: SecurityContext, pod: &Pod, user: User) -> SecurityContext {
    context.run_as_user = match user {
        User::Inherited => None,
        User::Id(id) => Some(id),
        User::Signaller => Some(0),
    };
    context.run_as_non_root = Some(context.run_as_user != Some(0));
    if context.privileged != Some(true) {
        context.allow_privilege_escalation.get_or_insert(false);
    }
    context.read_only_root_filesystem.get_or_insert(true);
    let capabilities = context
        .capabilities
        .get_or_insert_with(|| Capabilities { add: None, drop: Some(vec!["ALL".into()]) });
    if user == User::Signaller && !capabilities.add.iter().flatten().any(|name| name == "KILL") {
        capabilities.add.get_or_insert_default().push("KILL".into());
    }
    let of_pod = pod.spec.security_context.as_ref().and_then(|context| context.seccomp_profile.as_ref());
    if of_pod.is_none_or(|profile| profile.type_ != "RuntimeDefault") {
        let profile = || SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
        context.seccomp_profile.get_or_insert_with(profile);
    }
    context
}
