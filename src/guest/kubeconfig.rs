//! The little that we take from a guest's kubeconfig, which a tenant can edit.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;

/// What would run a program, read our files, or send the credentials elsewhere.
const REFUSED: [&str; 13] = [
    "exec",
    "auth-provider",
    "tokenFile",
    "client-certificate",
    "client-key",
    "certificate-authority",
    "proxy-url",
    "insecure-skip-tls-verify",
    "tls-server-name",
    "as",
    "as-uid",
    "as-groups",
    "as-user-extra",
];

/// It has no `Debug`, to keep the credentials out of logs.
#[derive(Clone, PartialEq)]
pub struct Kubeconfig {
    pub server: String,
    /// Byte for byte as K3s wrote it, because join tokens carry its hash.
    pub ca: Vec<u8>,
    pub credentials: Credentials,
}

#[derive(Clone, PartialEq)]
pub enum Credentials {
    /// As PEM.
    Certificate {
        chain: Vec<u8>,
        key: Vec<u8>,
    },
    Token(String),
}

/// Reads as the end of a sentence about the kubeconfig, and never repeats its content.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("is not a kubeconfig")]
    Malformed,
    #[error("sets {0}, which is refused: only an inline CA, certificate and key or token are used")]
    Field(&'static str),
    #[error("has no usable {0}")]
    Lacks(&'static str),
}

type Fields = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    current_context: String,
    contexts: Vec<Entry>,
    clusters: Vec<Entry>,
    users: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    fields: Fields,
}

impl Kubeconfig {
    pub fn parse(yaml: &[u8]) -> Result<Self, Refusal> {
        let file: File = serde_saphyr::from_slice(yaml).map_err(|_| Refusal::Malformed)?;
        let context = find(&file.contexts, Some(&file.current_context), "current-context")?;
        let cluster = find(&file.clusters, text(context, "cluster"), "cluster")?;
        let user = find(&file.users, text(context, "user"), "user")?;
        let is_set = |field: &&str| {
            let mut values = [cluster, user].into_iter().filter_map(|fields| fields.get(*field));
            values.any(|value| !(value.is_null() || value == false || value == ""))
        };
        if let Some(field) = REFUSED.into_iter().find(is_set) {
            return Err(Refusal::Field(field));
        }
        let credentials = match (text(user, "token"), text(user, "client-certificate-data")) {
            (Some(token), None) => Credentials::Token(token.into()),
            _ => Credentials::Certificate {
                chain: data(user, "client-certificate-data")?,
                key: data(user, "client-key-data")?,
            },
        };
        Ok(Self {
            server: text(cluster, "server").unwrap_or_default().into(),
            ca: data(cluster, "certificate-authority-data")?,
            credentials,
        })
    }
}

fn find<'a>(
    entries: &'a [Entry],
    name: Option<&str>,
    what: &'static str,
) -> Result<&'a Fields, Refusal> {
    let entry = entries.iter().find(|entry| Some(entry.name.as_str()) == name);
    entry.map(|entry| &entry.fields).ok_or(Refusal::Lacks(what))
}

fn text<'a>(fields: &'a Fields, key: &str) -> Option<&'a str> {
    fields.get(key)?.as_str().filter(|text| !text.is_empty())
}

fn data(fields: &Fields, key: &'static str) -> Result<Vec<u8>, Refusal> {
    text(fields, key).and_then(|text| BASE64_STANDARD.decode(text).ok()).ok_or(Refusal::Lacks(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(cluster: &str, user: &str) -> Result<Kubeconfig, Refusal> {
        let yaml = format!(
            "{{current-context: c, contexts: [{{name: c, context: {{cluster: k, user: u}}}}],
              clusters: [{{name: k, cluster: {{certificate-authority-data: Y2E=, {cluster}}}}}],
              users: [{{name: other, user: {{token: no}}}}, {{name: u, user: {{{user}}}}}]}}"
        );
        Kubeconfig::parse(yaml.as_bytes())
    }

    #[test]
    fn takes_the_current_contexts_inline_values() {
        let parsed = parse("insecure-skip-tls-verify: false", "token: t").unwrap();
        assert!(parsed.ca == b"ca" && parsed.credentials == Credentials::Token("t".into()));
    }

    #[test]
    fn refuses_by_name() {
        for field in REFUSED {
            let set = format!("{field}: true");
            assert_eq!(parse(&set, "token: t").err(), Some(Refusal::Field(field)));
            assert_eq!(parse("", &set).err(), Some(Refusal::Field(field)));
        }
    }

    #[test]
    fn names_what_is_missing() {
        let without_key = parse("", "client-certificate-data: Y2E=");
        assert_eq!(without_key.err(), Some(Refusal::Lacks("client-key-data")));
        assert_eq!(Kubeconfig::parse(b"{}").err(), Some(Refusal::Lacks("current-context")));
        assert_eq!(Kubeconfig::parse(b"\xff: [").err(), Some(Refusal::Malformed));
    }
}
