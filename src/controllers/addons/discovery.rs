//! Where a guest serves each kind. It is asked afresh on each pass, since add-ons bring CRDs.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};

use super::kind::ObjectId;
use crate::k3k::syntax::is_dns_label;

pub struct Discovery {
    guest: Client,
    by_api_version: HashMap<String, Vec<Served>>,
}

/// Far more than a real group has. The guest is a tenant's, so little of its answer is kept.
const MAX_KINDS: usize = 500;

struct Served {
    kind: String,
    plural: String,
    namespaced: bool,
}

impl Served {
    /// `None` for a subresource.
    fn of(APIResource { kind, name, namespaced, .. }: APIResource) -> Option<Self> {
        (is_dns_label(&name) && kind.len() <= 63).then_some(Self { kind, plural: name, namespaced })
    }
}

impl Discovery {
    pub fn new(guest: Client) -> Self {
        Self { guest, by_api_version: HashMap::new() }
    }

    /// `None` if the guest does not serve the kind in that version.
    pub async fn api(&mut self, id: &ObjectId) -> kube::Result<Option<Api<DynamicObject>>> {
        if !self.by_api_version.contains_key(&id.api_version) {
            let listed = match id.group() {
                "" => self.guest.list_core_api_resources(&id.api_version).await,
                _ => self.guest.list_api_group_resources(&id.api_version).await,
            };
            let resources = match listed {
                Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                listed => listed?.resources,
            };
            let kinds = resources.into_iter().filter_map(Served::of).take(MAX_KINDS);
            self.by_api_version.insert(id.api_version.clone(), kinds.collect());
        }
        let mut resources = self.by_api_version.get(&id.api_version).into_iter().flatten();
        let found = resources.find(|found| found.kind == id.kind);
        Ok(found.map(|found| {
            let version = id.api_version.rsplit('/').next().unwrap_or_default();
            let kind = GroupVersionKind::gvk(id.group(), version, &id.kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &found.plural);
            match found.namespaced {
                true => Api::namespaced_with(self.guest.clone(), id.namespace(), &resource),
                false => Api::all_with(self.guest.clone(), &resource),
            }
        }))
    }

    /// For an object that was applied in a version that may have gone since.
    pub async fn api_in_any_version(
        &mut self,
        id: &ObjectId,
    ) -> kube::Result<Option<Api<DynamicObject>>> {
        if let Some(api) = self.api(id).await? {
            return Ok(Some(api));
        }
        let groups = self.guest.list_api_groups().await?.groups.into_iter();
        for version in groups.filter(|group| group.name == id.group()).flat_map(|g| g.versions) {
            let id = ObjectId { api_version: version.group_version, ..id.clone() };
            if let Some(api) = self.api(&id).await? {
                return Ok(Some(api));
            }
        }
        Ok(None)
    }

    pub fn forget(&mut self, id: &ObjectId) {
        self.by_api_version.remove(&id.api_version);
    }
}
