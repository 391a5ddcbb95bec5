use proptest::prelude::*;
use serde_json::json;
use sluice_api::spec::Format::{Json, Toml, Yaml};

use super::*;

fn outcome(format: Format, schema: Option<Value>, content: impl AsRef<[u8]>, secret: bool) -> String {
    let rule = Validation { file: "app".into(), format, schema, ..Validation::default() };
    validate(&rule, content.as_ref(), secret).map_or_else(|invalid| invalid.to_string(), |()| "ok".into())
}

fn port() -> Option<Value> {
    let server = json!({"required": ["port"], "properties": {"port": {"type": "integer", "maximum": 9000}}});
    Some(json!({"type": "object", "required": ["server"], "properties": {"server": server}}))
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

#[test]
fn files_as_people_save_them_pass() {
    let files = [
        (Json, "{\n\t\"server\": {\"port\": 80, \"name\": \"é\\ud83d\\ude00\"}\n}\n"),
        (Yaml, "%YAML 1.1\n---\n# note\nserver:\n  port: 0x50 # note\n...\n"),
        (Yaml, "---\nserver: {port: 1}\n---\n# nothing\n---\nserver: {port: 2}\n---\n"),
        (Yaml, "a: &a {port: 9999, x: 1}\nb: &b {port: 80}\nserver:\n  <<: [*b, *a]\n"),
        (Yaml, "a: &a {port: 9999}\nb: &b {x: 1}\nserver:\n  <<: *a\n  <<: *b\n  port: 80\n"),
        (Yaml, "server: !Server {port: !!int '80', key: !secret db, at: !Ref [a], raw: !!binary aGk=}\n"),
        (Yaml, "server: {port: 80}\n404: a\n'404': b\ntrue: c\n~: d\n? [1, 2]\n: e\nlimit: .inf\nx: .nan\n"),
        (
            Yaml,
            "server: {port: 80}\nscript: |\n  a\n  \tb\nwhen: 2001-12-14\nbig: 123456789012345678901234567890",
        ),
        (Toml, "at = 1979-05-27T07:32:00Z\nmost = inf\n[server]\nport = 8_080\n[[hosts]]\nname = 'é'\n"),
    ];
    for (format, text) in files {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut forms =
            [text.into(), format!("\u{feff}{text}"), text.replace('\n', "\r\n")].map(Vec::from).to_vec();
        forms.extend((format != Toml).then_some(utf16));
        for form in forms {
            assert_eq!(outcome(format, port(), form, false), "ok", "{text}");
        }
    }
    for format in [Yaml, Toml] {
        assert_eq!(["", "\n", "# note"].map(|text| outcome(format, None, text, false)), ["ok"; 3]);
    }
}

#[test]
fn faults_have_a_line_a_column_and_a_cause() {
    let cases: [(_, &[u8], _, _); 14] = [
        (Yaml, "a:\u{a0}1\nb: 2".as_bytes(), "line 2, column 2", "line 1 has a no-break space"),
        (Json, "{\n \"é\": 1,}".as_bytes(), "line 2, column 9", "trailing comma"),
        (Json, b"// note\n{}", "line 1, column 1", "JSON has no comments"),
        (Json, b"", "line 1, column 1", "empty"),
        (
            Json,
            b"{\"server\":\n\t{\"port\": \"80\"}}",
            "line 2, column 11",
            "at server.port: \"80\" is not of type",
        ),
        (Yaml, b"a: 1\n b: 2", "line 2, column 3", "not valid YAML"),
        (Yaml, b"a: 1\r\na: 2", "line 2, column 1", "\"a\" is given twice"),
        (Yaml, b"a: &a [*a]", "line 1, column 8", "its own anchor"),
        (Yaml, b"a: 1\nb: caf\xe9", "line 2, column 7", "UTF-8"),
        (Yaml, b"server: {port: 1}\n---\nserver:\n  port: 9001", "line 4, column 9", "maximum of 9000"),
        (Yaml, b"a: &a {port: x}\nserver: {<<: *a}", "line 1, column 14", "server.port"),
        (Yaml, b"", "line 1, column 1", "null is not of type"),
        (Toml, b"a = 1\na = 2", "line 2, column 1", "duplicate key"),
        (Toml, b"[server]\nport = 9001", "line 2, column 8", "maximum of 9000"),
    ];
    for (format, content, position, cause) in cases {
        let message = outcome(format, port(), content, false);
        assert_has(&message, &format!("app, {position}: "));
        assert_has(&message, cause);
    }
}

#[test]
fn toml_number_without_its_digits_is_refused() {
    for number in ["0x", "0b", "0o", "[1, 0x]", "{a = 0b}", "1e", "1e+", "1_a"] {
        assert_has(&outcome(Toml, None, format!("a = 1\nn = {number}"), false), "line 2");
    }
    assert_eq!(outcome(Toml, None, "n = [0xA_f, 0b1, 0o7, -0, +1_0, 1e-3, -inf, +nan, 0.1]", false), "ok");
}

#[test]
fn text_has_one_byte_order_mark_at_most() {
    for (format, text) in [(Json, "{}"), (Yaml, "a: 1"), (Toml, "a = 1")] {
        assert_has(&outcome(format, None, format!("\u{feff}\u{feff}{text}"), false), "two byte order marks");
    }
    assert_has(&outcome(Toml, None, b"\xff\xfea\0=\x001\0", false), "save the file as UTF-8");
}

#[test]
fn json_without_a_schema_is_read_as_strictly_as_with_one() {
    for text in ["1e999".into(), r#""\ud800""#.into(), "[".repeat(128) + &"]".repeat(128)] {
        assert_has(&outcome(Json, None, &text, false), "not valid JSON");
    }
}

#[test]
fn limit_is_named_even_for_a_secret() {
    let message = outcome(Toml, None, "\n".repeat(TOML_TOKENS + 1), true);
    assert_has(&message, "too large to check: the file has more than 400000");
}

#[test]
fn errors_about_a_secret_give_only_the_position() {
    let closed = Some(json!({"additionalProperties": false, "properties": {"a": {"type": "integer"}}}));
    for (format, content) in
        [(Yaml, "MARKER: 1\nMARKER: 2"), (Yaml, "a: MARKER"), (Json, "{\"MARKER\": 1}"), (Toml, "MARKER = 1")]
    {
        assert_has(&outcome(format, closed.clone(), content, false), "MARKER");
        let rule = Validation { file: "app".into(), format, schema: closed.clone(), ..Validation::default() };
        let invalid = validate(&rule, content.as_bytes(), true).unwrap_err();
        assert!(invalid.position.is_some() && !format!("{invalid} {invalid:?}").contains("MARKER"));
    }
}

#[test]
fn bombs_and_deep_nesting_are_refused() {
    let laughs: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let chain: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    let cases = [
        (Yaml, format!("a0: &a0 x\n{laughs}"), "more than 250000 keys and values"),
        (Yaml, format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100)), "aliases expand"),
        (Yaml, format!("a0: &a0 x\n{chain}"), "127 levels"),
        (Yaml, "- ".repeat(400_000), "127 levels"),
        (Yaml, "[".repeat(1_000_000), "not valid YAML"),
        (Json, "[".repeat(1_000_000), "127 levels"),
        (Toml, format!("a = {}", "[".repeat(100_000)), "not valid TOML"),
        (Toml, format!("{}a = 1", "a.".repeat(100_000)), "not valid TOML"),
        (Toml, (0..10_001).map(|n| format!("k{n}.a.a = 1\n")).collect(), "more than 20000 tables"),
    ];
    for (format, content, cause) in cases {
        assert_has(&outcome(format, Some(json!({})), content, false), cause);
    }
}

