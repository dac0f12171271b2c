//! Values that would not work as typed, and have only one possible meaning.
//!
//! A value that equals the old object's is never repaired: k3k's CRD would refuse that change to
//! an immutable field, and with it every later update.

use std::collections::HashSet;

use super::mutation::Draft;
use super::{Findings, Rule};
use crate::k3k::spec::Spec;
use crate::k3k::{Cluster, Exposure, Mode, San};
use crate::k3s::K3sVersion;
use crate::text::quoted;

pub fn apply(draft: &mut Draft, old: Option<&Cluster>, found: &mut Findings) {
    let old = old.map(|old| &old.spec);
    let mut repair = |path: &[&str],
                      read: fn(&Spec) -> &String,
                      repaired: &dyn Fn(&str) -> Option<String>| {
        let typed = read(&draft.cluster.spec);
        if !typed.is_empty()
            && old.is_none_or(|old| read(old) != typed)
            && let Some(right) = repaired(typed).filter(|right| right != typed)
        {
            report(found, format!("spec.{}", path.join(".")), typed, &quoted(&right).to_string());
            draft.set(path, right);
        }
    };
    repair(&["mode"], |spec| &spec.mode, &|typed| word(typed, Mode::ALL.map(Mode::as_str)));
    repair(&["version"], |spec| &spec.version, &version);
    repair(&["clusterCIDR"], |spec| &spec.cluster_cidr, &list);
    repair(&["serviceCIDR"], |spec| &spec.service_cidr, &list);
    repair(&["clusterDNS"], |spec| &spec.cluster_dns, &list);
    repair(&["persistence", "type"], |spec| &spec.persistence.kind, &|typed| {
        // Any other repair on an update would change the volume.
        word(typed, ["dynamic", "ephemeral"])
            .filter(|right| old.is_none_or(|old| old.persistence.kind == *right))
    });
    sans(draft, old, found);
    draft.reread();
}

fn report(found: &mut Findings, field: String, typed: &str, right: &str) {
    let problem = format!("{} would not work as typed, and is stored as {right}", quoted(typed));
    found.add(Rule::Spelling, field, problem, "write that in your file");
}

fn word<const N: usize>(typed: &str, words: [&str; N]) -> Option<String> {
    words.into_iter().find(|word| word.eq_ignore_ascii_case(typed.trim())).map(String::from)
}

fn list(typed: &str) -> Option<String> {
    typed
        .contains(char::is_whitespace)
        .then(|| typed.split(',').map(str::trim).collect::<Vec<_>>().join(","))
}

/// The image tag that `typed` stands for.
pub fn version(typed: &str) -> Option<String> {
    let mut tag = typed.replace(char::is_whitespace, "").replace('+', "-");
    if tag.starts_with(|c: char| c.is_ascii_digit()) {
        tag.insert(0, 'v');
    }
    (tag == "latest" || K3sVersion::from_image_tag(&tag).is_some()).then_some(tag)
}

/// The valid SAN inside spaces, brackets or a final dot.
pub fn bare_san(typed: &str) -> Option<&str> {
    let text = typed.trim();
    let text = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let text = text.strip_suffix('.').unwrap_or(text);
    San::parse(text).is_ok().then_some(text)
}

/// The entries that one entry of `tlsSANs` stands for, if that is not simply itself.
pub fn san_entry(typed: &str, is_ingress: bool) -> Option<Vec<String>> {
    let lower_case =
        |san: &str| is_ingress && !san.contains(':') && san.contains(char::is_uppercase);
    if San::parse(typed).is_ok() && !lower_case(typed) {
        return None;
    }
    let parts = typed.split(',').filter(|part| !part.trim().is_empty()).map(bare_san);
    let sans = parts.map(|san| {
        san.map(|san| if lower_case(san) { san.to_lowercase() } else { san.to_owned() })
    });
    sans.collect::<Option<Vec<_>>>().filter(|sans| !sans.is_empty())
}

fn sans(draft: &mut Draft, old: Option<&Spec>, found: &mut Findings) {
    let is_ingress = matches!(draft.cluster.exposure(), Exposure::Ingress(_));
    let stored: HashSet<&String> = old.iter().flat_map(|old| &old.tls_sans).collect();
    let typed = &draft.cluster.spec.tls_sans;
    let mut sans = Vec::with_capacity(typed.len());
    for (index, entry) in typed.iter().enumerate() {
        match san_entry(entry, is_ingress).filter(|_| !stored.contains(entry)) {
            None => sans.push(entry.clone()),
            Some(right) => {
                let shown = match right.as_slice() {
                    [only] => quoted(only).to_string(),
                    several => format!("a list of {} entries", several.len()),
                };
                report(found, format!("spec.tlsSANs[{index}]"), entry, &shown);
                sans.extend(right);
            }
        }
    }
    if sans != *typed {
        draft.set(&["tlsSANs"], sans);
    }
}
