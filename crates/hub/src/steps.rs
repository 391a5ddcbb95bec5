//! A set's calls and commands as one pod is to make them: with its ports, its programs and its revision filled in.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use sluice_api::profile::{Endpoint, Profile};
use sluice_api::program::Program;
use sluice_api::spec::{self, Expectation, Observation, Scheme};
use sluice_proto::v1::{self, Method};
use sluice_rollout::pod::Pod;
use sluice_rollout::stage::Observed;

use crate::assignment::Circumstances;

pub struct Steps<'a> {
    pub seen: &'a Observed<'a>,
    pub around: &'a Circumstances<'a>,
}

impl Steps<'_> {
    pub fn hook(&self, hook: &spec::PostHook) -> v1::PostHook {
        let calls = (hook.http_get.iter().map(|request| self.request(Method::Get, request)))
            .chain(hook.http_post.iter().map(|request| self.request(Method::Post, request)))
            .chain(hook.tcp_socket.iter().map(|socket| call(Method::Tcp, &socket.port, self.seen.pod)));
        v1::PostHook {
            calls: calls.collect(),
            timeout_seconds: hook.timeout_seconds,
            commands: self.commands(&hook.exec, "", hook.timeout_seconds),
        }
    }

    pub fn checks(&self, check: &spec::Check) -> Vec<v1::Command> {
        let mut commands = self.commands(&check.exec, &check.input, check.timeout_seconds);
        commands.iter_mut().for_each(|command| command.output_contains.clone_from(&check.output_contains));
        commands
    }

    /// One that is the `profiles` asks at the endpoints that were found in the pod.
    pub fn verify(&self, verify: &spec::Verify, profiles: bool) -> v1::Verify {
        let endpoints = || self.programs().iter().filter(|_| profiles).filter_map(|it| it.endpoint.as_ref());
        let metrics = verify.metric.iter().flat_map(|metric| {
            let own = endpoints().next().is_none().then(|| metric.request());
            endpoints().cloned().chain(own).map(|request| v1::Metric {
                call: Some(self.request(Method::Get, &request)),
                name: metric.name.clone(),
                labels: metric.labels.clone(),
                must: match metric.must {
                    Expectation::Rise => v1::Expectation::Rise,
                    Expectation::NotRise => v1::Expectation::NotRise,
                    Expectation::Change => v1::Expectation::Change,
                    Expectation::BeOne => v1::Expectation::BeOne,
                }
                .into(),
            })
        });
        let is_probed = self.profile().is_some_and(|it| it.endpoint == Some(Endpoint::LivenessProbe));
        let Circumstances { manifest, accepted, .. } = self.around;
        v1::Verify {
            call: verify.request().map(|request| self.request(Method::Get, request)),
            body_contains: self.fill(verify.body_contains.as_deref().unwrap_or_default(), None),
            timeout_seconds: verify.timeout_seconds,
            commands: self.commands(&verify.exec, "", verify.timeout_seconds),
            metrics: metrics.collect(),
            observation: match verify.observe {
                None => v1::Observation::Unspecified,
                Some(Observation::NewWorkers) => v1::Observation::NewWorkers,
                Some(Observation::FileRead) => v1::Observation::FileRead,
            }
            .into(),
            probes: endpoints().filter(|_| is_probed).map(|it| self.request(Method::Get, it)).collect(),
            text_is_old: verify.goes_by_version()
                && accepted.is_some_and(|it| it.custom_version == manifest.custom_version),
        }
    }

    fn programs(&self) -> &[Program] {
        &self.seen.membership.injected.programs
    }

    fn profile(&self) -> Option<&'static Profile> {
        Profile::named(self.seen.membership.injected.profile.as_deref()?)
    }

    /// One for each program.
    fn commands(&self, words: &[String], input: &str, timeout_seconds: u32) -> Vec<v1::Command> {
        let profile = self.profile();
        let command = |program: &Program| {
            let words = words.iter().flat_map(|word| match word.as_str() {
                "{{flags}}" => program.flags.clone(),
                word => vec![self.fill(word, Some(program))],
            });
            let variables = profile.iter().flat_map(|it| &it.variables).cloned();
            v1::Command {
                container: program.container.clone(),
                words: words.collect(),
                input: self.fill(input, Some(program)),
                output_contains: String::new(),
                timeout_seconds,
                first_directories: program.directory().map(Into::into).into_iter().collect(),
                last_directories: profile.map(|it| it.directories.clone()).unwrap_or_default(),
                variables: variables
                    .map(|it| v1::Variable {
                        name: it.name,
                        from: it.from,
                        from_file: it.from_file,
                        default: it.default,
                    })
                    .collect(),
            }
        };
        self.programs().iter().filter(|_| !words.is_empty()).map(command).collect()
    }

    /// `customVersion` is anybody's text, so it goes in last.
    fn fill(&self, text: &str, program: Option<&Program>) -> String {
        program
            .map_or_else(|| text.into(), |it| text.replace("{{config}}", &it.config))
            .replace("{{revision}}", &self.seen.membership.revision.to_string())
            .replace("{{customVersion}}", &self.around.manifest.custom_version)
    }

    fn request(&self, method: Method, request: &spec::Http) -> v1::Call {
        let mut call =
            v1::Call { body: self.fill(&request.body, None), ..http(method, request, self.seen.pod) };
        let is_understood = self.around.sends_bodies;
        let mut obstacle = (!is_understood && !call.body.is_empty())
            .then(|| "this agent is too old to send a body; replace the pod".to_owned());
        for (header, written) in call.headers.iter_mut().zip(&request.http_headers) {
            match written.secret().map(|key| self.around.credentials.get(key)) {
                Some(Ok(value)) => {
                    header.value = format!("{} {value}", header.value.trim_end()).trim_start().into()
                }
                Some(Err(why)) => obstacle = Some(why),
                None => {}
            }
        }
        match obstacle {
            None => call,
            // With no port any agent waits, and an earlier one shows at least the port's name.
            Some(why) => v1::Call { port_name: why.clone(), obstacle: why, ..v1::Call::default() },
        }
    }
}

pub fn http(method: Method, request: &spec::Http, pod: &Pod) -> v1::Call {
    let header =
        |header: &spec::Header| v1::Header { name: header.name.clone(), value: header.value.clone() };
    v1::Call {
        tls: request.scheme == Scheme::Https,
        path: request.path.clone(),
        headers: request.http_headers.iter().map(header).collect(),
        ..call(method, &request.port, pod)
    }
}

fn call(method: Method, port: &IntOrString, pod: &Pod) -> v1::Call {
    let (port, port_name) = match port {
        IntOrString::Int(number) => (u16::try_from(*number).ok(), String::new()),
        IntOrString::String(name) => {
            (pod.named_ports.iter().find(|(known, _)| known == name).map(|(_, port)| *port), name.clone())
        }
    };
    v1::Call { method: method.into(), port: port.map_or(0, u32::from), port_name, ..v1::Call::default() }
}
