//! The VirtualClusterPolicy of the Cluster's namespace.

use super::Subject;
use crate::admission::facts::{NamespaceFact, PolicyFact};
use crate::admission::{Findings, Rule};
use crate::k3k::Mode;
use crate::text::{plain, quoted};

impl Subject<'_> {
    fn policy_name(&self) -> Option<&str> {
        self.host.namespace(self.cluster.namespace()).iter().find_map(|fact| match fact {
            NamespaceFact::Policy(name) => Some(name.as_str()),
            NamespaceFact::PodSecurity(_) => None,
        })
    }

    /// Whether the namespace's policy replaces this field of `spec`.
    pub(super) fn is_overridden(&self, field: &'static str) -> bool {
        let policy = self.policy_name().and_then(|name| self.host.policies.as_ref()?.get(name));
        policy.is_some_and(|facts| facts.contains(&PolicyFact::Overrides(field)))
    }
}

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    let (Some(name), Some(policies)) = (subject.policy_name(), &subject.host.policies) else {
        return;
    };
    let Some(policy) = policies.get(name) else {
        let problem =
            format!("the namespace's policy {} does not exist, and k3k waits for it", quoted(name));
        let fix = "create it, or remove the namespace's policy.k3k.io/policy-name label";
        found.add(Rule::PolicyMissing, "metadata.namespace", problem, fix);
        return;
    };
    for fact in policy {
        match fact {
            PolicyFact::AllowedMode(allowed) => {
                if let Some(mode) = subject.mode.filter(|mode| mode.as_str() != allowed) {
                    let problem = format!(
                        "\"{mode}\" is not allowed by the namespace's policy {}",
                        quoted(name)
                    );
                    let fix = format!("write \"{}\", or use another namespace", plain(allowed));
                    found.add(Rule::ModeNotAllowed, "spec.mode", problem, fix);
                }
            }
            PolicyFact::Overrides(field) => {
                if let Some(scope) = overridden_for(subject, field) {
                    let problem = format!(
                        "the namespace's policy {} replaces {field} for {scope}",
                        quoted(name)
                    );
                    found.add(
                        Rule::FieldIgnored,
                        format!("spec.{field}"),
                        problem,
                        "remove it, or change the policy",
                    );
                }
            }
        }
    }
}

/// The pods that lose the Cluster's own value of `field`, if it has one.
fn overridden_for(subject: &Subject<'_>, field: &str) -> Option<&'static str> {
    let spec = subject.spec;
    // k3k's own pods keep these two; only a shared cluster's workloads get the policy's.
    let is_shared = subject.mode == Some(Mode::Shared);
    let (is_set, scope) = match field {
        "nodeSelector" => (is_shared && !spec.node_selector.is_empty(), "workload pods"),
        "priorityClass" => (is_shared && !spec.priority_class.is_empty(), "workload pods"),
        "serverAffinity" => (spec.server_affinity.is_some(), "the servers"),
        "agentAffinity" => (spec.agent_affinity.is_some(), "the agents"),
        "securityContext" => (spec.security_context.is_some(), "k3k's pods"),
        "runtimeClassName" => (!spec.runtime_class_name.is_empty(), "k3k's pods"),
        "hostUsers" => (spec.host_users.is_some(), "k3k's pods"),
        _ => return None,
    };
    is_set.then_some(scope)
}
