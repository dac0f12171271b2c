//! Findings as GitHub Actions workflow commands, which show as annotations in a pull request.

use super::{Record, Subject};
use crate::admission::Finding;

pub fn finding(subject: &Subject<'_>, finding: &Finding) -> String {
    let record = Record::new(subject, finding);
    let command = if finding.is_denial() { "error" } else { "warning" };
    let place = match (record.file, record.line, record.column) {
        (Some(file), Some(line), Some(column)) => {
            format!("file={},line={line},col={column},", property(file))
        }
        _ => String::new(),
    };
    let message = format!(
        "Cluster {}: {}: {} [{}]",
        subject.title(),
        record.field,
        record.message,
        record.rule
    );
    format!("::{command} {place}title={}::{}\n", record.rule, data(&message))
}

pub fn unreadable(message: &str) -> String {
    format!("::error title=cannot read::{}\n", data(message))
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
