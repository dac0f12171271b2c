//! The servers' volume.

use super::Subject;
use crate::admission::facts::DefaultClass;
use crate::admission::{Findings, Rule};
use crate::k3k::Quantity;
use crate::text::{edits_within, quoted};

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    const FIELD: &str = "spec.persistence.type";
    let persistence = &subject.spec.persistence;
    if persistence.is_dynamic() {
        size(&persistence.storage_request_size, found);
        class(subject, found);
    } else if persistence.kind != "ephemeral" {
        let problem = format!(
            "k3k takes {} as \"ephemeral\", and would keep no data",
            quoted(&persistence.kind)
        );
        match edits_within(&persistence.kind, "dynamic", 2) {
            Some(_) => found.add(Rule::PersistenceTypo, FIELD, problem, "write \"dynamic\""),
            None => found.add(
                Rule::PersistenceType,
                FIELD,
                problem,
                "write \"dynamic\" or \"ephemeral\"",
            ),
        };
    }
}

fn size(size: &Quantity, found: &mut Findings) {
    let Some(nanos) = size.nanos().filter(|nanos| *nanos < Quantity::ONE_MEBIBYTE) else { return };
    let fix = match size.as_str().strip_suffix('m').filter(|_| nanos > 0) {
        Some(number) => {
            format!("m means thousandths of a byte, so write {}", quoted(&format!("{number}Mi")))
        }
        None => "write a size with its unit, such as 2Gi".into(),
    };
    let problem = format!("{} is less than 1Mi", quoted(size.as_str()));
    found.add(Rule::StorageSize, "spec.persistence.storageRequestSize", problem, fix).about(nanos);
}

fn class(subject: &Subject<'_>, found: &mut Findings) {
    let Some(classes) = &subject.host.storage_classes else { return };
    let default = classes.holders(DefaultClass).next();
    let problem = match subject.spec.persistence.storage_class_name.as_deref() {
        None if default.is_none() => "the host has no default StorageClass".into(),
        Some(name) if !name.is_empty() && classes.get(name).is_none() => {
            format!("the StorageClass {} does not exist", quoted(name))
        }
        _ => return,
    };
    let fix = match default {
        Some(default) => format!("name another, or leave it out to use {}", quoted(default)),
        None => "name one from kubectl get storageclass".into(),
    };
    let problem = format!("{problem}, so the servers would stay Pending");
    found.add(Rule::StorageClass, "spec.persistence.storageClassName", problem, fix);
}
