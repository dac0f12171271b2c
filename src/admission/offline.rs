//! The whole of admission without an API server: mutation, the schema, then validation.

use std::collections::HashSet;

use serde_json::Value;

use super::facts::HostFacts;
use super::rules::credentials::secret_fields;
use super::{Change, Finding, Findings, Rule, mutate, repairs, schema, validate};
use crate::k3k::{API_VERSION, Cluster, GROUP, KIND};
use crate::settings::Settings;
use crate::text::{edits_within, quoted};

pub struct Verdict {
    /// As it would be stored.
    pub cluster: Cluster,
    /// Their fields point into the manifest as it was written.
    pub findings: Vec<Finding>,
    /// The fields whose text must not be shown.
    pub secret_fields: Vec<String>,
}

/// Whether a manifest is meant as a k3k Cluster, even if it has the version or the spelling wrong.
pub fn is_cluster(api_version: &str, kind: &str) -> bool {
    let group = api_version.split('/').next().unwrap_or_default();
    group.trim().eq_ignore_ascii_case(GROUP) && edits_within(kind, KIND, 2).is_some()
}

pub fn admit(
    mut object: Value,
    old: Option<&Cluster>,
    host: &HostFacts,
    settings: &Settings,
) -> Verdict {
    let mut found = Findings::default();
    for (field, right) in [("apiVersion", API_VERSION), ("kind", KIND)] {
        if let Some(typed) =
            object.get(field).and_then(Value::as_str).filter(|typed| *typed != right)
        {
            found.add(
                Rule::ApiVersion,
                field,
                format!("k3k does not serve {}", quoted(typed)),
                format!("write {right}"),
            );
        }
    }
    let secret_fields = secret_fields(&object);
    schema::prune(&mut object, &mut found);
    let misfits = found.iter().filter(|finding| finding.rule == Rule::TypeInvalid);
    let misfits: HashSet<String> =
        misfits.map(|finding| section(&finding.field).to_owned()).collect();

    let (mut typed, _) = Cluster::salvage(&object);
    // kubectl's default, and what the API server does with the status that a client sends.
    let namespace = old.map(Cluster::namespace).filter(|namespace| !namespace.is_empty());
    typed.metadata.namespace.get_or_insert_with(|| namespace.unwrap_or("default").into());
    typed.status = old.map(|old| old.status.clone()).unwrap_or_default();
    let typed_sans = typed.spec.tls_sans.clone();

    let mut findings = found.enforced(settings);
    let cluster = match mutate(&object.to_string(), typed.clone(), old, host, settings) {
        Ok(mutation) => {
            findings.extend(mutation.findings);
            mutation.cluster
        }
        Err(_) => typed,
    };
    let origins = san_origins(&typed_sans, &cluster.spec.tls_sans);
    for mut finding in validate(Change { new: &cluster, old }, host, settings) {
        let index = finding
            .field
            .strip_prefix("spec.tlsSANs[")
            .and_then(|rest| rest.strip_suffix(']')?.parse::<usize>().ok());
        if let Some(origin) = index.and_then(|index| origins.get(index)) {
            finding.field = format!("spec.tlsSANs[{origin}]");
        }
        // A value that was dropped for its type is not missing.
        if !misfits.contains(section(&finding.field)) {
            findings.push(finding);
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    Verdict { cluster, findings, secret_fields }
}

/// `spec.tlsSANs` for `spec.tlsSANs[2]`.
fn section(field: &str) -> &str {
    let end = field.match_indices(['.', '[']).nth(1).map(|(end, _)| end);
    end.and_then(|end| field.get(..end)).unwrap_or(field)
}

/// For each stored SAN, the index of the entry that it came from: a repair splits lists.
fn san_origins(typed: &[String], stored: &[String]) -> Vec<usize> {
    let mut origins = Vec::new();
    for (index, entry) in typed.iter().enumerate() {
        let is_kept = stored.get(origins.len()) == Some(entry);
        let count =
            repairs::san_entry(entry, false).filter(|_| !is_kept).map_or(1, |sans| sans.len());
        origins.extend(std::iter::repeat_n(index, count));
    }
    origins
}
