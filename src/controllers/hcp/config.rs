//! `ConfigInSync`: k3k's two server config Secrets against our rendering.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::listed;
use crate::controllers::Context;
use crate::controllers::apply::{owned_by, post_params, secret, secret_text};
use crate::controllers::endpoint::cluster_ip;
use crate::controllers::status::{Failure, Note};
use crate::k3k::{Cluster, names};
use crate::k3s::config::{Inputs, SECRET_KEY, Server, ServerConfig};

pub const TOKEN_UNUSABLE: &str = "ServerTokenUnusable";
const TOKEN_KEY: &str = "token";

pub async fn check(context: &Context, cluster: &Cluster) -> Result<Note, Failure> {
    let pending = |what: String| {
        Failure::Undecided(Note::new("NotProvisioned", format!("k3k has not made {what} yet")))
    };
    let Some(service_ip) = context.service(cluster).and_then(|service| cluster_ip(&service)) else {
        return Err(pending(format!("Service {}", names::derived(cluster.name(), names::SERVICE))));
    };
    if cluster.service_cidr().is_none() && !cluster.is_ready() {
        return Err(pending("status.serviceCIDR".into()));
    }
    let token = match server_token(context, cluster).await {
        Err(failure) if !failure.is(TOKEN_UNUSABLE) => return Err(failure),
        token => token,
    };
    let inputs = Inputs {
        service_ip: Some(service_ip),
        token: token.as_deref().ok(),
        // When k3k does not find the host's range for a shared cluster, it leaves the key out.
        host_service_cidr: Some(""),
    };

    let secrets = context.api::<Secret>(cluster.namespace());
    let mut faults = Vec::new();
    for server in [Server::First, Server::Joining] {
        let (name, ours) =
            (server.secret_name(cluster.name()), ServerConfig::render(cluster, server, inputs));
        match (secrets.get_opt(&name).await?, &token) {
            (Some(theirs), _) => {
                let fault = difference(secret_text(&theirs, SECRET_KEY), &ours);
                faults.extend(fault.map(|fault| format!("Secret {name} {fault}")));
            }
            (None, _) if !cluster.is_ready() => return Err(pending(format!("Secret {name}"))),
            (None, Err(why)) => faults.push(format!("Secret {name} is missing, and {why}")),
            (None, Ok(_)) => {
                // It is k3k's from here on, so it does not get our label.
                let metadata = ObjectMeta { labels: None, ..owned_by(cluster, &name) };
                secrets
                    .create(&post_params(), &secret(metadata, [(SECRET_KEY, ours.to_yaml())]))
                    .await?;
                tracing::info!(name, "recreated a config Secret");
            }
        }
    }
    match (faults.is_empty(), token) {
        (false, _) => Err(Failure::problem("OutOfSync", faults.join("; "))),
        (true, Ok(_)) => Ok(Note::new("InSync", "both config Secrets are as the spec asks")),
        (true, Err(why)) => Ok(Note::new(
            "InSync",
            format!(
                "both config Secrets are as the spec asks, but the token was not compared: {why}"
            ),
        )),
    }
}

/// k3k's own token, which can download the guest's CA keys.
pub async fn server_token(context: &Context, cluster: &Cluster) -> Result<String, Failure> {
    let name = match &cluster.spec.token_secret_ref {
        // Following it would let whoever can create a Cluster read any namespace's token through us.
        Some(reference) if !["", cluster.namespace()].contains(&&*reference.namespace) => {
            let message =
                "spec.tokenSecretRef names another namespace, which k3k-gate does not read";
            return Err(Failure::problem(TOKEN_UNUSABLE, message));
        }
        Some(reference) if !reference.name.is_empty() => reference.name.clone(),
        _ => names::derived(cluster.name(), names::TOKEN),
    };
    // Anything else is no Secret's name, and has no place in a request's path.
    let is_name = name.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'.'));
    let secret = match is_name && name.len() <= 253 && !name.starts_with('.') {
        true => context.api::<Secret>(cluster.namespace()).get_opt(&name).await?,
        false => None,
    };
    let token = secret.as_ref().and_then(|secret| secret_text(secret, TOKEN_KEY));
    token.filter(|token| !token.is_empty()).map(Into::into).ok_or_else(|| {
        let name = crate::text::plain(&name);
        Failure::problem(
            TOKEN_UNUSABLE,
            format!("there is no Secret {name} with the key {TOKEN_KEY}"),
        )
    })
}

/// How `theirs` differs, naming keys and never values. A token that we do not know is not compared.
fn difference(theirs: Option<&str>, ours: &ServerConfig) -> Option<String> {
    let Some(theirs) =
        theirs.and_then(|yaml| serde_saphyr::from_str::<BTreeMap<String, Value>>(yaml).ok())
    else {
        return Some(format!("has no readable {SECRET_KEY}"));
    };
    let ours: BTreeMap<String, Value> = serde_json::from_value(json!(ours)).unwrap_or_default();
    let keys = ours.keys().chain(theirs.keys().filter(|key| *key != TOKEN_KEY));
    let differing = keys.filter(|key| items(ours.get(*key)) != items(theirs.get(*key)));
    // A slip of the editor can turn a value into a key.
    let is_flag =
        |key: &str| key.len() < 32 && key.bytes().all(|c| c.is_ascii_lowercase() || c == b'-');
    let named: BTreeSet<_> =
        differing.map(|key| if is_flag(key) { key } else { "an unknown key" }).collect();
    (!named.is_empty()).then(|| format!("differs from the spec in {}", listed(named)))
}

/// As K3s reads a value: one flag per item, each as text.
fn items(value: Option<&Value>) -> BTreeSet<String> {
    let text = |item: &Value| item.as_str().map_or_else(|| item.to_string(), Into::into);
    match value {
        Some(Value::Array(items)) => items.iter().map(text).collect(),
        scalar => scalar.into_iter().map(text).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keys_and_never_values() {
        let cluster = Cluster::with_spec("{mode: virtual}");
        let render = |token| {
            ServerConfig::render(&cluster, Server::First, Inputs { token, ..Inputs::default() })
        };
        let (ours, yaml) = (render(Some("s3cret")), render(Some("s3cret")).to_yaml());
        assert_eq!(difference(Some(&yaml), &ours), None);
        assert_eq!(difference(Some(&yaml), &render(None)), None);

        let edited = yaml.replace("s3cret", "other").replace("cluster-init", "debug") + "s3cret:\n";
        assert_eq!(
            difference(Some(&edited), &ours).unwrap(),
            "differs from the spec in an unknown key, cluster-init, debug, token"
        );
        assert_eq!(difference(Some("s3cret: ["), &ours).unwrap(), "has no readable config.yaml");
    }
}
