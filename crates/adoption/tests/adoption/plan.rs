use sluice_adoption::namespace_faults;
use sluice_api::spec::Effect;
use sluice_api::workload::Kind;

use super::*;

const ALL: &str = "app logs login";

fn planned(candidate: &Candidate) -> Result<Plan, NotAdopted> {
    candidate.plan(Some(true), DEFAULT, &present(json!({})))
}

#[test]
fn nearest_wins() {
    let says = |value: Option<&str>| value.map_or(json!({}), |value| json!({"sluice.dev/auto": value}));
    for (namespace, own, template, expected) in [
        (None, None, None, Err(NotAdopted::NotAsked)),
        (Some(true), None, None, Ok(ALL)),
        (Some(true), Some("false"), None, Err(NotAdopted::OptedOut)),
        (Some(true), Some("No"), None, Err(NotAdopted::OptedOut)),
        (Some(true), Some("maybe"), None, Ok(ALL)),
        (Some(false), Some(" True\n"), None, Ok(ALL)),
        (None, Some("false"), Some("TRUE"), Ok(ALL)),
        (None, Some("true"), Some("false"), Err(NotAdopted::OptedOut)),
    ] {
        let plan = candidate(says(own), says(template)).plan(namespace, DEFAULT, &present(json!({})));
        assert_eq!(names(plan), expected.map(Into::into), "{namespace:?} {own:?} {template:?}");
    }
    let exempt = candidate_of(json!({}), json!({"labels": {"sluice.dev/inject": "false"}}), pod());
    assert_eq!(planned(&exempt), Err(NotAdopted::Exempt));
}

#[test]
fn list_of_ignored_sources_is_read_as_people_type_it() {
    for (list, expected) in [
        ("app,logs", Ok("login")),
        (" app , logs, ", Ok("login")),
        ("app\nlogs\n", Ok("login")),
        ("configmap/app Secret/login", Ok("logs")),
        ("", Ok(ALL)),
        ("app,logs,login", Err(NotAdopted::AllLive)),
    ] {
        let candidate = candidate(json!({"sluice.dev/ignore": list}), json!({}));
        assert_eq!(
            (names(planned(&candidate)), candidate.faults(DEFAULT)),
            (expected.map(Into::into), vec![]),
            "{list:?}"
        );
    }
}

#[test]
fn source_stays_live_if_it_asks_to_or_its_kind_is_not_watched() {
    let (candidate, marked) =
        (candidate(json!({}), json!({})), present(json!({"app": {"sluice.dev/ignore": "True"}})));
    assert_eq!(names(candidate.plan(Some(true), DEFAULT, &marked)).unwrap(), "logs login");
    assert_eq!(
        names(candidate.plan(Some(true), Settings { watches_secrets: false, ..DEFAULT }, &marked)).unwrap(),
        "logs"
    );
}

