//! Says why a guest refused an object without repeating its words, which may quote a secret.

use std::collections::BTreeSet;

use kube::core::Status;

use super::kind::ObjectId;
use crate::controllers::status::Failure;
use crate::guest::deadline::brief;
use crate::text::escaped;

pub const GUEST_REFUSED: &str = "GuestRefused";
const FIELDS_SHOWN: usize = 5;
const PATH_LIMIT: usize = 200;

/// Each cause that an API server gives for a field, and our words for it.
const CAUSES: [(&str, &str); 4] = [
    ("FieldValueRequired", "is required"),
    ("FieldValueForbidden", "is forbidden"),
    ("FieldValueDuplicate", "is repeated"),
    ("FieldValueTooLong", "is too long"),
];
/// The same for a manifest that does not fit the schema, where there is only a message.
const MISFITS: [(&str, &str); 3] = [
    (": field not declared in schema", "is not a field"),
    (": expected ", "has the wrong type"),
    (": duplicate entries", "has a repeated entry"),
];

/// [`GUEST_REFUSED`] if it is about this one object, and otherwise the guest is unavailable.
pub fn of(error: kube::Error, verb: &str, id: &ObjectId, is_confidential: bool) -> Failure {
    let status = match &error {
        kube::Error::Api(status) if !matches!(status.code, 401 | 429) => status,
        _ => return Failure::in_guest(error),
    };
    let mut details = causes(status);
    // These paths come from the manifest, and hold its keys and some of its values.
    if !is_confidential {
        details.extend(misfits(&status.message));
    }
    if status.code == 404 && status.details.as_ref().is_some_and(|d| d.kind == "namespaces") {
        details.insert("its namespace does not exist".into());
    }
    let mut parts = vec![format!("the guest refused to {verb} {id}: {}", brief(&error))];
    parts.extend(details.into_iter().take(FIELDS_SHOWN));
    Failure::problem(GUEST_REFUSED, parts.join("; "))
}

fn causes(status: &Status) -> BTreeSet<String> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let described = causes.filter_map(|cause| {
        let known = CAUSES.iter().find(|(reason, _)| *reason == cause.reason);
        let words = match known {
            _ if cause.message.contains("field is immutable") => "cannot be changed",
            Some((_, words)) => words,
            None => "is invalid",
        };
        Some(format!("{} {words}", path(&cause.field)?))
    });
    described.collect()
}

fn misfits(message: &str) -> impl Iterator<Item = String> {
    let lines = message.strip_prefix("failed to create typed patch object").unwrap_or_default();
    lines.lines().filter_map(|line| {
        let (before, words) =
            MISFITS.iter().find_map(|(sign, words)| Some((line.split_once(sign)?.0, words)))?;
        Some(format!("{} {words}", escaped(before.split_once(" .")?.1, PATH_LIMIT)))
    })
}

/// A field's path, up to where it names a key or a value in brackets.
fn path(field: &str) -> Option<&str> {
    let is_index = |after: &str| {
        after.split_once(']').is_some_and(|(inside, _)| inside.parse::<usize>().is_ok())
    };
    let end = field.char_indices().find(|&(at, c)| match c {
        '[' => !field.get(at + 1..).is_some_and(is_index),
        _ => !(c.is_ascii_alphanumeric() || matches!(c, '.' | ']' | '-' | '_' | '/')),
    });
    field
        .get(..end.map_or(field.len(), |(at, _)| at))
        .filter(|path| (1..PATH_LIMIT).contains(&path.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stops_before_a_key_or_a_value() {
        for (field, expected) in [
            ("spec.containers[0].image", Some("spec.containers[0].image")),
            ("data[hunter2]", Some("data")),
            (r#"spec.env[name="hunter2"].value"#, Some("spec.env")),
            ("<nil>", None),
            ("", None),
        ] {
            assert_eq!(path(field), expected);
        }
    }
}
