//! Who the seed container and the agent run as. They share one user, since the agent replaces the seed's
//! files, and with `Signal` that is the user of the process to be signalled.

use k8s_openapi::api::core::v1::{Capabilities, Container, SeccompProfile, SecurityContext};
use sluice_api::spec::Activation;

use super::Error;
use super::mounts::Mounts;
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

/// The user for a pod with these sets, whose agent starts from the container `agent`. One that another webhook has
/// added `is_foreign`.
pub fn user(pod: &Pod, sets: &[&Mounts], agent: &Container, is_foreign: bool) -> Result<User, Error> {
    let signalled = for_signals(pod, sets.iter().map(|mounts| mounts.set))?;
    let is_stated = agent.security_context.as_ref().is_some_and(|context| context.run_as_user.is_some())
        || sets
            .iter()
            .any(|it| it.set.spec.effect_policy.signal.as_ref().is_some_and(|it| it.run_as_user.is_some()));
    let demands_non_root =
        pod.spec.security_context.as_ref().is_some_and(|it| it.run_as_non_root == Some(true))
            || pod
                .containers()
                .filter_map(|it| it.security_context.as_ref())
                .any(|it| it.run_as_non_root == Some(true));
    // Only root can write files that root owns.
    let keeps_owner = group_read_volume(sets).is_some() && !is_stated && !is_foreign && !demands_non_root;
    Ok(match signalled {
        Some(_) if keeps_owner => User::Signaller,
        None if keeps_owner => User::Id(0),
        _ => signalled.unwrap_or_else(|| for_agent(pod, agent)),
    })
}

fn group_read_volume<'a>(sets: &[&Mounts<'a>]) -> Option<&'a str> {
    sets.iter().flat_map(|mounts| &mounts.directories).find(|directory| directory.is_read_by_group)?.replaces
}

/// A warning if files whose owner may matter get another.
pub fn lost_owner(sets: &[&Mounts], user: User) -> Option<String> {
    let volume = group_read_volume(sets).filter(|_| !matches!(user, User::Id(0) | User::Signaller))?;
    Some(format!(
        "the files of volume {volume} belong to the agent's user and not to root, which some programs refuse for a \
         key: the effect Replace keeps their owner"
    ))
}

/// The user that the `Signal` sets among `sets` call for, if there are any.
fn for_signals<'a>(pod: &Pod, sets: impl Iterator<Item = &'a Set>) -> Result<Option<User>, Error> {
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
        // A runner has the process's user whoever that is, and signals for the agent.
        if stated.is_none() && !set.record.programs.is_empty() {
            continue;
        }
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
fn for_agent(pod: &Pod, agent: &Container) -> User {
    match (agent.security_context.as_ref().and_then(|context| context.run_as_user), pod.user(agent)) {
        (Some(own), _) => User::Id(own),
        (None, Some(0)) => User::Id(AGENT_USER),
        // Another image may have another user than the seed's. A platform that assigns users gives one to each container, and allows no other.
        (None, None) if agent.image.is_some() => User::Id(
            pod.containers().filter_map(|it| pod.user(it)).find(|user| *user != 0).unwrap_or(AGENT_USER),
        ),
        (None, _) => User::Inherited,
    }
}

/// Fills in what `context` leaves open so that it passes Pod Security `restricted` if the rest of the pod does.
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
    // Some platforms allow no profile at all, so there is one only where every other container needs its own.
    let has_own = |it: &Container| {
        it.security_context.as_ref().is_some_and(|context| context.seccomp_profile.is_some())
    };
    if of_pod.map_or_else(|| pod.containers().all(has_own), |profile| profile.type_ == "Localhost") {
        let profile = || SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None };
        context.seccomp_profile.get_or_insert_with(profile);
    }
    context
}
