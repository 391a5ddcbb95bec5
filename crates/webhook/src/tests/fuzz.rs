//! Feeds the handler damaged reviews. It must never panic, every patch must apply to the object that was
//! sent, and a patched pod must need no second patch.
//!
//! `SLUICE_FUZZ_SECONDS=600 SLUICE_FUZZ_SEED=7 cargo test -p sluice-webhook fuzz -- --ignored --nocapture`

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::*;

const WORDS: &[&str] = &[
    "",
    "main",
    "own",
    "conf",
    "keys",
    "web",
    "sluice-agent",
    "sluice-seed",
    "sluice-files-0",
    "sluice-state",
    "SLUICE_LAYOUT",
    "/",
    "/etc",
    "/etc/web/",
    "..",
    "./app.yaml",
    "a/~b",
    "Never",
    "ReStart",
    "Signal",
    "110%",
    "\u{0}\n\"é",
    "sluice.dev/injected",
    "sluice.dev/injection",
    "revision.sluice.dev/web",
    "subPath",
    "name",
    ID,
];

fn fixture() -> Fixture {
    let fixture = Fixture::with(json!({"effectPolicy": {"type": "ReStart"}}));
    let containers =
        json!([{"name": "first", "envFrom": true}, {"name": "main", "mountPath": "/x", "subPath": "inline"}]);
    fixture.add("env", json!({"effectPolicy": {"type": "RollingUpdate"}, "containers": containers}), ID);
    fixture.add("hup", json!({"effectPolicy": {"type": "Signal", "signal": {"process": "app"}}}), ID);
    fixture
}

fn seeds(fixture: &Fixture) -> Vec<(&'static str, Value)> {
    let mount = json!({"name": "own", "mountPath": "/etc/web", "subPath": "a"});
    let items = json!([{"key": "app.yaml", "path": "a", "mode": 256}]);
    let plain = pod(json!({
        "securityContext": {"runAsUser": 1, "fsGroup": 2},
        "hostNetwork": false,
        "initContainers": [{"name": "first", "env": [{"name": "A", "value": "b"}]}],
        "containers": [{"name": "main", "volumeMounts": [mount], "ports": [{"containerPort": 80}]}],
        "volumes": [{
            "name": "own",
            "projected": {"sources": [{"configMap": {"name": "conf", "items": items}}]},
        }],
    }));
    let set = set(
        "new",
        &json!({
            "binaryData": {"b": "AA=="},
            "validation": [{
                "file": "inline",
                "format": "yaml",
                "schema": {"type": "string", "pattern": "^t"},
            }],
            "effectPolicy": {"type": "PostHook", "postHook": {"httpGet": {"port": 80, "path": "/reload"}}},
            "updateStrategy": {"partition": "10%", "steps": [{"pods": 1}], "matchLabelKeys": ["zone"]},
            "deletionGuard": {"busyProbe": {"httpGet": {"port": "http"}}},
        }),
    );
    let injected = fixture.admit(&plain);
    let deletion =
        json!({"request": {"uid": "1", "namespace": "shop", "operation": "DELETE", "oldObject": injected}});
    vec![
        ("/mutate-pod", review(&plain)),
        ("/mutate-pod", review(&injected)),
        ("/mutate-set", review(&set)),
        ("/validate-set", review(&set)),
        ("/guard-delete", deletion),
        ("/guard-evict", review(&json!({"deleteOptions": {"dryRun": ["All"]}}))),
    ]
}

fn word(rng: &mut Rng) -> String {
    WORDS[rng.usize(..WORDS.len())].to_owned()
}

