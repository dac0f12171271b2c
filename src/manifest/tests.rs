use serde_json::{Value, json};

use super::*;

fn read(text: &str) -> Vec<Result<Value, String>> {
    let objects = |document: Document| document.objects(|_, kind| kind == "A");
    let read = documents(text).map(|document| document.and_then(objects));
    read.flat_map(|objects| match objects {
        Ok(objects) => objects.iter().map(|object| Ok(object.to_json())).collect(),
        Err(error) => vec![Err(error.to_string())],
    })
    .collect()
}

fn error(text: &str) -> String {
    read(text).into_iter().find_map(Result::err).unwrap()
}

#[test]
fn finds_objects_in_every_wrapping() {
    for text in [
        "---\n---\n# comment\nkind: A\n...\n---\nkind: B\n",
        "%YAML 1.1\n---\nkind: A\n",
        "--- {kind: A}",
        "kind: A\r\n---\r\n",
        "kind: List\nitems:\n- {kind: AList, items: [{kind: A}]}\n- 7\n",
        "{\n\t\"kind\": \"B\"\n}\n{\n\t\"kind\":\"A\"\n}\n",
        "[{\"kind\": \"A\"}]",
    ] {
        assert_eq!(read(text), [Ok(json!({"kind": "A"}))], "{text:?}");
    }
}

#[test]
fn decodes_by_the_byte_order_mark() {
    let utf16: Vec<u8> = "\u{feff}é: 1".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(decode(&utf16), "é: 1");
    assert_eq!(decode("\u{feff}é: 1".as_bytes()), "é: 1");
}

#[test]
fn a_broken_document_does_not_hide_the_next() {
    let results = read("kind: A\n---\nkind: A\nspec:\n\tmode: hcp\n---\nkind: A\n");
    assert!(results[0].is_ok() && results[2].is_ok());
    let error = results[1].as_ref().unwrap_err();
    assert!(error.starts_with("5:") && error.contains("a tab indents"), "{error}");
}

#[test]
fn names_the_no_break_space_of_a_pasted_manifest() {
    assert!(error("apiVersion:\u{a0}v1\nkind: A\n").contains("no-break space"));
}

#[test]
fn a_repeated_key_matters_where_it_could_hide_a_wanted_object() {
    assert_eq!(
        error("kind: A\nspec:\n  a: 1\n  a: 2\n"),
        "4:3: duplicate key \"a\", first given on line 3"
    );
    assert_eq!(error("kind: A\nkind: B\n"), "2:1: duplicate key \"kind\", first given on line 1");
    assert_eq!(read("kind: B\nspec: {a: 1, a: 2}\n"), []);
}

#[test]
fn refuses_what_would_expand_without_bound() {
    let mut bomb = "a0: &a0 [x, x]\n".to_owned();
    let mut chain = "a0: &a0 [x]\n".to_owned();
    for level in 1..200 {
        bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        chain += &format!("a{level}: &a{level} [*a{}]\n", level - 1);
    }
    assert!(error(&bomb).contains("too many values"));
    assert!(error(&chain).contains("nested more than 100"));
    assert!(error(&"- ".repeat(150)).contains("nested more than 100"));
    assert!(error(&"[".repeat(100_000)).starts_with("1:"));
    assert!(error("a: &a [*a]").contains("its own anchor"));
}

#[test]
fn locates_a_field_or_its_nearest_parent() {
    let text = "---\n---\né: {}\nspec:\n  sans: [é, \"b\"]\n  labels:\n    a.b/c: d\n";
    let root = documents(text).last().unwrap().unwrap().root;
    let at = |field| {
        let span = root.locate(field).value;
        (span.line, span.column, text.get(span.start..span.end).unwrap())
    };
    assert_eq!(at("spec.sans[1]"), (5, 13, "\"b\""));
    assert_eq!(at("spec.labels[a.b/c]"), (7, 12, "d"));
    assert_eq!(at("spec.labels"), (6, 3, "labels"));
    assert_eq!(at("spec.absent.too"), (4, 1, "spec"));
}

mod settings {
    use crate::admission::Rule;
    use crate::settings::{Level, Settings};

    fn read(text: &str) -> Result<Settings, String> {
        super::read_one(text).map_err(|error| error.to_string())
    }

    #[test]
    fn empty_parts_mean_the_defaults() {
        for text in ["", "# nothing\n", "---\n", "rules:\ndefaults:\n  addresses:\n"] {
            assert!(read(text).unwrap().rules.is_empty(), "{text:?}");
        }
    }

    #[test]
    fn an_unquoted_off_is_off() {
        assert_eq!(read("rules: {lb-port: off}").unwrap().rules[&Rule::LbPort], Level::Off);
    }

    #[test]
    fn errors_name_the_line_and_the_cause() {
        for (text, line, cause) in [
            ("\nenforcment: warn", "2:", "unknown field `enforcment`"),
            ("rules:\n  lb-prot: warn", "2:", "did you mean lb-port?"),
            ("rules:\n  lb-port: on", "2:", "write deny, warn or off"),
            (
                "defaults:\n  addresses:\n  - 127.0.0.1",
                "3:",
                "no address that another machine could dial",
            ),
            ("defaults: {ingressDomain: 'https://a'}", "1:", "is not a name"),
            ("registration:\n  ttl: 0s", "2:", "is not a duration"),
            ("dns: {servers: [dns.example.com]}", "1:", "is not a DNS server"),
            ("rules: {}\n---\nrules: {}", "3:", "a second document"),
            ("rules: {}\nrules: {}", "2:", "duplicate key"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(line) && error.contains(cause), "{error}");
        }
    }
}
