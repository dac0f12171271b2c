//! The names in the serving certificate.

use std::collections::BTreeSet;

use super::{Subject, Update};
use crate::admission::{Findings, Rule, repairs};
use crate::k3k::{San, SanError};
use crate::k3s::K3sVersion;
use crate::text::quoted;

pub fn syntax(subject: &Subject<'_>, found: &mut Findings) {
    let keeps_wildcards = || subject.cluster.version().is_some_and(keeps_wildcards);
    for (index, entry) in subject.spec.tls_sans.iter().enumerate() {
        let field = format_args!("spec.tlsSANs[{index}]");
        for text in entry.split(',') {
            match San::parse(text) {
                Err(error) => {
                    let problem = format!("{} {error}", quoted(&without_password(text)));
                    found.add(Rule::SanInvalid, field, problem, fix(text, error)).about(text);
                }
                Ok(San::Wildcard(_)) if !keeps_wildcards() => {
                    let problem = format!(
                        "{} is a wildcard, which K3s drops before v1.34.10 and v1.36.3",
                        quoted(text)
                    );
                    found.add(
                        Rule::SanWildcard,
                        field,
                        problem,
                        "list the names in full, or set a version that keeps it",
                    );
                }
                Ok(_) => {}
            }
        }
    }
}

fn keeps_wildcards(version: K3sVersion) -> bool {
    (version.series(), version.patch) >= ((1, 36), 3)
        || (version.series() == (1, 34) && version.patch >= 10)
}

/// A pasted URL may carry credentials.
fn without_password(text: &str) -> String {
    text.rsplit_once('@').map_or_else(|| text.to_owned(), |(_, host)| format!("...@{host}"))
}

fn fix(text: &str, error: SanError) -> String {
    let guess = match error {
        SanError::Empty => return "remove it".into(),
        SanError::Placeholder => return "put in the real name or IP".into(),
        SanError::Cidr => return "list each address on its own".into(),
        SanError::Url | SanError::Port => Some(host_of(text).to_owned()),
        // Punycode takes quadratic time, and no valid name comes of a longer input.
        SanError::NonAscii if text.len() <= 1024 => idna::domain_to_ascii(text).ok(),
        _ => Some(text.to_owned()),
    };
    match guess.as_deref().and_then(repairs::bare_san) {
        Some(san) => format!("write {}", quoted(san)),
        None => "write one name or IP, such as api.example.com or 203.0.113.10".into(),
    }
}

fn host_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let rest = rest.rsplit('@').next().unwrap_or(rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let host = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    host.map_or(authority, |(host, _)| host)
}

pub fn restart(update: &Update<'_>, found: &mut Findings) {
    let [old, new] =
        [&update.old, &update.new].map(|subject| BTreeSet::from_iter(&subject.spec.tls_sans));
    if old != new {
        let problem = "running servers keep their old certificate";
        found.add(Rule::SanRestart, "spec.tlsSANs", problem, update.new.cluster.how_to_restart());
    }
}