fn damage(value: &mut Value, rng: &mut Rng) {
    let deeper = rng.u8(..12) != 0;
    match value {
        Value::Object(map) if deeper && !map.is_empty() => {
            // Larger parts are chosen more often, so that leaves are hit about evenly.
            let mut draw = || rng.usize(..map.len());
            let (a, b) = (draw(), draw());
            let size = |index| map.values().nth(index).map_or(0, |value: &Value| value.to_string().len());
            let index = if size(a) > size(b) { a } else { b };
            damage(map.values_mut().nth(index).unwrap(), rng);
        }
        Value::Array(items) if deeper && !items.is_empty() => {
            let index = rng.usize(..items.len());
            match rng.u8(..10) {
                0 => drop(items.remove(index)),
                1 => items.push(items[index].clone()),
                2 => rng.shuffle(items),
                _ => damage(&mut items[index], rng),
            }
        }
        Value::Object(map) if rng.bool() => drop(map.insert(word(rng), word(rng).into())),
        Value::Object(map) if rng.bool() => map.retain(|_, _| rng.u8(..4) != 0),
        Value::String(text) if deeper => *text = word(rng),
        Value::Number(_) if deeper => {
            *value = [0, -1, 18790, i64::from(i32::MAX), i64::MAX][rng.usize(..5)].into()
        }
        Value::Bool(flag) if deeper => *flag = !*flag,
        _ => {
            *value = [json!(null), json!([]), json!({}), json!(1.5), json!(word(rng))][rng.usize(..5)].clone()
        }
    }
}

/// The API server refuses these, so a second patch does no harm.
fn has_duplicates(pod: &Value) -> bool {
    let spec = &pod["spec"];
    let containers = [names(&spec["containers"]), names(&spec["initContainers"])].concat();
    [containers, names(&spec["volumes"])]
        .iter()
        .any(|names| (0..names.len()).any(|i| names[..i].contains(&names[i])))
}

/// Returns how many requests were sent and how many of them patched.
fn fuzz(seed: u64, mut go_on: impl FnMut(u64) -> bool) -> (u64, u64) {
    let (fixture, mut rng) = (fixture(), Rng::with_seed(seed));
    let (seeds, mut sent, mut patches) = (seeds(&fixture), 0, 0);
    while go_on(sent) {
        sent += 1;
        let (path, mut review) = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.u8(1..5) {
            // Mostly the parts that admission works on, since damage further out ends at the decoder.
            let parts = [
                "",
                "/request/object",
                "/request/object/spec",
                "/request/object/spec/containers",
                "/request/object/spec/volumes",
            ];
            if let Some(part) = review.pointer_mut(parts[rng.usize(..parts.len())]) {
                damage(part, &mut rng);
            }
        }
        if rng.u8(..10) == 0 {
            let mut bytes = review.to_string().into_bytes();
            let index = rng.usize(..bytes.len());
            bytes[index] = rng.u8(..);
            assert!(!fixture.post(path, bytes).0.is_server_error());
            continue;
        }
        let (status, body) = fixture.post(path, review.to_string());
        if status != StatusCode::OK {
            assert_eq!(status, StatusCode::BAD_REQUEST);
            continue;
        }
        let response = &serde_json::from_slice::<Value>(&body).unwrap()["response"];
        assert_eq!(response["uid"], review["request"]["uid"]);
        if response["patch"].is_string() {
            patches += 1;
            let first = patched(&review["request"]["object"], response).unwrap();
            let sent = std::mem::replace(&mut review["request"]["object"], first.clone());
            if !has_duplicates(&first) {
                assert_eq!(patched(&first, &fixture.respond(path, &review)), Ok(first), "sent: {sent}");
            }
        }
    }
    (sent, patches)
}

#[test]
fn damaged_reviews_get_sound_answers() {
    let (_, patches) = fuzz(1, |sent| sent < 500);
    assert!(patches > 20, "only {patches} reviews got as far as a patch");
}

#[test]
#[ignore = "runs for SLUICE_FUZZ_SECONDS, by default 60"]
fn fuzz_for_a_while() {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let seed = setting("SLUICE_FUZZ_SEED").unwrap_or_else(|| fastrand::u64(..));
    println!("SLUICE_FUZZ_SEED={seed}");
    let end = Instant::now() + Duration::from_secs(setting("SLUICE_FUZZ_SECONDS").unwrap_or(60));
    let (sent, patches) = fuzz(seed, |_| Instant::now() < end);
    println!("{sent} reviews, {patches} patched");
}
