use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};
use sluice_api::condition::Reason;
use sluice_api::revision::{Fate, SourceKind, SourceRef};

use super::*;
use crate::check::Checked;
use crate::source::{Content, Found};

const KEY: Key = Key([7; 32]);

fn spec(mut fields: Value) -> Checked {
    fields["selector"] = json!({});
    fields.as_object_mut().unwrap().entry("containers").or_insert(json!([]));
    Checked::assume(serde_json::from_value(fields).unwrap())
}

fn source(kind: SourceKind, entries: &[(&str, &[u8])]) -> Found {
    let entries =
        entries.iter().map(|(key, value)| (key.to_string(), Bytes::copy_from_slice(value))).collect();
    Ok(Arc::new(Content {
        source: SourceRef { kind, name: "login".into() },
        resource_version: "1".into(),
        entries,
        binary: Default::default(),
        writers: Default::default(),
    }))
}

fn content<'a>(revision: &'a Revision, path: &str) -> &'a Bytes {
    revision.files().find(|(file, _)| file.path == path).unwrap().1
}

fn password(value: &str) -> [Found; 1] {
    [source(SourceKind::Secret, &[("password", value.as_bytes())])]
}

fn with_login(config: &str) -> Checked {
    spec(
        json!({"customVersion": "v1", "data": {"config": config}, "dataFrom": [{"secretRef": {"name": "login"}}]}),
    )
}

fn fate() -> Fate {
    Fate {
        targeted_at: jiff::Timestamp::UNIX_EPOCH,
        promotion: None,
        failure: None,
        untried: false,
        edit: None,
    }
}

/// The expected ids were computed from the description of the encoding, by another program.
#[test]
fn ids_are_pinned() {
    let plain = spec(json!({"customVersion": "v1", "data": {"b": "text"}, "binaryData": {"a": "AP8="}}));
    let plain = assemble(&plain, &[], &KEY).unwrap();
    assert_eq!([plain.id, plain.manifest.line].map(String::from), ["3b1d2ae642340744"; 2]);
    let keyed = assemble(&with_login("x"), &password("p1"), &KEY).unwrap();
    assert_eq!([keyed.id, keyed.manifest.line].map(String::from), ["cf25e799b03b44a6", "b400db42f64cf7e6"]);
}

#[test]
fn id_depends_on_the_key_only_for_secret_files() {
    let id = |spec: &Checked, found: &[Found], key| assemble(spec, found, &key).unwrap().id;
    let plain = spec(json!({"data": {"a": "1"}}));
    assert_eq!(id(&plain, &[], KEY), id(&plain, &[], Key::default()));
    assert_ne!(
        id(&with_login("x"), &password("p"), KEY),
        id(&with_login("x"), &password("p"), Key::default())
    );
}

#[test]
fn rotation_keeps_the_line_and_equals_a_fresh_assembly() {
    let old = assemble(&with_login("stable"), &password("p1"), &KEY).unwrap();
    let rotated = rotate(&old, with_login("canary").set(), &password("p2"), &KEY).unwrap();
    assert!(rotated == assemble(&with_login("stable"), &password("p2"), &KEY).unwrap());
    assert_eq!(rotated.manifest.line, old.manifest.line);
    assert_ne!(rotated.id, old.id);

    let untracked = spec(json!({"dataFrom": [{"secretRef": {"name": "login", "track": "Revision"}}]}));
    assert!(rotate(&old, untracked.set(), &password("p2"), &KEY).unwrap() == old);
}

#[test]
fn revision_with_anothers_values_equals_a_fresh_assembly_with_them() {
    let absent = [Err(sluice_api::Stall::new(Reason::SourceMissing, ""))];
    let two = [source(SourceKind::Secret, &[("password", b"p2"), ("user", b"u")])];
    for effect in ["HotUpdate", "Replace"] {
        let of = |config: &str, secret: Value| {
            spec(
                json!({"data": {"config": config}, "dataFrom": [{"secretRef": secret}], "effectPolicy": {"type": effect}}),
            )
        };
        let [stable, canary] =
            ["stable", "canary"].map(|it| of(it, json!({"name": "login", "optional": true})));
        for (own, others) in
            [(&password("p1"), &two), (&two, &password("p1")), (&two, &absent), (&absent, &two)]
        {
            let (base, other) =
                (assemble(&stable, own, &KEY).unwrap(), assemble(&canary, others, &KEY).unwrap());
            let changed = with_values_of(&base, &other, canary.set(), &KEY).unwrap();
            assert!(changed == assemble(&stable, others, &KEY).unwrap());
            assert!(changed.has_values_of(&other) && !base.has_values_of(&other));
        }
        let in_part = of("canary", json!({"name": "login", "items": [{"key": "user", "path": "user"}]}));
        let (base, other) =
            (assemble(&stable, &password("p1"), &KEY).unwrap(), assemble(&in_part, &two, &KEY).unwrap());
        assert!(with_values_of(&base, &other, in_part.set(), &KEY).unwrap() == base);
    }
}

