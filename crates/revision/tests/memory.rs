//! Checking a file takes less than 64 MiB, whatever it holds. Each file here is the costliest of its kind:
//! one that is just within the limits, or one that fills a revision. The peak is the process's, so this
//! program has one test.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};
use sluice_api::limits::PLAIN_BYTES;
use sluice_api::spec::Format::{Json, Toml, Yaml};
use sluice_api::spec::Validation;
use sluice_revision::syntax::{PATTERNS, TOML_TABLES, TOML_TOKENS, VALUES, validate};

fn peak_mebibytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

fn list(item: &str, count: usize) -> String {
    format!("[{}]", vec![item; count].join(","))
}

fn full(item: &str) -> String {
    list(item, PLAIN_BYTES / (item.len() + 1) - 1)
}

#[test]
fn any_file_is_checked_in_64_mib_or_refused_by_a_limit() {
    const PAST: &str = "too large to check";
    // Every file fails this schema, and so is read once more for the position.
    const CHECKED: &str = "does not satisfy the schema";
    let number = || Some(json!({"type": "number"}));
    let nested = |open: &str, close: &str| open.repeat(50) + "0" + &close.repeat(50);
    let dotted = |count: usize| String::from_iter((0..count).map(|n| format!("k{n}.a.a.a.a.a.a.a.a=1\n")));
    let tables = TOML_TABLES / 8 - 1;
    let patterns = (0..PATTERNS).map(|n| json!({"not": {"pattern": format!("a[ab]{{12}}c{n}")}}));
    let patterns = json!({"allOf": Value::from_iter(patterns)});
    let mut random = fastrand::Rng::with_seed(1);
    let cases = [
        (Toml, number(), dotted(36_000), PAST),
        (Toml, None, "\n".repeat(PLAIN_BYTES), PAST),
        (Json, number(), full(&nested("{\"\":", "}")), PAST),
        (Json, None, full(&nested("{\"\":", "}")), "ok"),
        (Yaml, None, full("a: b"), PAST),
        (Yaml, number(), format!("a: &a {}\nb: {}", nested("{a: ", "}"), list("*a", 2000)), PAST),
        (
            Toml,
            number(),
            format!("{}z={}", dotted(tables), list("0", (TOML_TOKENS - tables * 20) / 2 - 9)),
            CHECKED,
        ),
        (Json, number(), list(&nested("{\"a\":", "}"), VALUES / 252), CHECKED),
        (Yaml, number(), list("a", VALUES - 2), CHECKED),
        (Yaml, number(), list(&nested("[", "]"), VALUES / 102), CHECKED),
        (Yaml, number(), list("{a}", VALUES / 6 - 1), CHECKED),
        (Yaml, Some(patterns), (0..1000).map(|_| random.char('a'..='b')).collect(), "ok"),
    ];
    let before = peak_mebibytes();
    for (index, (format, schema, content, expected)) in cases.into_iter().enumerate() {
        assert!(content.len() <= PLAIN_BYTES, "case {index} is larger than a revision");
        let outcome = validate(
            &Validation { file: "app".into(), format, schema, ..Validation::default() },
            content.as_bytes(),
            false,
        );
        let outcome = outcome.map_or_else(|invalid| invalid.to_string(), |()| "ok".into());
        let taken = peak_mebibytes() - before;
        println!("case {index}: {taken} MiB");
        assert!(outcome.contains(expected), "case {index}: {outcome}");
        assert!(taken < 64, "case {index} took {taken} MiB");
    }
}
