use std::path::Path;

use super::*;

fn parse_document(text: &str) -> anyhow::Result<Document> {
    Document::parse(Path::new("f.yaml"), text.into())
}

fn get_error(text: &str) -> String {
    let result = parse_document(text).and_then(|document| document.into_errors().into_result());
    result.expect_err(text).to_string()
}

#[test]
fn own_keys_override_merged_keys_and_the_first_merged_map_overrides_the_second() {
    let text = "a: &a {x: a, y: a}\nb: &b {y: b, z: b}\nc: {<<: [*a, *b], x: c}";
    let document = parse_document(text).unwrap();
    let merged = document.get_root().get_entries()[2].get_entries();
    let pairs: Vec<_> = merged
        .iter()
        .map(|node| (node.key, node.get_text().unwrap()))
        .collect();
    assert_eq!(pairs, [("x", "c"), ("y", "a"), ("z", "b")]);
}

#[test]
fn scalars_keep_their_source_text() {
    let text = "# é\n[007, no, 1e3, 'null', &a 1.10, *a, !!int 0x1F, !!int '8', .inf, 1e999]";
    let document = parse_document(text).unwrap();
    let texts: Vec<String> = document.get_root().deserialize();
    let expected = "007 no 1e3 null 1.10 1.10 0x1F 8 .inf 1e999";
    assert_eq!(texts.join(" "), expected);
}

#[test]
fn keys_are_compared_as_text() {
    let document = parse_document("{007: a, 7: b, true: c}").unwrap();
    let entries = document.get_root().get_entries();
    assert!(entries.iter().map(|node| node.key).eq(["007", "7", "true"]));
    document.into_errors().into_result().unwrap();
}

#[test]
fn ambiguous_or_invalid_yaml_is_rejected_with_its_line() {
    for (text, expected) in [
        (
            "a: 1\nb: 2\na: 3",
            "f.yaml:3: duplicate key \"a\", first on line 1",
        ),
        ("a: 1\n---\nb: 2", "f.yaml:3: a second YAML document"),
        ("a:\n\tb: 1", "f.yaml:2: not valid YAML"),
        ("a:\n  *-events: {}", "starts with * needs quotes"),
        (
            "a: &a [*a]",
            "f.yaml:1: not valid YAML: Recursive reference",
        ),
        (
            "a: 1\nb: {<<: 3}",
            "f.yaml:2: not valid YAML: YAML merge value",
        ),
        ("a: 1\nnull: 2", "f.yaml:2: a key must be text"),
        ("a: 1\n[b]: 2", "f.yaml:2: a key must be text"),
        ("a:\n\u{a0} b: 1", "f.yaml:2: a no-break space"),
        ("a:\u{a0}1", "f.yaml:1: a no-break space"),
        ("a: 1\n\0b: 2", "f.yaml:2: contains a NUL"),
    ] {
        assert!(get_error(text).contains(expected), "{}", get_error(text));
    }
}

#[test]
fn alias_expansion_and_nesting_are_bounded() {
    let mut exponential = "a0: &a0 [x, x]\n".to_owned();
    for n in 1..40 {
        exponential += &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1);
    }
    assert!(get_error(&exponential).contains("with aliases expanded"));
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(400));
    assert!(get_error(&long).contains("with aliases expanded"));
    assert!(get_error(&"- ".repeat(10_000)).contains("levels of nesting"));
}

#[test]
fn errors_beyond_the_limit_are_counted() {
    let text: String = (0..500).map(|n| format!("k{n}: 1\n")).collect();
    let document = parse_document(&text).unwrap();
    document.get_root().get_fields(&[]);
    let message = document.into_errors().to_string();
    assert!(message.starts_with("500 errors") && message.ends_with("and 400 more"));
}

#[test]
fn text_parsed_as_a_tag_anchor_or_alias_is_rejected_and_not_echoed() {
    for value in [
        "!hunter2",
        "!!hunter2",
        "!hunter2 x",
        "!hunter2 [x]",
        "&hunter2",
        "*hunter2",
    ] {
        let message = get_error(&format!("a: 1\npassword: {value}\nb: 2"));
        assert!(
            message.starts_with("f.yaml:2: ") && message.contains("needs quotes"),
            "{message}"
        );
        assert!(!message.contains("hunter2"));
    }
    let document = parse_document("a: !!str 1\nb: '!x'\nc: &c null").unwrap();
    document.into_errors().into_result().unwrap();
}
