//! In the guest: the proxy's ServiceAccount, whom it may impersonate, and the groups' roles.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, RoleRef, Subject};
use kube::api::{DeleteParams, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};

use super::kind::{LABEL, PrivateAccess};
use crate::controllers::apply::{Object, apply, delete};
use crate::guest::Guest;

const NAMESPACE: &str = "kube-system";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Makes the guest's RBAC match the spec, and returns the ServiceAccount.
pub async fn ensure(guest: &Guest, access: &PrivateAccess) -> kube::Result<ServiceAccount> {
    let (api, wanted) = (Api::all(guest.client.clone()), bindings(access));
    // What takes rights away comes first, so that no later failure leaves them in place.
    prune(&api, access, &wanted).await?;
    put(&Api::all(guest.client.clone()), &impersonator(access)).await?;
    for binding in &wanted {
        put(&api, binding).await?;
    }
    put(&accounts(guest), &account(access)).await
}

/// Removes all that [`ensure`] made. Every token is tied to the ServiceAccount, and dies with it.
pub async fn revoke(guest: &Guest, access: &PrivateAccess) -> kube::Result<()> {
    let (name, params) = (name(access), DeleteParams::default());
    accounts(guest).delete_opt(&name, &params).await?;
    Api::<ClusterRole>::all(guest.client.clone()).delete_opt(&name, &params).await?;
    prune(&Api::all(guest.client.clone()), access, &[]).await
}

/// A role that the spec grants and the guest does not have. RBAC accepts a binding to one.
pub async fn missing_role<'a>(
    guest: &Guest,
    access: &'a PrivateAccess,
) -> kube::Result<Option<&'a str>> {
    let roles = Api::<ClusterRole>::all(guest.client.clone());
    for role in groups_by_role(access).into_keys() {
        if roles.get_metadata_opt(role).await?.is_none() {
            return Ok(Some(role));
        }
    }
    Ok(None)
}

pub fn accounts(guest: &Guest) -> Api<ServiceAccount> {
    Api::namespaced(guest.client.clone(), NAMESPACE)
}

async fn put<K: Object>(api: &Api<K>, wanted: &K) -> kube::Result<K> {
    apply(api, api.get_opt(&wanted.name_any()).await?, wanted).await
}

/// Deletes our bindings that are not `wanted`.
async fn prune(
    api: &Api<ClusterRoleBinding>,
    access: &PrivateAccess,
    wanted: &[ClusterRoleBinding],
) -> kube::Result<()> {
    let ours = ListParams::default().labels(&format!("{LABEL}={}", access.object_name()));
    for live in api.list(&ours).await? {
        // A binding's role cannot be changed, so one with another role has to go.
        let is_it = |wanted: &ClusterRoleBinding| {
            wanted.metadata.name == live.metadata.name && wanted.role_ref == live.role_ref
        };
        if !wanted.iter().any(is_it) {
            delete(api, &live).await?;
        }
    }
    Ok(())
}

fn name(access: &PrivateAccess) -> String {
    format!("{}-{}", crate::NAME, access.object_name())
}

fn metadata(access: &PrivateAccess, name: String) -> ObjectMeta {
    let labels = [(LABEL.into(), access.object_name())].into();
    ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() }
}

fn account(access: &PrivateAccess) -> ServiceAccount {
    ServiceAccount { metadata: metadata(access, name(access)), ..ServiceAccount::default() }
}

fn impersonator(access: &PrivateAccess) -> ClusterRole {
    let rule = |resource: &str, resource_names| PolicyRule {
        api_groups: Some(vec![String::new()]),
        resources: Some(vec![resource.into()]),
        resource_names,
        verbs: vec!["impersonate".into()],
        ..PolicyRule::default()
    };
    let groups: BTreeSet<_> = access.spec.groups.iter().map(|group| group.name.clone()).collect();
    // Users go by their NetBird IDs, which we do not know.
    let mut rules = vec![rule("users", None)];
    // To RBAC, no names means every name.
    if !groups.is_empty() {
        rules.push(rule("groups", Some(groups.into_iter().collect())));
    }
    ClusterRole {
        metadata: metadata(access, name(access)),
        rules: Some(rules),
        ..ClusterRole::default()
    }
}

/// One for the proxy, and one for each role that is granted.
fn bindings(access: &PrivateAccess) -> Vec<ClusterRoleBinding> {
    let binding = |name, role: &str, subjects| ClusterRoleBinding {
        metadata: metadata(access, name),
        role_ref: RoleRef { api_group: RBAC.into(), kind: "ClusterRole".into(), name: role.into() },
        subjects: Some(subjects),
    };
    let name = name(access);
    let proxy = Subject {
        kind: "ServiceAccount".into(),
        name: name.clone(),
        namespace: Some(NAMESPACE.into()),
        api_group: None,
    };
    let group = |name: &str| Subject {
        kind: "Group".into(),
        name: name.into(),
        namespace: None,
        api_group: Some(RBAC.into()),
    };
    let granted = groups_by_role(access).into_iter().map(|(role, groups)| {
        binding(format!("{name}:{role}"), role, groups.into_iter().map(group).collect())
    });
    granted.chain([binding(name.clone(), &name, vec![proxy])]).collect()
}

fn groups_by_role(access: &PrivateAccess) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut by_role = BTreeMap::<_, BTreeSet<_>>::new();
    for group in &access.spec.groups {
        if let Some(role) = &group.cluster_role {
            by_role.entry(role.as_str()).or_default().insert(group.name.as_str());
        }
    }
    by_role
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_groups_is_not_every_group() {
        let rules = impersonator(&PrivateAccess::with_groups("[]")).rules.unwrap();
        let resources: Vec<_> =
            rules.into_iter().flat_map(|rule| rule.resources.unwrap()).collect();
        assert_eq!(resources, ["users"]);
    }

    #[test]
    fn groups_may_share_a_role_and_have_several() {
        let access = PrivateAccess::with_groups(
            "[{name: b, clusterRole: view}, {name: a, clusterRole: view}, {name: a, clusterRole: edit}, {name: All}]",
        );
        let expected = [("edit", ["a"].into()), ("view", ["a", "b"].into())];
        assert_eq!(groups_by_role(&access), expected.into());
    }
}