#[test]
fn nesting_up_to_the_limit_passes_a_recursive_schema() {
    let schema = Some(json!({"type": "array", "items": {"$ref": "#"}}));
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for format in [Json, Yaml] {
        assert_eq!(outcome(format, schema.clone(), nested(DEPTH), false), "ok");
        assert_has(&outcome(format, schema.clone(), nested(DEPTH + 1), false), "127 levels");
    }
    let tables = (0..70).fold("1".into(), |inner: String, _| format!("{{{}a = {inner}}}", "a.".repeat(70)));
    assert_eq!(outcome(Toml, Some(json!({})), format!("a = {tables}"), false), "ok");
    assert_eq!(outcome(Yaml, Some(json!({})), "? ".repeat(100) + "a", false), "ok");
}

fn doubling(combinator: &str, levels: usize) -> Value {
    let mut defs = serde_json::Map::from_iter([("d0".into(), json!({"type": "string"}))]);
    for level in 1..=levels {
        let below = json!({"$ref": format!("#/$defs/d{}", level - 1)});
        defs.insert(format!("d{level}"), json!({combinator: [below, below]}));
    }
    json!({"$defs": defs, "$ref": format!("#/$defs/d{levels}")})
}

#[test]
fn unusable_schemas_are_refused_without_a_file() {
    let cases = [
        (json!({"$ref": "https://schemas.invalid/app.json"}), "not a place in this schema"),
        (json!({"$ref": "other.json#/a"}), "not a place in this schema"),
        (json!({"$ref": "#/$defs/none"}), "not a place in this schema"),
        (json!({"$ref": "#"}), "loop"),
        (json!({"items": {"$ref": "#/x"}, "x": {"not": {"$ref": "#/items"}}}), "loop"),
        (json!({"$dynamicRef": "#a"}), "not supported"),
        (json!({"items": {"$id": "inner", "$ref": "#"}}), "$id"),
        (doubling("allOf", 60), "steps"),
        (json!({"allOf": vec![json!({}); SUBSCHEMAS]}), "5000 subschemas"),
        (json!({"pattern": "((a{100}){100}){100}"}), "limit is 20000"),
        (json!({"pattern": "^(?=a)(a+)+\\1$"}), "look-around"),
        (
            json!({"anyOf": Vec::from_iter((0..=PATTERNS).map(|n| json!({"pattern": n.to_string()})))}),
            "limit is 500",
        ),
        (json!({"type": "text"}), "at type"),
    ];
    for (schema, cause) in cases {
        assert_has(&validate_schema(&schema).unwrap_err(), cause);
    }
    let draft7 = json!({
        "$schema": "http://json-schema.org/draft-07/schema#", "$id": "https://schemas.invalid/app.json",
        "definitions": {"a b": {"pattern": "^\\p{L}[\\w-]{0,62}$"}},
        "properties": {"$ref": {"$id": "#/properties/ref"}, "id": {"$ref": "#/definitions/a%20b"}},
    });
    assert_eq!(validate_schema(&draft7), Ok(()));
}

