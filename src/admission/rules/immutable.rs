//! What a running cluster cannot change. Effective values are compared, so a default may be spelled out.

use std::fmt::Display;
use std::net::IpAddr;

use super::{Subject, Update};
use crate::admission::{Findings, Rule};
use crate::text::quoted;

pub fn check(update: &Update<'_>, found: &mut Findings) {
    let Update { old, new } = update;
    // A value that is unknown or does not parse was never in effect, and may be put right.
    if let (Some(before), Some(after)) = (old.mode, new.mode)
        && before != after
    {
        // The default ranges change with the mode; one finding says it all.
        return changed(found, "mode", before, after);
    }
    for (field, before, after) in [
        ("clusterCIDR", old.pod_ranges, new.pod_ranges),
        ("serviceCIDR", old.service_ranges, new.service_ranges),
    ] {
        if let (Some(before), Some(after)) = (before, after)
            && before != after
        {
            changed(found, field, before, after);
        }
    }
    if old.spec.cluster_dns != new.spec.cluster_dns
        && let (Some(before), Some(after)) = (dns(old), dns(new))
        && before != after
    {
        changed(found, "clusterDNS", before, after);
    }

    let (before, after) = (&old.spec.persistence, &new.spec.persistence);
    if before.is_dynamic() != after.is_dynamic() {
        changed(found, "persistence.type", quoted(&before.kind), quoted(&after.kind));
    } else if after.is_dynamic() {
        if before.storage_class_name != after.storage_class_name {
            let [before, after] = [before, after].map(|volume| match &volume.storage_class_name {
                Some(class) => quoted(class).to_string(),
                None => "the default class".into(),
            });
            changed(found, "persistence.storageClassName", before, after);
        }
        let (before, after) = (&before.storage_request_size, &after.storage_request_size);
        if before != after {
            changed(
                found,
                "persistence.storageRequestSize",
                quoted(before.as_str()),
                quoted(after.as_str()),
            );
        }
    }
}

fn changed(found: &mut Findings, field: &str, before: impl Display, after: impl Display) {
    let problem = format!(
        "this would change from {before} to {after}, which a running cluster cannot follow"
    );
    found.add(
        Rule::FieldImmutable,
        format!("spec.{field}"),
        problem,
        format!("keep {before}, or create a new Cluster"),
    );
}

/// The address of the cluster DNS in the primary family.
fn dns(subject: &Subject<'_>) -> Option<IpAddr> {
    match subject.spec.cluster_dns.as_str() {
        "" => subject.service_ranges?.default_dns(),
        given => given.split(',').next()?.parse().ok(),
    }
}
