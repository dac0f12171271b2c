//! What is checked at `kubectl apply`.

use kube::{Api, Client, ResourceExt};

use super::kind::{PrivateAccess, Spec};
use crate::admission::{Findings, Rule};
use crate::controllers::guard::{Claim, Guarded, report_missing};
use crate::controllers::stored::StoredCluster;
use crate::text::quoted;

const CLUSTER_FIELD: &str = "spec.clusterName";

impl Guarded for PrivateAccess {
    fn cluster_reference(&self) -> (&'static str, &str) {
        (CLUSTER_FIELD, &self.spec.cluster_name)
    }

    async fn claims(&self, _: &Client) -> kube::Result<Vec<Claim>> {
        let mut claims = vec![
            Claim::kubeconfig(CLUSTER_FIELD, &self.spec.cluster_name),
            Claim::secret("spec.apiKeySecretRef.name", &self.spec.api_key_secret_ref.name),
        ];
        let setup_key = self.spec.setup_key_secret_ref.as_ref();
        claims.extend(setup_key.map(|key| Claim::secret("spec.setupKeySecretRef.name", &key.name)));
        Ok(claims)
    }

    async fn judge(&self, _: Option<&Self>, host: &Client) -> kube::Result<Findings> {
        let mut found = reserved_groups(&self.spec);
        let (namespace, name) = (self.namespace().unwrap_or_default(), &self.spec.cluster_name);
        let clusters = Api::<StoredCluster>::namespaced(host.clone(), &namespace);
        if clusters.get_opt(name).await?.is_none() {
            report_missing("Cluster", self, &mut found);
        }
        Ok(found)
    }
}

pub fn reserved_groups(spec: &Spec) -> Findings {
    let mut found = Findings::default();
    for (index, group) in spec.groups.iter().enumerate() {
        if group.name.starts_with("system:") {
            found.add(
                Rule::GroupReserved,
                format!("spec.groups[{index}].name"),
                format!(
                    "{} is one of Kubernetes' own groups, and a NetBird group of that name would get its rights",
                    quoted(&group.name)
                ),
                "use a group of your own, and give it a clusterRole",
            );
        }
    }
    found
}
