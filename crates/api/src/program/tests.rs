use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, from_value, json};

use super::*;

fn policy(written: Value) -> EffectPolicy {
    from_value::<crate::ConfigMapSetSpec>(json!({"selector": {}, "effectPolicy": written}))
        .unwrap()
        .effect_policy
}

fn found(written: Value, pod: Value, places: &[Place]) -> Result<Vec<Program>, String> {
    locate(&policy(written), &from_value(pod).unwrap(), places)
}

fn at<'a>(container: &'a str, path: &'a str) -> Place<'a> {
    Place { container, path, ..Place::default() }
}

fn alone(profile: &str, mut container: Value, mount: &str) -> Result<Program, String> {
    container["name"] = json!("main");
    let pod = json!({"containers": [container]});
    found(json!({"profile": profile}), pod, &[at("main", mount)]).map(|mut all| all.remove(0))
}

fn script(text: &str) -> Value {
    json!({"command": ["/bin/bash", "-ec", text], "env": [{"name": "DIR", "value": "/cfg"}]})
}

#[test]
fn main_file_is_found_in_the_command_or_where_images_keep_it() {
    let cases = [
        ("nginx", json!({"image": "nginx:1"}), "/etc/nginx/conf.d", "/etc/nginx/nginx.conf", ""),
        ("nginx", json!({"image": "acme/web"}), "/etc/nginx", "/etc/nginx/nginx.conf", ""),
        (
            "nginx",
            json!({}),
            "/opt/bitnami/nginx/conf/server_blocks",
            "/opt/bitnami/nginx/conf/nginx.conf",
            "",
        ),
        (
            "nginx",
            json!({"command": ["nginx", "-c", "/c/n", "-g", "daemon off;"]}),
            "/c",
            "/c/n",
            "-g daemon off;",
        ),
        (
            "nginx",
            script("mkdir /x; nginx -t && exec nginx \\\n -g 'daemon off;' -c ${DIR}/n"),
            "/cfg",
            "/cfg/n",
            "-g daemon off;",
        ),
        ("nginx", json!({"command": ["sh", "-c", "/run.sh"]}), "/etc/nginx", "/etc/nginx/nginx.conf", ""),
        ("haproxy", json!({}), "/usr/local/etc/haproxy", "/usr/local/etc/haproxy/haproxy.cfg", ""),
        ("haproxy", json!({"args": ["-f", "/c/a", "-f", "/c/b"]}), "/c", "/c/a", "-f /c/b"),
        ("haproxy", json!({"args": ["haproxy", "-f", "/c"]}), "/c/", "/c", ""),
        (
            "caddy",
            json!({"args": ["caddy", "run", "--config=c", "--adapter", "caddyfile"], "workingDir": "/w"}),
            "/w",
            "/w/c",
            "--adapter caddyfile",
        ),
        (
            "coredns",
            json!({"args": ["-conf", "/etc/coredns/Corefile"]}),
            "/etc/coredns",
            "/etc/coredns/Corefile",
            "",
        ),
        (
            "postgres",
            json!({"args": ["-c", "fsync=off", "-c", "config_file=/c/p.conf", "-p", "1"]}),
            "/c",
            "/c/p.conf",
            "-p 1",
        ),
        (
            "pgbouncer",
            json!({"command": ["tini", "--", "/usr/bin/pgbouncer", "/c/p.ini"]}),
            "/c",
            "/c/p.ini",
            "",
        ),
    ];
    for (profile, container, mount, config, flags) in cases {
        let program =
            alone(profile, container.clone(), mount).unwrap_or_else(|why| panic!("{container}: {why}"));
        assert_eq!((&*program.config, &*program.flags.join(" ")), (config, flags), "{container}");
    }
}

#[test]
fn layout_that_no_reload_would_serve_is_named_with_what_to_set() {
    let cases = [
        (
            "nginx",
            json!({}),
            "/etc/web",
            "give it with -c, or name the file in a set's effectPolicy.configFile",
        ),
        ("nginx", json!({}), "/etc/nginx/templates", "only as it starts"),
        ("nginx", script("nginx -c /tmp/n"), "/cfg", "\"/tmp/n\", which is not in a mount"),
        (
            "nginx",
            script("envsubst </etc/nginx/t/a >/etc/nginx/conf.d/a; nginx"),
            "/etc/nginx/t",
            "only as it starts",
        ),
        ("caddy", json!({"args": ["caddy", "run", "--envfile", "/e"]}), "/etc/caddy", "with --envfile"),
        ("nginx", script("nginx -c $OTHER/n"), "/cfg", "write it out"),
        ("haproxy", json!({"command": ["haproxy", "-f", "/c/h"]}), "/c", "add -W"),
        ("prometheus", json!({"args": ["--web.config.file=/c/w"]}), "/etc/prometheus", "effectPolicy.verify"),
        ("postgresql", json!({"image": "postgres"}), "/docker-entrypoint-initdb.d", "with config_file"),
    ];
    for (profile, container, mount, expected) in cases {
        let why = alone(profile, container, mount).unwrap_err();
        assert!(why.contains(expected), "{why}");
    }
}

