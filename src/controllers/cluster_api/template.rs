//! An infrastructure provider's machine template, and the clones that are made of it.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta, Patch};
use kube::core::Version;
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::contract::{CapiCluster, INFRASTRUCTURE_GROUP, Reference};
use super::kinds::WorkerPool;
use crate::controllers::Context;
use crate::controllers::apply::patch_params;
use crate::controllers::status::Failure;

pub const TEMPLATE_FAILED: &str = "TemplateFailed";
/// A CRD's labels that list its versions for a contract, the best contract first.
const CONTRACTS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];

/// The provider's two kinds, in a pool's namespace.
pub struct Provider<'a> {
    pool: &'a WorkerPool,
    templates: Api<DynamicObject>,
    pub clones: Api<DynamicObject>,
    clone_kind: ApiResource,
}

impl<'a> Provider<'a> {
    pub async fn of(context: &Context, pool: &'a WorkerPool) -> Result<Self, Failure> {
        let kind = &pool.spec.infrastructure_ref.kind;
        let resource = |version: &str, kind: &str| {
            ApiResource::from_gvk(&GroupVersionKind::gvk(INFRASTRUCTURE_GROUP, version, kind))
        };
        // The contract fixes a CRD's name.
        let name = format!("{}.{INFRASTRUCTURE_GROUP}", resource("", kind).plural);
        let crd = Api::all(context.client.clone()).get_opt(&name).await?;
        let version = crd.as_ref().and_then(version_to_use).ok_or_else(|| {
            let message = format!("there is no CRD {name}; install its provider");
            Failure::problem(TEMPLATE_FAILED, message)
        })?;
        let clone_kind = resource(version, kind.strip_suffix("Template").unwrap_or(kind));
        let namespace = pool.namespace().unwrap_or_default();
        let api = |kind| Api::namespaced_with(context.client.clone(), &namespace, kind);
        Ok(Self {
            pool,
            templates: api(&resource(version, kind)),
            clones: api(&clone_kind),
            clone_kind,
        })
    }

    /// The template, with `cluster` among its owners so that it goes when that does.
    pub async fn template_for(&self, cluster: &CapiCluster) -> Result<DynamicObject, Failure> {
        let reference = &self.pool.spec.infrastructure_ref;
        let template = self.templates.get_opt(&reference.name).await?.ok_or_else(|| {
            let message = format!("there is no {} {}", reference.kind, reference.name);
            Failure::problem(TEMPLATE_FAILED, message)
        })?;
        let mut owners = template.owner_references().to_vec();
        if owners.iter().any(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref()) {
            return Ok(template);
        }
        owners.extend(cluster.owner_ref(&()));
        let patch = json!({
            "metadata": {"ownerReferences": owners, "resourceVersion": template.resource_version()},
        });
        Ok(self.templates.patch(&reference.name, &patch_params(), &Patch::Merge(patch)).await?)
    }

    pub fn reference_to(&self, clone: &str) -> Reference {
        let ApiResource { group, kind, .. } = self.clone_kind.clone();
        Reference { api_group: group, kind, name: clone.into() }
    }

    /// The infrastructure machine for the Machine that has the metadata `machine`.
    pub fn clone_of(&self, template: &DynamicObject, machine: &ObjectMeta) -> DynamicObject {
        let part = |name| template.data.get("spec")?.get("template")?.get(name);
        let given = part("metadata").and_then(|given| ObjectMeta::deserialize(given).ok());
        let mut clone =
            DynamicObject::new(machine.name.as_deref().unwrap_or_default(), &self.clone_kind)
                .data(json!({"spec": part("spec").unwrap_or(&Value::Object(Default::default()))}));
        let ObjectMeta { labels, annotations, .. } = given.unwrap_or_default();
        (clone.metadata.labels, clone.metadata.annotations) = (labels, annotations);
        // Nothing keeps a clone up to date, so it gets none of the user's, which may change.
        let is_lasting = |(key, _): &(String, String)| {
            key.starts_with("cluster.x-k8s.io/")
                || key.starts_with("k3k-gate.io/")
                || !self.pool.spec.machine_labels.contains_key(key)
        };
        clone.labels_mut().extend(machine.labels.clone().into_iter().flatten().filter(is_lasting));
        let reference = &self.pool.spec.infrastructure_ref;
        clone.annotations_mut().extend([
            ("cluster.x-k8s.io/cloned-from-name".into(), reference.name.clone()),
            (
                "cluster.x-k8s.io/cloned-from-groupkind".into(),
                format!("{}.{INFRASTRUCTURE_GROUP}", reference.kind),
            ),
        ]);
        // Not as its controller: Cluster API gives that place to the Machine.
        clone.owner_references_mut().extend(self.pool.owner_ref(&()));
        clone
    }

    /// Whether `clone` was made for this pool.
    pub fn has_made(&self, clone: &impl Resource) -> bool {
        let uid = self.pool.metadata.uid.as_ref();
        clone.owner_references().iter().any(|owner| Some(&owner.uid) == uid)
    }
}

/// The newest that honours the best contract, as in Cluster API, and else the stored one.
fn version_to_use(crd: &CustomResourceDefinition) -> Option<&str> {
    let listed = CONTRACTS.iter().find_map(|key| crd.labels().get(*key).filter(|v| !v.is_empty()));
    let newest =
        listed.and_then(|list| list.split('_').max_by_key(|v| Version::parse(v).priority()));
    newest.or_else(|| Some(&crd.spec.versions.iter().find(|version| version.storage)?.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_the_version_from_the_contract_label() {
        for (labels, expected) in [
            (
                "{cluster.x-k8s.io/v1beta1: v1, cluster.x-k8s.io/v1beta2: v1beta2_v1alpha4}",
                "v1beta2",
            ),
            (
                "{cluster.x-k8s.io/v1beta1: v1alpha3_v1beta1, cluster.x-k8s.io/v1beta2: ''}",
                "v1beta1",
            ),
            ("{}", "v1alpha3"),
        ] {
            let versions = "[{name: v1, storage: false}, {name: v1alpha3, storage: true}]";
            let crd = format!("{{metadata: {{labels: {labels}}}, spec: {{versions: {versions}}}}}");
            assert_eq!(version_to_use(&serde_saphyr::from_str(&crd).unwrap()), Some(expected));
        }
    }
}
