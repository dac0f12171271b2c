//! Whether the host would admit the pods that k3k creates.

use super::Subject;
use crate::admission::facts::NamespaceFact;
use crate::admission::{Findings, Rule};
use crate::k3k::spec::{ResourceList, SecurityContext, Spec};
use crate::k3k::{Mode, syntax};
use crate::text::{plain, quoted};

pub fn resources(subject: &Subject<'_>, found: &mut Findings) {
    let spec = subject.spec;
    let roles = [
        ("server", &spec.server_limit, &spec.server_resources),
        ("worker", &spec.worker_limit, &spec.worker_resources),
    ];
    for (role, limit, resources) in roles {
        negative(format_args!("spec.{role}Limit"), limit, found);
        let Some(resources) = resources else { continue };
        negative(format_args!("spec.{role}Resources.requests"), &resources.requests, found);
        negative(format_args!("spec.{role}Resources.limits"), &resources.limits, found);
        for (name, request) in &resources.requests {
            if let Some(limit) = resources.limits.get(name)
                && let (Some(wanted), Some(allowed @ 0..)) = (request.nanos(), limit.nanos())
                && wanted > allowed
            {
                let field = format!("spec.{role}Resources.requests[{}]", plain(name));
                let problem = format!(
                    "{} is above the limit of {}",
                    quoted(request.as_str()),
                    quoted(limit.as_str())
                );
                found
                    .add(
                        Rule::ResourcesInvalid,
                        field,
                        problem,
                        "lower the request or raise the limit",
                    )
                    .about((wanted, allowed));
            }
        }
    }
}

fn negative(field: std::fmt::Arguments<'_>, list: &ResourceList, found: &mut Findings) {
    for (name, quantity) in list {
        if let Some(nanos @ ..0) = quantity.nanos() {
            let problem = format!("{} is negative", quoted(quantity.as_str()));
            found
                .add(
                    Rule::ResourcesInvalid,
                    format!("{field}[{}]", plain(name)),
                    problem,
                    "write 0 or more",
                )
                .about(nanos);
        }
    }
}

pub fn node_selector(subject: &Subject<'_>, found: &mut Findings) {
    for (key, value) in &subject.spec.node_selector {
        let problem = if !syntax::is_label_key(key) {
            format!("{} is not a valid label key", quoted(key))
        } else if !syntax::is_label_value(value) {
            format!("{} is not a valid label value", quoted(value))
        } else {
            continue;
        };
        let fix =
            "use up to 63 letters, digits and inner - _ . (a key may start with a DNS name and /)";
        found.add(Rule::LabelInvalid, format!("spec.nodeSelector[{}]", plain(key)), problem, fix);
    }
}

pub fn security(subject: &Subject<'_>, found: &mut Findings) {
    // What the pods get is then the policy's to say.
    if subject.is_overridden("securityContext") {
        return;
    }
    let spec = subject.spec;
    let is_virtual = subject.mode == Some(Mode::Virtual);
    let is_privileged = spec
        .security_context
        .as_ref()
        .map_or(is_virtual, |context| context.privileged == Some(true));
    let is_sandboxed =
        !spec.runtime_class_name.is_empty() || subject.is_overridden("runtimeClassName");
    if is_virtual && !is_privileged && !is_sandboxed {
        let problem = "this replaces k3k's own securityContext, and a virtual node's kubelet needs its privileged: true";
        found.add(
            Rule::PodSecurity,
            "spec.securityContext",
            problem,
            "add privileged: true, or a sandboxing runtimeClassName",
        );
    }

    for fact in subject.host.namespace(subject.cluster.namespace()) {
        let NamespaceFact::PodSecurity(level) = fact else { continue };
        let (field, reason) = match level.as_str() {
            "baseline" | "restricted" if is_privileged && spec.security_context.is_none() => {
                ("spec.mode", "the privileged pods of virtual mode")
            }
            "baseline" | "restricted" if is_privileged => {
                ("spec.securityContext.privileged", "privileged pods")
            }
            "baseline" | "restricted"
                if spec.mirror_host_nodes && subject.mode == Some(Mode::Shared) =>
            {
                ("spec.mirrorHostNodes", "agents on the host's network")
            }
            "restricted" if !is_restricted(spec) => {
                ("spec.securityContext", "pods without a hardened securityContext")
            }
            _ => continue,
        };
        let problem = format!("the namespace's Pod Security level \"{level}\" refuses {reason}");
        found.add(
            Rule::PodSecurity,
            field,
            problem,
            "change this field, or use a namespace that allows them",
        );
    }
}

fn is_restricted(spec: &Spec) -> bool {
    let Some(container) = &spec.security_context else { return false };
    let contexts = || [Some(container), spec.pod_security_context.as_ref()].into_iter().flatten();
    let seccomp = contexts().find_map(|context: &SecurityContext| context.seccomp_profile.as_ref());
    container.allow_privilege_escalation == Some(false)
        && container.capabilities.drop.iter().any(|capability| capability == "ALL")
        && container.capabilities.add.iter().all(|capability| capability == "NET_BIND_SERVICE")
        && contexts().find_map(|context| context.run_as_non_root) == Some(true)
        && seccomp.is_some_and(|profile| profile.kind != "Unconfined")
}
