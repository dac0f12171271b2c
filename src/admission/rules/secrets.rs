//! References to Secrets, and the volumes that k3k makes of them.

use std::collections::HashSet;

use super::Subject;
use crate::admission::{Change, Findings, Rule};
use crate::k3k::{Cluster, Mode, syntax};
use crate::text::quoted;

const CA_SOURCES: [&str; 6] = [
    "serverCA",
    "clientCA",
    "requestHeaderCA",
    "etcdServerCA",
    "etcdPeerCA",
    "serviceAccountToken",
];
const CA_VOLUMES: [&str; 6] = [
    "server-ca-vol",
    "client-ca-vol",
    "request-header-ca-vol",
    "etcd-server-ca-vol",
    "etcd-peer-ca-vol",
    "service-vol",
];
const SERVER_VOLUMES: [&str; 8] = [
    "config",
    "init-config",
    "run",
    "var-run",
    "var-lib-cni",
    "var-log",
    "var-lib-kubelet",
    "varlibrancherk3s",
];
const AGENT_VOLUMES: [&str; 7] =
    ["config", "run", "varrun", "varlibcni", "varlog", "varlibkubelet", "varlibrancherk3s"];

pub fn references(subject: &Subject<'_>, found: &mut Findings) {
    let spec = subject.spec;
    let mut empty = |field: String| {
        _ = found.add(Rule::SecretRef, field, "no Secret is named", "name one, or remove the entry")
    };
    if spec.token_secret_ref.as_ref().is_some_and(|secret| secret.name.is_empty()) {
        empty("spec.tokenSecretRef.name".into());
    }
    for (index, _) in
        spec.addons.iter().enumerate().filter(|(_, addon)| addon.secret_ref.is_empty())
    {
        empty(format!("spec.addons[{index}].secretRef"));
    }
    if let Some(cas) = spec.custom_cas.as_ref().filter(|cas| cas.enabled) {
        for source in CA_SOURCES {
            if cas.sources.get(source).is_none_or(|given| given.secret_name.is_empty()) {
                let field = format!("spec.customCAs.sources.{source}.secretName");
                found.add(
                    Rule::SecretRef,
                    field,
                    "no Secret is named, and k3k needs all six",
                    "name one, or set enabled: false",
                );
            }
        }
    }
}

pub fn volumes(subject: &Subject<'_>, found: &mut Findings) {
    let spec = subject.spec;
    if spec.addons.is_empty() && spec.secret_mounts.is_empty() {
        return;
    }
    let mut on_servers: HashSet<String> = SERVER_VOLUMES.map(String::from).into();
    let mut on_agents: HashSet<String> = AGENT_VOLUMES.map(String::from).into();
    if spec.custom_cas.as_ref().is_some_and(|cas| cas.enabled) {
        on_servers.extend(CA_VOLUMES.map(String::from));
    }

    for (index, addon) in
        spec.addons.iter().enumerate().filter(|(_, addon)| !addon.secret_ref.is_empty())
    {
        let volume = format!("addon-{}", addon.secret_ref);
        if let Some(problem) = claim(&volume, [Some(&mut on_servers), None]) {
            let fix = "list each Secret once, under a name of at most 57 characters with no dots";
            found.add(Rule::SecretRef, format!("spec.addons[{index}].secretRef"), problem, fix);
        }
    }
    for (index, mount) in spec.secret_mounts.iter().enumerate() {
        if mount.secret_name.is_empty() || mount.mount_path.is_empty() {
            continue;
        }
        let (key, volume) = if mount.name.is_empty() {
            ("secretName", &mount.secret_name)
        } else {
            ("name", &mount.name)
        };
        let pods = [
            (mount.role != "agent").then_some(&mut on_servers),
            (mount.role != "server" && subject.mode == Some(Mode::Virtual))
                .then_some(&mut on_agents),
        ];
        if let Some(problem) = claim(volume, pods) {
            let fix = "give the mount a name of its own, of lower-case letters, digits and hyphens";
            found.add(Rule::SecretRef, format!("spec.secretMounts[{index}].{key}"), problem, fix);
        }
    }
}

/// Adds a volume to each of the pods, or says why it cannot be.
fn claim(volume: &str, pods: [Option<&mut HashSet<String>>; 2]) -> Option<String> {
    let mut reason = None;
    for taken in pods.into_iter().flatten() {
        if !syntax::is_dns_label(volume) {
            reason = Some("is not a valid volume name");
        } else if !taken.insert(volume.to_owned()) {
            reason = Some("the pod has already");
        }
    }
    reason.map(|reason| format!("k3k would name the volume {}, which {reason}", quoted(volume)))
}

/// A Secret in another namespace that k3k would read on the requester's behalf.
#[derive(Debug, PartialEq)]
pub struct SecretUse<'a> {
    pub field: String,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl SecretUse<'_> {
    /// Records that the requester may not read it. `reason` continues "… in another namespace, and".
    pub fn forbid(&self, reason: &str, found: &mut Findings) {
        let secret = format!("{}/{}", self.namespace, self.name);
        let problem = format!(
            "k3k would copy the Secret {} from another namespace, and {reason}",
            quoted(&secret)
        );
        found.add(
            Rule::SecretForbidden,
            &self.field,
            problem,
            "use a Secret in the Cluster's own namespace",
        );
    }
}

/// The Secrets that this change is the first to reach for. The requester must be allowed to read each.
pub fn new_foreign_secrets(change: Change<'_>) -> Vec<SecretUse<'_>> {
    let mut seen: HashSet<_> =
        change.old.into_iter().flat_map(foreign_secrets).map(|secret| secret.identity()).collect();
    foreign_secrets(change.new).filter(|secret| seen.insert(secret.identity())).collect()
}

impl<'a> SecretUse<'a> {
    /// As a token, only one key of a Secret is disclosed; as an add-on, all of them are.
    fn identity(&self) -> (bool, &'a str, &'a str) {
        (self.field.starts_with("spec.addons"), self.namespace, self.name)
    }
}

fn foreign_secrets(cluster: &Cluster) -> impl Iterator<Item = SecretUse<'_>> {
    let token =
        cluster.spec.token_secret_ref.iter().map(|secret| (None, &secret.namespace, &secret.name));
    let addons = cluster.spec.addons.iter().enumerate();
    token
        .chain(
            addons.map(|(index, addon)| (Some(index), &addon.secret_namespace, &addon.secret_ref)),
        )
        .filter(|(_, namespace, name)| {
            !name.is_empty() && !namespace.is_empty() && *namespace != cluster.namespace()
        })
        .map(|(addon, namespace, name)| {
            let field =
                addon.map_or("spec.tokenSecretRef".into(), |index| format!("spec.addons[{index}]"));
            SecretUse { field, namespace, name }
        })
}
