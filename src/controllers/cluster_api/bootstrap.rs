//! Bootstrap data: a Secret with cloud-init user-data, and the join token inside it.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::contract::{self, VALUE};
use super::kinds::{ControlPlaneSpec, HostedControlPlane};
use super::target::Target;
use crate::controllers::Context;
use crate::controllers::apply::{apply, secret_text};
use crate::controllers::optional::OwnKind;
use crate::controllers::queue::Next;
use crate::controllers::status::Failure;
use crate::guest::Guest;
use crate::guest::tokens::Tokens;
use crate::k3s::join::{Join, Unprintable, cloud_init};

/// The token that is in the user-data, for as long as it is to be renewed.
pub const TOKEN: &str = "token";

/// The Secret of a HostedControlPlane or of a Machine.
pub fn secret_name(holder: &str) -> String {
    format!("{holder}-join")
}

/// The tokens that `owner` hands out in the Secret `name`.
pub fn tokens<'a, K: OwnKind>(guest: &'a Guest, owner: &K, name: &str) -> Tokens<'a> {
    let namespace = owner.namespace().unwrap_or_default();
    Tokens::of(guest, format!("Secret {namespace}/{name} of a {}", K::kind(&())))
}

/// Writes bootstrap data for one control plane.
pub struct Writer<'a> {
    pub context: &'a Context,
    pub plane: &'a HostedControlPlane,
    pub target: &'a Target,
}

impl Writer<'_> {
    /// Writes the Secret `name` over `live`, with a token that has half of its life left or more.
    /// That is a bootstrap token whatever `registration.token` says: user-data is widely readable.
    pub async fn write(
        &self,
        owner: &impl OwnKind,
        name: &str,
        live: Option<Secret>,
        next: &mut Next,
    ) -> Result<(), Failure> {
        let Self { context, plane, target } = self;
        let handed_out = live.as_ref().and_then(|secret| secret_text(secret, TOKEN));
        let ttl = context.settings.registration.ttl.0;
        let issued = tokens(&target.guest, owner, name).ensure(handed_out, ttl).await?;
        next.by(issued.renew_at);
        let join = Join {
            url: &target.endpoint.url(),
            token: Some(&issued.token),
            version: Some(target.version),
            agent_args: &agent_args(&plane.spec),
        };
        let user_data = user_data(join)
            .map_err(|error| Failure::problem("AgentArgsInvalid", error.to_string()))?;
        let data = [(VALUE, user_data), ("format", "cloud-config".into()), (TOKEN, issued.token)];
        let wanted = contract::secret(owner, name, plane.capi_cluster_name(), data);
        apply(&context.api(&owner.namespace().unwrap_or_default()), live, &wanted).await?;
        Ok(())
    }
}

pub fn agent_args(spec: &ControlPlaneSpec) -> Vec<String> {
    let provider_id = spec.provider_id.iter().map(|id| format!("--kubelet-arg=provider-id={id}"));
    provider_id.chain(spec.agent_args.iter().cloned()).collect()
}

fn user_data(join: Join<'_>) -> Result<String, Unprintable> {
    // A failed download would otherwise be an empty script, which succeeds.
    let script = format!(
        "curl() {{ command curl --retry 5 \"$@\" || echo 'exit 1'; }}; {} && \
         mkdir -p /run/cluster-api && touch /run/cluster-api/bootstrap-success.complete",
        join.command()?
    );
    let has_variables = join.agent_args.iter().any(|argument| argument.contains("{{"));
    Ok([if has_variables { "## template: jinja\n" } else { "" }, &cloud_init(&script)].concat())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::process::Command;

    use serde_json::Value;

    use super::*;

    fn rendered(spec: &str) -> String {
        let agent_args = &agent_args(&serde_saphyr::from_str(spec).unwrap());
        user_data(Join { url: "https://192.0.2.1", token: Some("t"), version: None, agent_args })
            .unwrap()
    }

    /// What the script prints, where `curl` is the given script and nothing is written.
    fn run(user_data: &str, curl: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, body) in [("curl", curl), ("mkdir", ":"), ("touch", r#"echo "touched $1""#)] {
            let path = folder.path().join(name);
            std::fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        std::os::unix::fs::symlink("/bin/sh", folder.path().join("sh")).unwrap();
        let parsed: Value = serde_saphyr::from_str(user_data).unwrap();
        let script = parsed["runcmd"][0][2].as_str().unwrap();
        let output =
            Command::new("/bin/sh").args(["-c", script]).env("PATH", folder.path()).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[test]
    fn reports_success_only_once_the_installer_has_run() {
        let data = rendered(r#"{clusterName: a, providerID: "x://1", agentArgs: ["a 'b' $(c)"]}"#);
        assert!(data.starts_with("#cloud-config\n"));
        assert_eq!(
            run(&data, r#"echo 'printf "%s|" "$@"'"#),
            "agent|--kubelet-arg=provider-id=x://1|a 'b' $(c)|\
             touched /run/cluster-api/bootstrap-success.complete\n"
        );
        assert_eq!(run(&data, "exit 22"), "");
        assert_eq!(run(&data, "echo false"), "");
    }

    #[test]
    fn leaves_variables_to_cloud_init() {
        let data = rendered(r#"{clusterName: a, providerID: "x://{{ v1.instance_id }}"}"#);
        assert!(data.starts_with("## template: jinja\n#cloud-config\n"));
        assert!(data.contains("provider-id=x://{{ v1.instance_id }}"));
    }
}