#[test]
fn work_that_depends_on_the_file_is_bounded() {
    let twice = json!({"allOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}}]});
    assert_has(&outcome(Json, Some(twice), "[".repeat(60) + &"]".repeat(60), false), "steps");
    let long = "a".repeat(500_000);
    assert_has(&outcome(Yaml, Some(json!({"pattern": "a[ab]{5000}c"})), &long, false), "steps");
    assert_has(&outcome(Yaml, Some(json!({"pattern": "^(a+)+b$"})), &long, false), "does not match");
    assert_has(
        &outcome(Yaml, Some(doubling("anyOf", 10)), format!("[{long}]"), false),
        "too many alternatives",
    );
}

#[test]
fn manifests_are_read_as_kubectl_reads_them() {
    let read = |text: &str| -> Vec<_> {
        manifests("f", text.as_bytes())
            .unwrap()
            .documents
            .into_iter()
            .map(|(at, value)| (at.line, value))
            .collect()
    };
    assert_eq!(read("a: yes\n---\n---\nb: 'no'"), [(1, json!({"a": true})), (4, json!({"b": "no"}))]);
    let numbers = read("a: [010, 08, 1_000, 0b11, -0x1F, 00, 1e3, 9e12345, _1, 0x, 0x-1]");
    assert_eq!(numbers[0].1["a"], json!([8, 8.0, 1000, 3, -31, 0, 1e3, "9e12345", "_1", "0x", "0x-1"]));
    let last_wins = read("{a: 1, a: 2, b: 1, <<: {b: 2}, c: !!binary aGk=, d: !own 1}");
    assert_eq!(last_wins[0].1, json!({"a": 2, "b": 2, "c": "hi", "d": "1"}));
    assert_eq!(read("{\"a\": 1}\n{\"b\": 2}"), [(1, json!({"a": 1})), (2, json!({"b": 2}))]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_text_gets_an_outcome_with_a_position(text in "[-a1é&*!<:,=.?|#'\" \t\r\n\\[\\]{}]{0,24}") {
        for format in [Json, Yaml, Toml] {
            let outcome = outcome(format, port(), &text, false);
            prop_assert!(outcome.starts_with("app, line "), "{outcome}");
        }
    }
}
