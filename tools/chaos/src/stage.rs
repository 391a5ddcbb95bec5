//! What the faults are played against: three Deployments and four sets, one for each effect that has an
//! agent. Every file of a revision holds the same stamp, so a directory shows which revisions it is from.

use sluice_api::ConfigMapSet;
use sluice_api::spec::Effect;
use sluice_tests::{App, Namespace, Set, Value, api, config_map, json};

use crate::marks::signed;

pub const FILES: [&str; 3] = ["a", "b", "c"];
/// Applications refuse a stamp that has this word, or crash on it.
pub const BAD: &str = "bad";
/// Where an application lists the files that were missing as it started.
pub const MISSING: &str = "/tmp/missing";
/// Where an application that reloads or restarts keeps the stamp that it runs on.
pub const LOADED: &str = "/tmp/loaded";
pub const PORT: u16 = 8080;
const USER: u32 = 65534;

/// A set, whose files are at `/etc/<name>` in the pods of `app`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Role {
    pub name: &'static str,
    pub app: &'static str,
    pub effect: Effect,
}

pub const HOT: Role = Role { name: "hot", app: "pair", effect: Effect::HotUpdate };
pub const SIGNAL: Role = Role { name: "signal", app: "pair", effect: Effect::Signal };
pub const HOOK: Role = Role { name: "hook", app: "hook", effect: Effect::PostHook };
pub const RESTART: Role = Role { name: "restart", app: "restart", effect: Effect::ReStart };
pub const ROLES: [Role; 4] = [HOT, SIGNAL, HOOK, RESTART];

impl Role {
    pub fn directory(self) -> String {
        format!("/etc/{}", self.name)
    }

    /// Whether its application reads the stamp, keeps it at [`LOADED`] and can tell a bad one.
    pub fn loads(self) -> bool {
        matches!(self.effect, Effect::PostHook | Effect::ReStart)
    }

    pub fn stamp(self, edit: u32, bad: bool) -> String {
        format!("{}-{}-{edit}", self.name, if bad { BAD } else { "good" })
    }

    /// Changes the files. [`HOOK`] takes them from a ConfigMap, and has a step in place of a partition.
    pub fn edit(self, namespace: &Namespace, stamp: &str, partition: u32) -> api::Result {
        if self == HOOK {
            return api::apply(None, &namespace.name, &source(stamp));
        }
        let spec = json!({"data": data(stamp), "updateStrategy": {"partition": partition}});
        api::patch(&namespace.path::<ConfigMapSet>(self.name), &signed(json!({"spec": spec})))
    }

    fn manifest(self) -> Value {
        let mut manifest = Set::manifest(
            self.name,
            json!({
                "selector": {"matchLabels": {"app": self.app}},
                "containers": [{"name": "main", "mountPath": self.directory()}],
                "effectPolicy": {"type": self.effect},
                "revisionHistoryLimit": 1,
            }),
        );
        manifest["spec"]["data"] = data(&self.stamp(0, false));
        let particular = match self.effect {
            Effect::Signal => json!({
                "effectPolicy": {"signal": {"name": "SIGHUP", "process": "httpd", "runAsUser": USER}},
                "updateStrategy": {"maxUnavailable": 2},
            }),
            Effect::PostHook => json!({
                "data": null,
                "dataFrom": [{"configMapRef": {"name": "source"}}],
                "settleSeconds": 1,
                "effectPolicy": {"postHook": {"httpGet": {"port": PORT, "path": "/cgi-bin/reload"}}},
                "updateStrategy": {"maxUnavailable": 2, "steps": [{"pods": 1, "bakeSeconds": 2}]},
            }),
            Effect::ReStart => json!({"effectPolicy": {"restart": {"drainSeconds": 0}}}),
            _ => json!({"updateStrategy": {"maxUnavailable": "50%"}}),
        };
        api::merge(&mut manifest["spec"], particular);
        signed(manifest)
    }
}

pub fn data(stamp: &str) -> Value {
    FILES.into_iter().map(|file| (file, stamp)).collect()
}

fn source(stamp: &str) -> Value {
    signed(config_map("source", data(stamp)))
}

/// The application of [`HOT`] and [`SIGNAL`]. It serves the files of the first.
pub fn pair() -> App {
    app("pair", 4, "", &HOT.directory())
}

fn apps() -> [App; 3] {
    let reloads = format!(
        r#"cp /etc/hook/a {LOADED}; mkdir -p /tmp/cgi-bin
cat >/tmp/cgi-bin/reload <<'END'
#!/bin/sh
read -r stamp </etc/hook/a
case $stamp in *{BAD}*) printf 'Status: 500 Bad\r\n\r\n'; exit;; esac
printf %s $stamp >{LOADED}.$stamp; mv {LOADED}.$stamp {LOADED}
printf 'Status: 200 OK\r\n\r\n'
END
chmod +x /tmp/cgi-bin/reload"#
    );
    let crashes = format!("cp /etc/restart/a {LOADED}; grep -q {BAD} {LOADED} && exit 1");
    [pair(), app("hook", 3, &reloads, "/tmp"), app("restart", 3, &crashes, "/tmp")]
}

fn app(name: &str, replicas: usize, prepare: &str, served: &str) -> App {
    let roles = ROLES.into_iter().filter(|role| role.app == name);
    let script = format!(
        "trap exit TERM
{}
{prepare}
httpd -f -p {PORT} -h {served} & wait",
        note_missing(&roles.map(Role::directory).collect::<Vec<_>>())
    );
    App::new(name, replicas)
        .serving(served)
        .container(json!({"command": ["sh", "-c", script]}))
        .spec(json!({"securityContext": {"runAsUser": USER}}))
}

/// A line of shell that lists at [`MISSING`] what these directories lack.
pub fn note_missing(directories: &[String]) -> String {
    let files: Vec<_> = directories.iter().flat_map(|it| FILES.map(|file| format!("{it}/{file}"))).collect();
    format!(
        "for file in {}; do [ -s $file ] || echo $file; done >{MISSING}.new; mv {MISSING}.new {MISSING}",
        files.join(" ")
    )
}

/// Creates the sets and the Deployments, and waits for their pods.
pub fn build(namespace: &Namespace) {
    namespace.apply(source(&HOOK.stamp(0, false)));
    for role in ROLES {
        namespace.apply(role.manifest());
        namespace.set(role.name).wait_in_force();
    }
    for app in apps() {
        namespace.apply(app);
    }
    for app in apps() {
        namespace.ready_pods(&format!("app={}", app.name), app.replicas);
    }
}