#[test]
fn faults_of_assembly_are_named() {
    let from = |items: Value| json!([{"configMapRef": {"name": "login", "items": items}}]);
    let many: serde_json::Map<_, _> = (0..1001).map(|n| (n.to_string(), json!(""))).collect();
    let cases = [
        (json!({"data": {"k": ""}, "dataFrom": from(json!([]))}), Reason::DuplicateFile, "ConfigMap login"),
        (
            json!({"data": {"d": ""}, "dataFrom": from(json!([{"key": "k", "path": "d/k"}]))}),
            Reason::DuplicateFile,
            "d/k",
        ),
        (
            json!({"dataFrom": from(json!([{"key": "k", "path": "d/k"}, {"key": "k", "path": "d"}]))}),
            Reason::DuplicateFile,
            "d/k",
        ),
        (
            json!({"dataFrom": from(json!([{"key": "other", "path": "p"}]))}),
            Reason::SourceMissing,
            "\"other\"",
        ),
        (json!({"data": many}), Reason::TooLarge, "1001 files and the limit is 1000"),
        (
            json!({"data": {"a": ""}, "containers": [{"subPath": "b"}]}),
            Reason::FileMissing,
            "containers[0].subPath",
        ),
        (
            json!({"data": {"a": ""}, "containers": [{"files": ["b"]}]}),
            Reason::FileMissing,
            "containers[0].files",
        ),
        (
            json!({"data": {"a": ""}, "validation": [{"file": "b", "format": "json"}]}),
            Reason::FileMissing,
            "validation[0]",
        ),
    ];
    for (fields, reason, words) in cases {
        let stall =
            assemble(&spec(fields), &[source(SourceKind::ConfigMap, &[("k", b"v")])], &KEY).err().unwrap();
        assert!(stall.reason == reason && stall.message.contains(words), "{stall:?}");
    }
}

#[test]
fn objects_with_other_content_are_not_a_revision() {
    let revision = assemble(&with_login("x"), &password("p1"), &KEY).unwrap();
    let (config_map, secret) = revision.to_objects("web", &fate());
    assert!(Revision::from_objects(config_map.clone(), None, Vec::new()).is_none());
    for key in ["config", "extra"] {
        let mut forged = config_map.clone();
        forged.data.get_or_insert_default().insert(key.into(), "y".into());
        assert!(Revision::from_objects(forged, secret.clone(), Vec::new()).is_none(), "{key}");
    }
}

#[test]
fn text_of_control_characters_still_fits_a_request() {
    let found = [source(SourceKind::ConfigMap, &[("zeros", &[0; 1_000_000]), ("text", b"a\n")])];
    let revision =
        assemble(&spec(json!({"dataFrom": [{"configMapRef": {"name": "login"}}]})), &found, &KEY).unwrap();
    let (config_map, _) = revision.to_objects("web", &fate());
    assert!(sluice_api::json(&config_map).len() < 3 << 20);
    assert!(config_map.data.as_ref().unwrap().contains_key("text"));
    assert!(Revision::from_objects(config_map, None, Vec::new()).unwrap() == revision);
}

fn replacing(sources: Value) -> Checked {
    spec(json!({"effectPolicy": {"type": "Replace"}, "dataFrom": sources}))
}

fn found(object: Value) -> Found {
    use k8s_openapi::api::core::v1::{ConfigMap, Secret};
    Ok(Arc::new(match object["kind"] == "Secret" {
        true => serde_json::from_value::<Secret>(object).unwrap().into(),
        false => serde_json::from_value::<ConfigMap>(object).unwrap().into(),
    }))
}

fn named(name: &str, data: Value) -> Found {
    found(json!({"metadata": {"name": name}, "data": data}))
}

fn stored_copies(revision: &Revision) -> Vec<CopyObject> {
    let present = revision.manifest.copies.iter().filter(|copy| !copy.absent);
    present.map(|copy| revision.copy_object("web", copy)).collect()
}

fn read_back(revision: &Revision, copies: Vec<CopyObject>) -> Option<Revision> {
    let (config_map, secret) = revision.to_objects("web", &fate());
    Revision::from_objects(config_map, secret, copies.into_iter().map(Into::into).collect())
}

