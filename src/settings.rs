//! The operator's settings file.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;

use crate::admission::Rule;
use crate::k3k::{San, syntax};
use crate::text::{plain, quoted};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub enforcement: Enforcement,
    pub rules: BTreeMap<Rule, Level>,
    pub defaults: Defaults,
    pub registration: Registration,
    pub guests: Guests,
    pub controllers: BTreeSet<OptionalController>,
    pub dns: Dns,
    pub private_access: PrivateAccess,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Enforcement {
    #[default]
    Deny,
    /// Never refuse, for a first roll-out.
    Warn,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(try_from = "Value")]
pub enum Level {
    Deny,
    Warn,
    Off,
}

impl TryFrom<Value> for Level {
    type Error = String;

    fn try_from(level: Value) -> Result<Self, String> {
        match level.as_str() {
            Some("deny") => Ok(Self::Deny),
            Some("warn") => Ok(Self::Warn),
            Some("off") => Ok(Self::Off),
            // Which is what an unquoted `off` means in YAML 1.1, and so in Helm values.
            None if level == false => Ok(Self::Off),
            _ => Err(format!(
                "{} is not a level; write deny, warn or off",
                plain(&level.to_string())
            )),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Defaults {
    pub hcp_expose: HcpExpose,
    /// How outside machines reach this host. Empty: the nodes' addresses.
    pub addresses: Vec<Address>,
    pub ingress_domain: DnsName,
    pub ingress_class_name: DnsName,
}

/// A lower-case DNS name, or empty for none.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct DnsName(pub String);

impl TryFrom<String> for DnsName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.is_empty() || syntax::is_dns_subdomain(&text) {
            return Ok(Self(text));
        }
        Err(format!(
            "{} is not a name of lower-case letters, digits, hyphens and dots",
            quoted(&text)
        ))
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum HcpExpose {
    #[default]
    NodePort,
    LoadBalancer,
    None,
}

/// An IP or a DNS name that a worker could dial.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub String);

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match San::parse(&text) {
            Ok(san) if san.is_dialable() => Ok(Self(text)),
            Ok(_) => {
                Err(format!("{} is no address that another machine could dial", quoted(&text)))
            }
            Err(error) => Err(format!("{} {error}", quoted(&text))),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Registration {
    pub token: TokenKind,
    pub ttl: Ttl,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum TokenKind {
    #[default]
    Bootstrap,
    /// k3k's own token, which can download the guest's CA keys.
    Server,
}

/// How long a credential that we issue lives. It is renewed half-way through.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Ttl(pub SignedDuration);

impl Default for Ttl {
    fn default() -> Self {
        Self(SignedDuration::from_hours(24))
    }
}

impl TryFrom<String> for Ttl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Expiry is stored in whole seconds, so anything shorter has no half-life.
        Self::at_least(SignedDuration::from_secs(2), &text)
    }
}

impl Ttl {
    fn at_least(shortest: SignedDuration, text: &str) -> Result<Self, String> {
        let allowed = shortest..=SignedDuration::from_hours(87_600);
        let ttl = text.parse().ok().filter(|ttl| allowed.contains(ttl));
        ttl.map(Self).ok_or_else(|| {
            format!(
                "{} is not a duration from {shortest:#} to 87600h; write one such as 24h or 90m",
                quoted(text)
            )
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guests {
    pub address: GuestAddress,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum GuestAddress {
    /// The ClusterIP of the cluster's Service.
    #[default]
    Service,
    /// The server in the guest's kubeconfig, for running outside the host.
    Kubeconfig,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OptionalController {
    Addons,
    ClusterApi,
    PrivateAccess,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    /// Empty: the system's resolver.
    pub servers: Vec<DnsServer>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DnsServer(pub SocketAddr);

impl TryFrom<String> for DnsServer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.parse().or_else(|_| text.parse::<IpAddr>().map(|ip| (ip, 53).into()));
        address.map(Self).map_err(|_| {
            format!(
                "{} is not a DNS server; write an IP, or IP:port such as 192.0.2.53:53",
                quoted(&text)
            )
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct PrivateAccess {
    pub image: ProxyImage,
    pub management_url: ManagementUrl,
    pub token_ttl: AccountTtl,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ProxyImage(pub String);

impl Default for ProxyImage {
    fn default() -> Self {
        let digest = "bffa4f093abc19b4934ae37657bac76fa3b390cbd39aadac987634215eb750f5";
        Self(format!("ghcr.io/netbirdio/netbird-kubeapi-proxy:v0.0.4@sha256:{digest}"))
    }
}

impl TryFrom<String> for ProxyImage {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        if syntax::has_alphanumeric_ends(&text)
            && text.chars().all(is_allowed)
            && !text.contains("//")
        {
            return Ok(Self(text));
        }
        Err(format!(
            "{} is not an image; write one such as registry.example.com/proxy:v1",
            quoted(&text)
        ))
    }
}

/// NetBird's management service. It is sent the tenants' keys, so plain HTTP is refused.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ManagementUrl(pub String);

impl Default for ManagementUrl {
    fn default() -> Self {
        Self("https://api.netbird.io".into())
    }
}

impl TryFrom<String> for ManagementUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let has_host = |uri: hyper::Uri| uri.host().is_some_and(|host| !host.is_empty());
        if text.starts_with("https://")
            && !text.contains(['@', '?', '#'])
            && text.parse().is_ok_and(has_host)
        {
            // The proxy appends paths to it.
            return Ok(Self(text.trim_end_matches('/').into()));
        }
        // The value is not repeated, since it may hold a password.
        Err("this is not an https URL without a user or a query; write one such as \
             https://netbird.example.com"
            .into())
    }
}

/// The [`Ttl`] of a ServiceAccount's token.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct AccountTtl(pub Ttl);

impl TryFrom<String> for AccountTtl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // An API server issues none for less.
        Ttl::at_least(SignedDuration::from_mins(10), &text).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn private_access(fields: &str) -> Result<PrivateAccess, String> {
        serde_saphyr::from_str(&format!("{{{fields}}}")).map_err(|error| error.to_string())
    }

    #[test]
    fn private_access_takes_a_mirror_and_a_self_hosted_service() {
        let fields = "image: 'mirror.test:5000/proxy:v1', managementUrl: 'https://nb.test:33073/', tokenTtl: 10m";
        let read = private_access(fields).unwrap();
        assert_eq!(read.image.0, "mirror.test:5000/proxy:v1");
        assert_eq!(read.management_url.0, "https://nb.test:33073");
        assert_eq!(read.token_ttl.0.0, SignedDuration::from_mins(10));
        assert!(ProxyImage::try_from(ProxyImage::default().0).is_ok());
    }

    #[test]
    fn private_access_names_what_is_wrong() {
        for (fields, cause) in [
            ("image: ''", "not an image"),
            ("image: 'proxy v1'", "not an image"),
            ("image: 'https://mirror.test/proxy'", "not an image"),
            ("managementUrl: nb.test", "not an https URL"),
            ("managementUrl: 'http://nb.test'", "not an https URL"),
            ("managementUrl: 'https://:443'", "not an https URL"),
            ("managementUrl: 'https://me:secret@nb.test'", "not an https URL"),
            ("tokenTtl: 9m", "from 10m to"),
            ("ttl: 1h", "unknown field"),
        ] {
            let error = private_access(fields).unwrap_err();
            assert!(error.contains(cause), "{fields}: {error}");
        }
    }
}