#[test]
fn metrics_are_sought_where_the_flags_put_them() {
    let cases = [
        (json!([]), 9090, "/metrics"),
        (
            json!(["--web.listen-address=[::]:81", "--web.external-url", "https://x.example/prom/"]),
            81,
            "/prom/metrics",
        ),
        (json!(["--web.external-url=https://x.example/prom", "--web.route-prefix=/"]), 9090, "/metrics"),
        (json!(["--web.external-url=https://x.example"]), 9090, "/metrics"),
    ];
    for (args, port, path) in cases {
        let request =
            alone("prometheus", json!({"args": args}), "/etc/prometheus").unwrap().endpoint.unwrap();
        assert_eq!((request.port, &*request.path), (IntOrString::Int(port), path));
    }
}

#[test]
fn containers_are_chosen_by_command_or_image_and_never_guessed_among_several() {
    let names = |policy: Value, containers: [Value; 2]| {
        let named = containers.into_iter().zip(["a", "b"]).map(|(mut container, name)| {
            container["name"] = json!(name);
            container
        });
        let pod = json!({"containers": named.collect::<Vec<_>>()});
        let programs = found(policy, pod, &[at("b", "/etc/nginx"), at("a", "/etc/nginx")]);
        programs.map(|all| all.into_iter().map(|it| it.container).collect::<String>())
    };
    let (profile, nginx) =
        (json!({"profile": "nginx"}), json!({"image": "r.example:5000/library/nginx:1@sha256:a"}));
    let exporter = json!({"image": "nginx/nginx-prometheus-exporter", "args": ["--name", "nginx"]});
    let helper = json!({"image": "nginx", "command": ["sh", "-c", "tail -f /log"]});
    assert_eq!(names(profile.clone(), [nginx.clone(), exporter.clone()]).unwrap(), "a");
    assert_eq!(names(profile.clone(), [nginx.clone(), helper]).unwrap(), "a");
    assert_eq!(names(profile.clone(), [nginx, json!({"command": ["nginx"]})]).unwrap(), "ba");
    assert!(names(profile, [json!({}), exporter]).unwrap_err().contains("effectPolicy.runIn"));
    assert_eq!(names(json!({"profile": "nginx", "runIn": ["a"]}), [json!({}), json!({})]).unwrap(), "a");
    assert_eq!(names(json!({"check": {"exec": ["true"]}}), [json!({}), json!({})]).unwrap(), "b");
}

#[test]
fn only_mounts_that_a_reload_reads_are_taken_over() {
    let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
    let own = [("conf", "/c"), ("tls", "/tls"), ("script", "/run.sh"), ("templates", "/etc/nginx/templates")];
    let places = [
        at("render", "/in"),
        at("main", "/c"),
        Place { is_secret: true, ..at("main", "/tls") },
        Place { by_sub_path: true, ..at("main", "/run.sh") },
        at("main", "/etc/nginx/templates"),
        at("sidecar", "/watched"),
        at("sidecar", "/own"),
    ];
    let taken = |profile: &str, command: Value| {
        let pod = from_value(json!({
            "initContainers": [{"name": "render", "volumeMounts": [mount("input", "/in")]}],
            "containers": [
                {"name": "main", "command": command, "volumeMounts": own.map(|(name, path)| mount(name, path))},
                {"name": "sidecar", "volumeMounts": [mount("conf", "watched"), mount("other", "/own")]},
            ],
        }))
        .unwrap();
        let policy = policy(json!({"profile": profile}));
        let programs = locate(&policy, &pod, &places).unwrap();
        reloaded(&policy, &pod, &programs, &places).iter().map(|it| it.path).collect::<Vec<_>>()
    };
    assert_eq!(taken("nginx", json!(["nginx", "-c", "/c/n"])), ["/c", "/tls", "/watched"]);
    assert_eq!(
        taken("pgbouncer", json!(["pgbouncer", "/c/p.ini"])),
        ["/c", "/etc/nginx/templates", "/watched"]
    );
}