#[test]
fn each_source_has_its_own_copy_which_revisions_share_while_it_is_the_same() {
    let set = replacing(json!([{"configMapRef": {"name": "a"}}, {"configMapRef": {"name": "b"}}]));
    let large = json!({"same": "x".repeat(1 << 20)});
    let [first, second] = ["1", "2"].map(|text| {
        assemble(&set, &[named("a", large.clone()), named("b", json!({"same": text}))], &KEY).unwrap()
    });
    assert_ne!(first.id, second.id);
    assert_eq!(first.manifest.copies[0], second.manifest.copies[0]);
    assert_ne!(first.manifest.copies[1], second.manifest.copies[1]);
    assert_eq!(first.to_objects("web", &fate()).0.data, None);
    assert!(read_back(&first, stored_copies(&first)).unwrap() == first);
    assert!(read_back(&first, stored_copies(&second)).is_none());
}

#[test]
fn id_with_copies_tells_apart_all_that_a_pod_could() {
    let set = replacing(
        json!([{"configMapRef": {"name": "a", "optional": true}}, {"configMapRef": {"name": "b"}}]),
    );
    let absent = Err(crate::source::missing(0, &SourceRef { kind: SourceKind::ConfigMap, name: "a".into() }));
    let binary = found(json!({"metadata": {"name": "b"}, "binaryData": {"k": "dg=="}}));
    let (none, one) = (json!({}), json!({"k": "v"}));
    let cases = [
        [absent, named("b", one.clone())],
        [named("a", none.clone()), named("b", one.clone())],
        [named("a", none.clone()), binary],
        [named("a", one), named("b", none)],
    ];
    let revisions = cases.map(|sources| assemble(&set, &sources, &KEY).unwrap());
    assert_eq!(revisions.iter().map(|it| it.id).collect::<std::collections::BTreeSet<_>>().len(), 4);
    assert!(revisions.iter().all(|it| read_back(it, stored_copies(it)).unwrap() == *it));
    assert!(matches!(&stored_copies(&revisions[2])[1], CopyObject::ConfigMap(it) if it.data.is_none()));
}

#[test]
fn copy_of_a_secret_is_named_under_the_key_and_holds_nothing_else() {
    let set = replacing(json!([{"secretRef": {"name": "login"}}]));
    let revision = assemble(&set, &password("p1"), &KEY).unwrap();
    assert_ne!(
        revision.manifest.copies,
        assemble(&set, &password("p1"), &Key([8; 32])).unwrap().manifest.copies
    );
    let [CopyObject::Secret(copy)] = &stored_copies(&revision)[..] else { panic!("the copy is one Secret") };
    assert_eq!(copy.data.as_ref().unwrap().keys().collect::<Vec<_>>(), ["password"]);
    assert!(!sluice_api::json(&revision.to_objects("web", &fate()).0).contains("p1"));

    let rotated = rotate(&revision, set.set(), &password("p2"), &KEY).unwrap();
    assert!(rotated == assemble(&set, &password("p2"), &KEY).unwrap());
    assert_eq!(rotated.manifest.line, revision.manifest.line);
}

#[test]
fn set_with_an_agent_has_copies_only_where_two_sources_share_a_key() {
    let set = spec(json!({"dataFrom": [{"configMapRef": {"name": "a"}}, {"configMapRef": {"name": "b"}}]}));
    let copies = |key: &str| {
        assemble(&set, &[named("a", json!({"k": ""})), named("b", json!({key: ""}))], &KEY)
            .unwrap()
            .manifest
            .copies
            .len()
    };
    assert_eq!(["other", "k"].map(copies), [0, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn stored_files_come_back_byte_for_byte(plain: Vec<u8>, secret: Vec<u8>, path in "[a-c é]{1,3}(/[a-c]{1,3})?") {
        let sources = json!([
            {"configMapRef": {"name": "login", "items": [{"key": "k", "path": path}]}},
            {"secretRef": {"name": "login"}},
        ]);
        let found = [source(SourceKind::ConfigMap, &[("k", &plain)]), source(SourceKind::Secret, &[("sluice.dev.id-key", &secret)])];
        let (config_map, stored_secret) = assemble(&spec(json!({"dataFrom": sources})), &found, &KEY).unwrap().to_objects("web", &fate());
        let read = Revision::from_objects(config_map, stored_secret, Vec::new()).unwrap();
        prop_assert_eq!(content(&read, &path), &plain);
        prop_assert_eq!(content(&read, "sluice.dev.id-key"), &secret);
    }

    #[test]
    fn moving_a_boundary_changes_the_id(text in "[a-z]{3,8}", cuts in (1..3usize, 1..3usize)) {
        let id = |cut: usize| assemble(&spec(json!({"data": {&text[..cut]: &text[cut..]}})), &[], &KEY).unwrap().id;
        prop_assert_eq!(id(cuts.0) == id(cuts.1), cuts.0 == cuts.1);
    }
}
