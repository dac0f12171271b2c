//! Findings as a SARIF 2.1.0 log: a head, the results with commas between them, and a tail.

use serde_json::{Value, json};

use super::{Record, Subject};
use crate::admission::{Finding, Rule, Severity};

pub fn head() -> String {
    let rules = Rule::ALL.iter().map(|rule| {
        let info = rule.info();
        json!({
            "id": info.id,
            "shortDescription": {"text": info.fires_when},
            "fullDescription": {"text": info.why},
            "help": {"text": info.fix},
            "defaultConfiguration": {"level": level(info.severity)},
        })
    });
    let tool = json!({"driver": {
        "name": crate::NAME, "version": env!("CARGO_PKG_VERSION"), "rules": Value::from_iter(rules),
    }});
    let schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
    format!(
        r#"{{"$schema":"{schema}","version":"2.1.0","runs":[{{"tool":{tool},"columnKind":"unicodeCodePoints","results":["#
    )
}

pub fn result(subject: &Subject<'_>, finding: &Finding) -> Value {
    let record = Record::new(subject, finding);
    let logical = [json!({"fullyQualifiedName": subject.title(), "kind": "resource"})];
    let location = match record.file {
        None => json!({"logicalLocations": logical}),
        Some(file) => {
            let region = json!({"startLine": record.line, "startColumn": record.column});
            let physical = json!({"artifactLocation": {"uri": uri(file)}, "region": region});
            json!({"logicalLocations": logical, "physicalLocation": physical})
        }
    };
    json!({
        "ruleId": record.rule,
        "level": level(finding.severity),
        "message": {"text": format!("{}: {}", record.field, record.message)},
        "locations": [location],
    })
}

pub fn tail(unreadable: &[String]) -> String {
    let notifications = Value::from_iter(
        unreadable.iter().map(|text| json!({"level": "error", "message": {"text": text}})),
    );
    let invocation = json!({"executionSuccessful": unreadable.is_empty(), "toolExecutionNotifications": notifications});
    format!("\n],\"invocations\":[{invocation}]}}]}}\n")
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Deny => "error",
        Severity::Warn => "warning",
    }
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let encoded: String = path.trim_start_matches("./").bytes().map(encode).collect();
    if path.starts_with('/') { format!("file://{encoded}") } else { encoded }
}
