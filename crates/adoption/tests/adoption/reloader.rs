use super::*;

const HONORING: Settings = Settings { honors_reloader: true, ..DEFAULT };
const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
const NAMED: &str = "configmap.reloader.stakater.com/reload";

fn watched(own: Value, template: Value) -> String {
    let sources = json!({
        "app": {"reloader.stakater.com/match": "true"},
        "logs": {},
        "login": {},
        "flags-a": {"reloader.stakater.com/match": "true"},
        "flags-b": {"reloader.stakater.com/ignore": "true"},
        "my-flags-c": {},
    });
    names(candidate(own, template).plan(None, HONORING, &present(sources))).unwrap_or_default()
}

#[test]
fn sources_are_those_that_reloader_would_watch() {
    for (own, template, expected) in [
        (json!({AUTO: "true"}), json!({}), "app logs login"),
        (json!({}), json!({AUTO: "True"}), "app logs login"),
        (json!({AUTO: "false"}), json!({AUTO: "true"}), ""),
        (json!({AUTO: "yes"}), json!({}), ""),
        (json!({"secret.reloader.stakater.com/auto": "true"}), json!({}), "login"),
        (json!({AUTO: "false", "configmap.reloader.stakater.com/auto": "true"}), json!({}), "app logs"),
        (json!({SEARCH: "true"}), json!({}), "app"),
        (json!({SEARCH: "true", AUTO: "true"}), json!({}), "app logs login"),
        (json!({NAMED: "logs, flags-.*,"}), json!({}), "logs flags-a"),
        (json!({NAMED: "log"}), json!({}), ""),
        (json!({NAMED: "login"}), json!({}), ""),
        (json!({NAMED: "app"}), json!({AUTO: "true"}), "app login"),
        (
            json!({AUTO: "true", NAMED: "logs", "configmaps.exclude.reloader.stakater.com/reload": "logs, app"}),
            json!({}),
            "login",
        ),
        (
            json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "log.*"}),
            json!({}),
            "app logs login",
        ),
        (json!({AUTO: "true", "sluice.dev/ignore": "app"}), json!({}), "logs login"),
        (json!({AUTO: "true", "sluice.dev/auto": "false"}), json!({}), ""),
        (json!({NAMED: "app", "sluice.dev/auto": "true"}), json!({}), "app logs login"),
    ] {
        assert_eq!(watched(own.clone(), template.clone()), expected, "{own} {template}");
    }
}

#[test]
fn annotations_count_only_if_they_are_honored_and_then_before_the_namespaces_label() {
    let (on, off) =
        (candidate(json!({AUTO: "true"}), json!({})), candidate(json!({AUTO: "false"}), json!({})));
    let none = present(json!({}));
    assert_eq!(on.plan(None, DEFAULT, &none), Err(NotAdopted::NotAsked));
    assert!(off.plan(Some(true), DEFAULT, &none).is_ok());
    assert_eq!(off.plan(Some(true), HONORING, &none), Err(NotAdopted::OptedOut));
}

#[test]
fn bad_or_huge_pattern_is_named_and_the_others_still_count() {
    for pattern in ["(".to_owned(), "(a{999}){999}".to_owned(), "a".repeat(100_000)] {
        let own = json!({NAMED: format!("{pattern},app")});
        assert_eq!(watched(own.clone(), json!({})), "app");
        assert!(candidate(own, json!({})).faults(HONORING)[0].contains("no regular expression"));
    }
}
