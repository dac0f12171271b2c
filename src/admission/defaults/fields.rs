//! The defaults that follow from the mode and the kind of `expose`.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::Defaulter;
use crate::k3k::{Cluster, Exposure, Family, Mode};

const MAX_ADDRESSES: usize = 16;
const SANS: &[&str] = &["tlsSANs"];
const INGRESS_CLASS: &[&str] = &["expose", "ingress", "ingressClassName"];
const PASSTHROUGH: &[&str] =
    &["expose", "ingress", "annotations", "nginx.ingress.kubernetes.io/ssl-passthrough"];
const TOKEN_NAMESPACE: &[&str] = &["tokenSecretRef", "namespace"];

impl Defaulter<'_> {
    /// Online the CRD has done this already. It is k3k's default, so it goes unrecorded.
    pub(super) fn mode(&mut self) {
        if self.draft.get(&["mode"]).is_none() {
            self.draft.set(&["mode"], Mode::Shared.as_str());
        }
    }

    pub(super) fn sans(&mut self, is_new_exposure: bool, old: Option<&Cluster>) {
        if !is_new_exposure {
            self.restore(SANS);
        } else if old.is_some_and(Cluster::has_defaulted_sans) {
            // They were the addresses of the kind that the user has just replaced.
            self.withdraw(SANS);
        }
        self.keep(SANS);
        if is_new_exposure && self.draft.get(SANS).is_none() {
            let sans = self.default_sans();
            if !sans.is_empty() {
                self.fill(SANS, sans);
            }
        }
    }

    fn default_sans(&self) -> Vec<String> {
        let cluster = &self.draft.cluster;
        let domain = &self.settings.ingress_domain.0;
        match cluster.exposure() {
            Exposure::NodePort(_) if cluster.is_hcp() => {
                self.host_addresses(cluster.primary_family())
            }
            Exposure::Ingress(_) if !domain.is_empty() && !cluster.name().is_empty() => {
                vec![format!("{}.{}.{domain}", cluster.name(), cluster.namespace())]
            }
            _ => Vec::new(),
        }
    }

    /// The operator's addresses, IPs before names, else the nodes'.
    fn host_addresses(&self, family: Family) -> Vec<String> {
        let parsed = self
            .settings
            .addresses
            .iter()
            .map(|address| address.0.parse::<IpAddr>().map_err(|_| &address.0));
        let given: BTreeSet<_> =
            parsed.filter(|address| address.map_or(true, |ip| Family::of(ip) == family)).collect();
        if given.is_empty() {
            return self
                .host
                .node_addresses(family, MAX_ADDRESSES)
                .iter()
                .map(ToString::to_string)
                .collect();
        }
        given
            .into_iter()
            .take(MAX_ADDRESSES)
            .map(|address| address.map_or_else(String::clone, |ip| ip.to_string()))
            .collect()
    }

    pub(super) fn ingress(&mut self, is_new_exposure: bool) {
        let Exposure::Ingress(ingress) = self.draft.cluster.exposure() else { return };
        let default_class = self.settings.ingress_class_name.0.as_str();
        if is_new_exposure && ingress.class().is_empty() && !default_class.is_empty() {
            self.fill(INGRESS_CLASS, default_class);
        }
        self.restore(INGRESS_CLASS);
        self.keep(INGRESS_CLASS);
        self.draft.reread();

        if matches!(self.draft.cluster.exposure(), Exposure::Ingress(ingress) if ingress.class() == "nginx")
        {
            if is_new_exposure && self.draft.get(PASSTHROUGH).is_none() {
                self.fill(PASSTHROUGH, "true");
            }
            self.restore(PASSTHROUGH);
        }
        self.keep(PASSTHROUGH);
    }

    /// k3k does not default it, and then finds no Secret.
    pub(super) fn token_namespace(&mut self, old: Option<&Cluster>) {
        let cluster = &self.draft.cluster;
        let reference = &cluster.spec.token_secret_ref;
        if reference.as_ref().is_some_and(|secret| secret.namespace.is_empty())
            && old.is_none_or(|old| old.spec.token_secret_ref != *reference)
            && !cluster.namespace().is_empty()
        {
            self.fill(TOKEN_NAMESPACE, cluster.namespace().to_owned());
        }
        self.keep(TOKEN_NAMESPACE);
    }
}
