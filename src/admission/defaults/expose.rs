//! The default way into an hcp cluster, and stepping aside when the user chooses another.

use serde_json::{Map, Value};

use super::{Defaulter, record_key};
use crate::admission::{Findings, Rule};
use crate::k3k::Cluster;
use crate::settings::HcpExpose;

const KINDS_WITH_PORTS: [&str; 2] = ["nodePort", "loadBalancer"];

impl Defaulter<'_> {
    pub(super) fn open_hcp(&mut self, found: &mut Findings) {
        let (kind, opens) = match self.settings.hcp_expose {
            _ if !self.draft.cluster.is_hcp() || self.draft.get(&["expose"]).is_some() => return,
            HcpExpose::None => return,
            HcpExpose::NodePort => ("nodePort", "on a port of every host node"),
            HcpExpose::LoadBalancer => ("loadBalancer", "on a load balancer"),
        };
        self.fill(&["expose", kind], Map::new());
        let exposed = if self.draft.cluster.spec.servers == 1 {
            self.fill(&["expose", kind, "etcdPort"], 0);
            "the API"
        } else {
            "the API and etcd (k3k needs its port with several servers)"
        };
        let problem = format!("defaulted to {kind}, which exposes {exposed} {opens}");
        found.add(
            Rule::ExposeDefaulted,
            "spec.expose",
            problem,
            "write expose yourself; expose: {} opens nothing",
        );
        self.draft.reread();
    }

    /// Restores or drops our `expose` on an update. Returns whether the user has named a new kind.
    pub(super) fn follow_update(&mut self, old: &Cluster) -> bool {
        for kind in KINDS_WITH_PORTS {
            let etcd_port = ["expose", kind, "etcdPort"];
            if self.draft.get(&["expose"]).is_none()
                && self.restorable.0.contains_key(&record_key(&["expose", kind]))
            {
                self.restore(&["expose", kind]);
                self.restore(&etcd_port);
            }
            // `kubectl apply` merges the user's choice with ours, and k3k's CRD would refuse the two together.
            let expose = self.draft.cluster.spec.expose.as_ref();
            let has_other_kind = expose.is_some_and(|all| all.kinds().any(|other| other != kind));
            if self.has_only_our_values(kind)
                && (has_other_kind || self.declared.has_empty_expose())
            {
                self.draft.remove(&["expose", kind]);
            } else if self.draft.cluster.spec.servers > 1 {
                self.withdraw(&etcd_port);
            }
        }
        // What follows goes by the values, not by what was just restored.
        self.ours.0.clear();
        self.draft.reread();
        kind_of(&self.draft.cluster).is_some_and(|kind| kind_of(old) != Some(kind))
    }

    pub(super) fn keep_exposure(&mut self) {
        for kind in KINDS_WITH_PORTS {
            self.keep(&["expose", kind, "etcdPort"]);
            if self.has_only_our_values(kind) {
                self.claim(&["expose", kind]);
            }
        }
    }

    fn has_only_our_values(&self, kind: &str) -> bool {
        let Some(Value::Object(ports)) = self.draft.get(&["expose", kind]) else { return false };
        match ports.len() {
            0 => self.earlier(&["expose", kind]).is_some(),
            1 => self.is_untouched(&["expose", kind, "etcdPort"]),
            _ => false,
        }
    }
}

fn kind_of(cluster: &Cluster) -> Option<&'static str> {
    cluster.spec.expose.as_ref()?.kinds().next()
}
