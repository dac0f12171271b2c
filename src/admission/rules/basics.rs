//! The name, the mode, the counts, and fields that k3k would ignore.

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::{Mode, names, syntax};
use crate::text::{nearest, quoted};

/// A StatefulSet's name may have 52 characters, and k3k adds 11.
const LONGEST_NAME: usize = 41;

pub fn name(subject: &Subject<'_>, found: &mut Findings) {
    let metadata = &subject.cluster.metadata;
    let generated;
    let (field, name) = match (subject.cluster.name(), &metadata.generate_name) {
        ("", Some(prefix)) => {
            generated = format!("{prefix}xxxxx");
            ("metadata.generateName", generated.as_str())
        }
        (name, _) => ("metadata.name", name),
    };
    let (reason, fix) = if name.is_empty() {
        ("is empty".into(), "give the Cluster a name".into())
    } else if name == "system" {
        ("is reserved by k3k".into(), "choose another name".into())
    } else if name.len() > LONGEST_NAME {
        let reason = format!(
            "has {} characters, too many for the servers' StatefulSet to create pods",
            name.len()
        );
        (reason, format!("use at most {LONGEST_NAME}"))
    } else if name.contains('.') {
        let reason = "has a dot, which the names of k3k's Services cannot have";
        (reason.into(), format!("write {}", quoted(&name.replace('.', "-"))))
    } else if !syntax::is_dns_label(name) {
        (
            "is not a valid object name".into(),
            "use lower-case letters, digits and inner hyphens".into(),
        )
    } else {
        return;
    };
    found.add(Rule::NameInvalid, field, format!("{} {reason}", quoted(name)), fix);
}

/// Only the suffixes `server-config` and `init-server-config` can make two names meet.
pub fn name_collision(subject: &Subject<'_>, found: &mut Findings) {
    let Some(clusters) = &subject.host.clusters else { return };
    let name = subject.cluster.name();
    let longer = [name, "-init"].concat();
    let twins = [
        Some((longer.as_str(), name)),
        name.strip_suffix("-init").map(|shorter| (shorter, shorter)),
    ];
    for (other, shorter) in twins.into_iter().flatten() {
        if clusters.get(&subject.key(other)).is_some() {
            let secret = names::derived(shorter, names::INIT_SERVER_CONFIG);
            let problem = format!(
                "{} would share the Secret {secret} with the Cluster {}",
                quoted(name),
                quoted(other)
            );
            found.add(Rule::NameCollision, "metadata.name", problem, "choose another name");
        }
    }
}

pub fn mode(subject: &Subject<'_>, found: &mut Findings) {
    if subject.mode.is_none() {
        let typed = &subject.spec.mode;
        let fix = match nearest(typed, Mode::ALL.map(Mode::as_str)) {
            Some(mode) => format!("write \"{mode}\""),
            None => "write shared, virtual or hcp".into(),
        };
        found.add(
            Rule::ModeInvalid,
            "spec.mode",
            format!("{} is not a mode of k3k", quoted(typed)),
            fix,
        );
    }
}

pub fn counts(subject: &Subject<'_>, found: &mut Findings) {
    let (servers, agents) = (subject.spec.servers, subject.spec.agents);
    if agents < 0 {
        found.add(
            Rule::CountInvalid,
            "spec.agents",
            format!("{agents} is negative"),
            "write 0 or more",
        );
    }
    if servers < 1 {
        let problem = format!("{servers} servers cannot run a cluster");
        found.add(Rule::CountInvalid, "spec.servers", problem, "write 1 or more");
    } else if servers > 10 && !subject.has_external_datastore() {
        let problem =
            format!("with {servers} servers, k3k would let server 10 found a second cluster");
        found.add(Rule::ServersQuorum, "spec.servers", problem, "use 3 or 5");
    } else if servers % 2 == 0 && !subject.has_external_datastore() {
        let fewer = servers - 1;
        let problem = format!("{servers} etcd members survive no more failures than {fewer}");
        found.add(
            Rule::ServersQuorum,
            "spec.servers",
            problem,
            format!("use an odd number such as {}", fewer.max(3)),
        );
    }
}

pub fn ignored_fields(subject: &Subject<'_>, found: &mut Findings) {
    let spec = subject.spec;
    let needs_mode = [
        ("agents", spec.agents > 0, Mode::Virtual),
        ("agentArgs", !spec.agent_args.is_empty(), Mode::Virtual),
        ("mirrorHostNodes", spec.mirror_host_nodes, Mode::Shared),
    ];
    for (field, is_set, needed) in needs_mode {
        if let Some(mode) = subject.mode.filter(|mode| is_set && *mode != needed) {
            let problem = format!("k3k ignores {field} in {mode} mode");
            found.add(
                Rule::FieldIgnored,
                format!("spec.{field}"),
                problem,
                format!("remove it, or use {needed} mode"),
            );
        }
    }
    let replaced = [
        ("server", !spec.server_limit.is_empty() && spec.server_resources.is_some()),
        ("worker", !spec.worker_limit.is_empty() && spec.worker_resources.is_some()),
    ];
    for (role, _) in replaced.into_iter().filter(|(_, is_replaced)| *is_replaced) {
        let problem = format!("k3k ignores {role}Limit when {role}Resources is set");
        found.add(
            Rule::FieldIgnored,
            format!("spec.{role}Limit"),
            problem,
            format!("move it to {role}Resources.limits"),
        );
    }
    for (index, mount) in spec.secret_mounts.iter().enumerate() {
        let required = [("secretName", &mount.secret_name), ("mountPath", &mount.mount_path)];
        if let Some((missing, _)) = required.into_iter().find(|(_, value)| value.is_empty()) {
            let problem = format!("k3k skips a mount with no {missing}");
            found.add(
                Rule::FieldIgnored,
                format!("spec.secretMounts[{index}]"),
                problem,
                format!("add {missing}"),
            );
        }
    }
}