#[test]
fn mistake_is_described_with_its_fix() {
    for (key, value, fix) in [
        ("sluice.dev/atuo", "true", "write sluice.dev/auto"),
        ("sluice.io/auto", "true", "write sluice.dev/auto"),
        ("Sluice.dev/Auto", "true", "write sluice.dev/auto"),
        ("sluice.dev/bake", "5", "write sluice.dev/bake-seconds"),
        ("sluice.dev/checksum", "hold", "write sluice.dev/checksums"),
        ("sluice.dev/whatever", "", "write one of sluice.dev/auto, "),
        ("sluice.dev/auto", "tru\u{1b}e", r#""tru e" is ignored: write "true" or "false""#),
        ("sluice.dev/effect", "Signal", "write Replace, ReStart, HotUpdate or a profile: alertmanager"),
        ("sluice.dev/bake-seconds", "2m", "write a number of seconds"),
        ("sluice.dev/bake-seconds", "-1", "write a number of seconds"),
        ("sluice.dev/probation", "0", "write sluice.dev/probation-seconds"),
        ("sluice.dev/unhealthy-seconds", "0", "seconds from 1 to 86400"),
        ("sluice.dev/max-size-change-percent", "0.5", "write a whole percentage"),
        ("sluice.dev/checksums", "true", "write hold"),
        ("sluice.dev/ignore", "ap", r#"no source "ap""#),
        ("sluice.dev/ignore", "secret/app", r#"no source "secret/app""#),
        ("sluice.dev/ignore", "true", "to opt out"),
        ("sluice.dev/require", "web", "move it to spec.template"),
    ] {
        let candidate = candidate(json!({key: value}), json!({}));
        let faults = candidate.faults(DEFAULT);
        assert!(
            matches!(&faults[..], [only] if only.contains(fix) && only.contains(key)),
            "{key}: {faults:?}"
        );
        assert_eq!(names(planned(&candidate)).unwrap(), ALL);
    }
    let others = json!({"slice.example/auto": "x", "example.com/auto": "x", "revision.sluice.dev/web": "x", "sluice.dev/require": "web"});
    assert_eq!(candidate(json!({}), others).faults(DEFAULT), [""; 0]);
    let labelled = candidate_of(json!({"labels": {"sluice.dev/auto": "true"}}), json!({}), pod());
    assert!(labelled.faults(DEFAULT)[0].contains("make it an annotation"));
    let annotated = from_value(json!({"annotations": {"sluice.dev/auto": "true"}})).unwrap();
    assert!(namespace_faults(&annotated)[0].contains("make it a label"));
}

#[test]
fn numbers_reach_the_spec_with_or_without_their_unit() {
    for [probation, unhealthy, sizes] in [["0", "90", "50"], [" 0s", "90 s\n", "50%"]] {
        let annotations = json!({
            "sluice.dev/probation-seconds": probation,
            "sluice.dev/unhealthy-seconds": unhealthy,
            "sluice.dev/max-size-change-percent": sizes,
        });
        let spec = planned(&candidate(annotations, json!({}))).unwrap().spec;
        assert_eq!((spec.update_strategy.probation_seconds, spec.update_strategy.unhealthy_seconds), (0, 90));
        assert_eq!(json!(spec.validation), json!([{"format": "any", "maxSizeChangePercent": 50}]));
    }
}

#[test]
fn effect_that_cannot_serve_the_pods_gives_way_to_replace() {
    let with = |effect: &str, edit: fn(&mut Value)| {
        let mut spec = pod();
        edit(&mut spec["containers"][0]["volumeMounts"]);
        let plan =
            planned(&candidate_of(json!({"annotations": {"sluice.dev/effect": effect}}), json!({}), spec))
                .unwrap();
        (plan.spec.effect_policy.kind, plan.spec.containers.len(), plan.catches.len())
    };
    assert_eq!(with("hotupdate", |_| ()), (Effect::HotUpdate, 2, 0));
    assert_eq!(with("Restart", |mounts| mounts[0]["subPath"] = json!("file")), (Effect::ReStart, 2, 0));
    assert_eq!(with("HotUpdate", |mounts| mounts[0]["subPath"] = json!("file")), (Effect::Replace, 0, 1));
    assert_eq!(with("ReStart", |mounts| *mounts = json!([])), (Effect::Replace, 0, 1));
}

#[test]
fn profile_is_taken_as_typed_where_it_finds_its_file_and_is_otherwise_explained() {
    let with = |effect: &str, file: &str| {
        let mut spec = pod();
        spec["containers"][0]["command"] = json!(["nginx", "-c", file]);
        planned(&candidate_of(json!({"annotations": {"sluice.dev/effect": effect}}), json!({}), spec))
            .unwrap()
    };
    for typed in ["nginx", " NGINX\n"] {
        let Plan { spec, unsuited, .. } = with(typed, "/etc/app/main.conf");
        let policy = spec.effect_policy;
        assert_eq!((policy.kind, policy.profile.as_deref(), unsuited), (Effect::Signal, Some("nginx"), None));
    }
    let Plan { spec, unsuited, .. } = with("nginx", "/tmp/main.conf");
    assert_eq!((spec.effect_policy.kind, spec.effect_policy.profile), (Effect::Replace, None));
    assert!(unsuited.unwrap().starts_with("its effect is Replace and not nginx, as container main reads"));
}

#[test]
fn profile_asks_for_adoption_unless_something_says_no() {
    let cases = [
        (json!({"sluice.dev/effect": "nginx"}), None, Ok(())),
        (json!({"sluice.dev/effect": "nginx"}), Some(false), Err(NotAdopted::OptedOut)),
        (json!({"sluice.dev/effect": "nginx", "sluice.dev/auto": "false"}), None, Err(NotAdopted::OptedOut)),
        (json!({"sluice.dev/effect": "ngnix"}), None, Err(NotAdopted::NotAsked)),
    ];
    for (annotations, namespace, expected) in cases {
        assert_eq!(candidate(annotations, json!({})).is_asked_for(namespace, DEFAULT), expected);
    }
}

#[test]
fn sources_past_the_limit_stay_live_and_a_name_that_cannot_exist_is_left_out() {
    let mut names: Vec<_> = (0..70).map(|number| format!("source-{number:02}")).collect();
    names.push("Not/a name".into());
    let from: Vec<_> = names.iter().map(|name| json!({"configMapRef": {"name": name}})).collect();
    let plan = planned(&candidate_of(
        json!({}),
        json!({}),
        json!({"containers": [{"name": "main", "envFrom": from}]}),
    ))
    .unwrap();
    assert_eq!(plan.spec.data_from.len(), 64);
    assert!(plan.catches[0].ends_with("ConfigMap source-68 and 1 more"), "{:?}", plan.catches);
}

#[test]
fn set_has_the_workloads_name_or_one_that_fits_a_label() {
    let names = |name: &str| {
        candidate_of(json!({"name": name}), json!({}), pod()).set_names(Kind::Deployment).collect::<Vec<_>>()
    };
    assert!(matches!(&names("web")[..], [own, other] if own == "web" && other.starts_with("web-deploy-")));
    let [first, second] = ["a", "b"].map(|end| names(&("x".repeat(100) + end)));
    assert!(first.len() == 1 && first[0].len() <= 63 && first != second, "{first:?}");
}
