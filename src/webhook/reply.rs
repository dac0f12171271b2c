//! The AdmissionReview that goes back.

use base64::prelude::*;
use json_patch::Patch;
use serde::Serialize;
use serde_json::{Value, json};

use super::review::{API_VERSION, Review};
use crate::admission::Finding;
use crate::text::{escaped, plain};

const MAX_CAUSES: usize = 100;
/// The API server cuts a warning here, and would cut off the rule id with it.
const MAX_WARNING_CHARS: usize = 255;
/// The API server drops the warnings beyond 4,096 characters. This leaves room for the count.
const MAX_TOTAL_WARNING_CHARS: usize = 3900;

#[derive(Default)]
pub struct Verdict {
    /// The object's own name: under `generateName` the request has none.
    pub name: Option<String>,
    pub findings: Vec<Finding>,
    pub patch: Patch,
}

impl Verdict {
    pub fn denials(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_denial())
    }

    pub fn is_allowed(&self) -> bool {
        self.denials().next().is_none()
    }

    pub fn name_or<'a>(&'a self, review: &'a Review<'_>) -> &'a str {
        self.name.as_deref().unwrap_or(&review.name)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
}

pub fn encode(review: &Review<'_>, verdict: &Verdict) -> Vec<u8> {
    let allowed = verdict.is_allowed();
    let patch = Some(&verdict.patch).filter(|patch| allowed && !patch.is_empty());
    let response = Response {
        uid: &review.uid,
        allowed,
        status: (!allowed).then(|| refusal(review, verdict)),
        warnings: warnings(&verdict.findings),
        patch: patch
            .map(|patch| BASE64_STANDARD.encode(serde_json::to_vec(patch).unwrap_or_default())),
        patch_type: patch.map(|_| "JSONPatch"),
    };
    // Plain structs and strings always serialise.
    serde_json::to_vec(&Envelope { api_version: API_VERSION, kind: "AdmissionReview", response })
        .unwrap_or_default()
}

/// kubectl prints the causes and hides the message; most other clients do the opposite.
fn refusal(review: &Review<'_>, verdict: &Verdict) -> Value {
    let shown = verdict.denials().take(MAX_CAUSES);
    let mut causes: Vec<_> = shown
        .map(|finding| {
            (finding.field.as_str(), format!("{} [{}]", finding.message(), finding.rule.id()))
        })
        .collect();
    if let more @ 1.. =
        verdict.denials().skip(MAX_CAUSES).map(|finding| finding.count).sum::<usize>()
    {
        causes.push(("spec", format!("and {more} more")));
    }
    let (kind, name) =
        (plain(&review.kind.kind).to_string(), escaped(verdict.name_or(review), 253).to_string());
    let lines: String =
        causes.iter().map(|(field, message)| format!("\n* {field}: {message}")).collect();
    let cause =
        |(field, text)| json!({"reason": "FieldValueInvalid", "field": field, "message": text});
    let causes: Vec<_> = causes.into_iter().map(cause).collect();
    json!({
        "status": "Failure",
        "code": 422,
        "reason": "Invalid",
        "message": format!("The {kind} \"{name}\" is invalid:{lines}"),
        "details": {"name": name, "group": review.kind.group, "kind": kind, "causes": causes},
    })
}

fn warnings(findings: &[Finding]) -> Vec<String> {
    let mut pending = findings.iter().filter(|finding| !finding.is_denial()).peekable();
    let (mut warnings, mut total) = (Vec::new(), 0);
    while let Some(warning) = pending.peek().copied().map(warning) {
        total += warning.chars().count();
        if total > MAX_TOTAL_WARNING_CHARS {
            let more: usize = pending.map(|finding| finding.count).sum();
            warnings.push(format!("and {more} more warnings"));
            break;
        }
        warnings.push(warning);
        pending.next();
    }
    warnings
}

/// Shortens the problem first, since the fix and the rule id are what the reader acts on.
fn warning(finding: &Finding) -> String {
    const ELLIPSIS: usize = "...".len();
    let (field, id) = (escaped(&finding.field, 100).to_string(), finding.rule.id());
    let room = MAX_WARNING_CHARS - field.chars().count().min(120) - id.len() - ": ;  []".len();
    let shortened = |text: &str, limit: usize| {
        escaped(
            text,
            if text.chars().count() > limit { limit.saturating_sub(ELLIPSIS) } else { limit },
        )
        .to_string()
    };
    let fix = shortened(&finding.fix, room.saturating_sub(finding.problem.chars().count().min(40)));
    let problem = shortened(&finding.problem, room.saturating_sub(fix.chars().count()));
    format!("{field}: {problem}; {fix} [{id}]")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admission::{Findings, Rule};

    fn findings(count: usize, length: usize) -> Vec<Finding> {
        let (mut found, text) = (Findings::default(), "é".repeat(length));
        for _ in 0..count {
            found.add(Rule::IngressPassthrough, &text, &text, &text);
        }
        found.to_vec()
    }

    #[test]
    fn a_long_warning_keeps_its_rule_id() {
        for length in [1, 60, 76, 77, 78, 100, 101, 500] {
            let warning = warning(&findings(1, length)[0]);
            assert!(
                warning.chars().count() < 256 && warning.ends_with(" [ingress-passthrough]"),
                "{warning}"
            );
        }
    }

    #[test]
    fn warnings_that_the_api_server_would_drop_are_counted() {
        let warnings = warnings(&findings(1000, 50));
        assert!(warnings.concat().chars().count() <= 4096);
        assert!(
            warnings.last().unwrap().starts_with(&format!("and {} more", 1001 - warnings.len()))
        );
    }
}
