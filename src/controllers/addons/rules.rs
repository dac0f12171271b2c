//! What the webhook asks of a GuestAddon. The reconciler asks the same before it applies one.

use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::kind::{GuestAddon, Provides};
use crate::admission::{Findings, Rule};
use crate::controllers::guard::{Claim, Guarded, report_missing};
use crate::controllers::stored::StoredCluster;
use crate::k3k::Cluster;
use crate::k3s::args::Args;
use crate::k3s::flags::parse_bool;
use crate::text::quoted;

const CLUSTER_NAME: &str = "spec.clusterName";
const PROVIDES: &str = "spec.provides";

impl Guarded for GuestAddon {
    fn cluster_reference(&self) -> (&'static str, &str) {
        (CLUSTER_NAME, &self.spec.cluster_name)
    }

    async fn claims(&self, _: &Client) -> kube::Result<Vec<Claim>> {
        let mut claims = vec![Claim::kubeconfig(CLUSTER_NAME, &self.spec.cluster_name)];
        for (index, source) in self.spec.manifests.iter().enumerate() {
            let field = |name| format!("spec.manifests[{index}].{name}");
            let (config_map, secret) = (source.config_map.as_ref(), source.secret.as_ref());
            claims.extend(config_map.map(|name| Claim::config_map(field("configMap"), name)));
            claims.extend(secret.map(|name| Claim::secret(field("secret"), name)));
        }
        for (index, copy) in self.spec.secrets.iter().enumerate() {
            claims.push(Claim::secret(format!("spec.secrets[{index}].from"), &copy.from));
        }
        Ok(claims)
    }

    async fn judge(&self, old: Option<&Self>, host: &Client) -> kube::Result<Findings> {
        let (namespace, name) = (self.namespace().unwrap_or_default(), &self.spec.cluster_name);
        let cluster = Api::<StoredCluster>::namespaced(host.clone(), &namespace);
        let cluster = cluster.get_opt(name).await?;
        let mut others = Vec::new();
        if self.is_cni() {
            let addons = Api::<Self>::namespaced(host.clone(), &namespace);
            others = addons.list(&ListParams::default()).await?.items;
        }
        // An update is refused only for what it introduces.
        let is_excused = old.is_some_and(|old| old.spec.provides == self.spec.provides);
        Ok(check(self, cluster.as_deref(), &others, is_excused))
    }
}

/// `others` are the add-ons that have the better right to be the CNI.
pub fn check<'a>(
    addon: &GuestAddon,
    cluster: Option<&Cluster>,
    others: impl IntoIterator<Item = &'a GuestAddon>,
    is_excused: bool,
) -> Findings {
    let mut found = Findings::default();
    let name = quoted(&addon.spec.cluster_name);
    if let Some(rival) = others.into_iter().find(|other| are_rivals(addon, other)) {
        let rival = rival.name_any();
        let problem = format!("GuestAddon {} already provides the CNI of {name}", quoted(&rival));
        let fix = "change that one, or delete it first";
        found.add(Rule::AddonConflict, PROVIDES, problem, fix).warn_if(is_excused);
    }
    let Some(cluster) = cluster else {
        report_missing("Cluster", addon, &mut found);
        return found;
    };
    let missing = missing_flags(addon.spec.provides, &Args::of_server(&cluster.spec));
    if !missing.is_empty() {
        let parts: Vec<_> = missing.iter().map(|one| one.turns_off).collect();
        let flags: Vec<_> = missing.iter().map(|one| one.flag).collect();
        let problem = format!("Cluster {name} leaves K3s's own {} on", parts.join(" and "));
        let fix = format!("add {} to its spec.serverArgs", flags.join(" and "));
        let is_advice = missing.iter().all(|one| one.is_advice);
        found.add(Rule::AddonFlags, PROVIDES, problem, fix).warn_if(is_excused || is_advice);
    }
    found
}

fn are_rivals(addon: &GuestAddon, other: &GuestAddon) -> bool {
    (addon.is_cni() && other.is_cni() && other.metadata.deletion_timestamp.is_none())
        && (addon.namespace(), &addon.spec.cluster_name)
            == (other.namespace(), &other.spec.cluster_name)
        && addon.metadata.name != other.metadata.name
}

struct Missing {
    flag: &'static str,
    turns_off: &'static str,
    /// The add-on can work without it.
    is_advice: bool,
}

/// A value that comes from a variable is unknown, and so is not held against the Cluster.
fn missing_flags(provides: Option<Provides>, args: &Args) -> Vec<Missing> {
    let last = |name| args.named(name).last();
    let is_on = |name| {
        last(name)
            .is_some_and(|flag| flag.literal().is_none_or(|value| parse_bool(value) == Some(true)))
    };
    let has_no_flannel = last("flannel-backend").is_some_and(|flag| {
        flag.text().is_some() && flag.literal().is_none_or(|backend| backend == "none")
    });
    let need = |is_met: bool, flag, turns_off, is_advice| {
        (!is_met).then_some(Missing { flag, turns_off, is_advice })
    };
    let needs = match provides {
        None => Vec::new(),
        Some(Provides::Cni) => vec![
            need(has_no_flannel, "--flannel-backend=none", "Flannel", false),
            need(
                is_on("disable-network-policy"),
                "--disable-network-policy",
                "network policy controller",
                true,
            ),
        ],
        Some(Provides::CloudController) => vec![need(
            is_on("disable-cloud-controller"),
            "--disable-cloud-controller",
            "cloud controller",
            false,
        )],
    };
    needs.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_flags_as_k3s_does() {
        let (cni, cloud) = (Some(Provides::Cni), Some(Provides::CloudController));
        for (provides, items, expected) in [
            (None, "[]", ""),
            (cni, "[]", "--flannel-backend=none --disable-network-policy"),
            (cni, "[--flannel-backend, none, -disable-network-policy]", ""),
            (cni, "['--flannel-backend=none --disable-network-policy=true']", ""),
            (cni, "[--flannel-backend=none]", "--disable-network-policy"),
            (
                cni,
                "[--flannel-backend=none, --flannel-backend=vxlan, --disable-network-policy]",
                "--flannel-backend=none",
            ),
            (cloud, "[--disable-cloud-controller]", ""),
            (cloud, "[--disable-cloud-controller=false]", "--disable-cloud-controller"),
            (cloud, "[stray, --disable-cloud-controller]", "--disable-cloud-controller"),
        ] {
            let cluster = Cluster::with_spec(&format!("{{serverArgs: {items}}}"));
            let missing = missing_flags(provides, &Args::of_server(&cluster.spec));
            let flags: Vec<_> = missing.iter().map(|one| one.flag).collect();
            assert_eq!(flags.join(" "), expected, "{items}");
        }
    }
}
