//! The PrivateAccess kind, and the names derived from one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::k3k::names;
use crate::text::sha256_hex;

/// On the proxy and on what we put into the guest. Its value is [`PrivateAccess::object_name`].
pub const LABEL: &str = "k3k-gate.io/private-access";

/// Which cluster to open, with which NetBird account, and to whom.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "k3k-gate.io",
    version = "v1alpha1",
    kind = "PrivateAccess",
    plural = "privateaccesses",
    namespaced,
    status = "Status",
    derive = "PartialEq",
    doc = "PrivateAccess lets NetBird users reach the API server of a k3k cluster, with no public port.",
    printcolumn = r#"{"name": "Cluster", "type": "string", "jsonPath": ".spec.clusterName"}"#,
    printcolumn = r#"{"name": "Mesh name", "type": "string", "jsonPath": ".status.meshName"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The k3k Cluster, in this namespace. It cannot be changed.
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub cluster_name: String,
    /// A NetBird API key, with which the proxy looks up who is calling.
    pub api_key_secret_ref: SecretKeyRef,
    /// A reusable, ephemeral setup key that allows extra DNS labels. If absent, NetBird's operator is asked for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup_key_secret_ref: Option<SecretKeyRef>,
    /// The NetBird groups that are let through. List every group that a user is in, All too: one unlisted group fails the request.
    #[schemars(length(min = 1, max = 128))]
    pub groups: Vec<Group>,
    /// How many proxy pods to run.
    #[serde(default = "default_replicas")]
    #[schemars(range(min = 1, max = 10))]
    pub replicas: i32,
}

fn default_replicas() -> i32 {
    3
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretKeyRef {
    /// A Secret in this namespace.
    #[schemars(
        length(max = 253),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub name: String,
    /// The key in that Secret.
    #[schemars(length(max = 253), pattern(r"^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Group {
    /// The group's name in NetBird, which is also its name in the guest. It may not start with "system:".
    // It travels in an HTTP header, which has no control characters and no space at either end.
    #[schemars(length(max = 253), pattern(r"^[^\x00-\x20\x7f]+( +[^\x00-\x20\x7f]+)*$"))]
    pub name: String,
    /// A ClusterRole of the guest, granted in all its namespaces. If absent, the group is let through and granted nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-zA-Z0-9][-.:_a-zA-Z0-9]*$"))]
    pub cluster_role: Option<String>,
}

/// What k3k-gate last saw.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The name to give to `netbird kubernetes write-kubeconfig`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub mesh_name: Option<String>,
    /// Ready is True when a proxy pod is available, and the guest has accepted a request made as the proxy makes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

impl PrivateAccess {
    /// The name of each object that we make on the host. It fits in a label.
    pub fn object_name(&self) -> String {
        names::shortened(format!("private-access-{}", self.name_any()))
    }

    /// One DNS label. Proxies that shared one would mix their clusters, and a hyphen alone cannot
    /// keep `a-b` in `c` apart from `a` in `b-c`.
    pub fn mesh_name(&self) -> String {
        let namespace = self.namespace().unwrap_or_default();
        let hash = sha256_hex(format!("{namespace}/{}", self.name_any()).as_bytes());
        format!("{:.54}-{hash:.8}", format!("{}-{namespace}", self.spec.cluster_name))
    }
}

#[cfg(test)]
impl PrivateAccess {
    /// `team/vpn`, for the Cluster `edge`.
    pub fn with_groups(groups: &str) -> Self {
        serde_saphyr::from_str(&format!(
            "{{metadata: {{name: vpn, namespace: team, uid: u}},
              spec: {{clusterName: edge, apiKeySecretRef: {{name: s, key: k}}, groups: {groups}}}}}"
        ))
        .unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::k3k::syntax;

    #[test]
    fn names_are_valid_and_distinct_whatever_their_length() {
        let long = "a".repeat(63);
        let cases = [
            ("c", "a-b", "a-b".to_owned()),
            ("b-c", "a", "a".to_owned()),
            (&long, &long, format!("{}x", "a.".repeat(126))),
            (&long, &long, format!("{}y", "a.".repeat(126))),
        ];
        let (mut mesh_names, mut object_names) = (HashSet::new(), HashSet::new());
        for (namespace, cluster, name) in cases {
            let mut access = PrivateAccess::with_groups("[]");
            access.metadata.namespace = Some(namespace.into());
            access.metadata.name = Some(name);
            access.spec.cluster_name = cluster.into();
            let (mesh, object) = (access.mesh_name(), access.object_name());
            assert!(syntax::is_dns_label(&mesh), "{mesh}");
            assert!(
                syntax::is_dns_subdomain(&object) && syntax::is_label_value(&object),
                "{object}"
            );
            assert!(mesh_names.insert(mesh) && object_names.insert(object));
        }
    }
}
