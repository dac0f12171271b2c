//! A Cluster as the API server holds it, which may not be as the CRD says.

use std::borrow::Cow;
use std::ops::Deref;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::k3k::Cluster;

/// Always parses, so that one odd object cannot stop the watch of all the others.
#[derive(Clone, Debug)]
pub struct StoredCluster {
    cluster: Cluster,
    /// The paths of the fields that were left out.
    pub unreadable: Vec<String>,
}

impl<'de> Deserialize<'de> for StoredCluster {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(deserializer)?;
        let (cluster, unreadable) = Cluster::deserialize(&object)
            .map_or_else(|_| Cluster::salvage(&object), |cluster| (cluster, Vec::new()));
        Ok(Self { cluster, unreadable })
    }
}

impl Deref for StoredCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

/// The metadata holds the resourceVersion, which changes with everything else.
impl PartialEq for StoredCluster {
    fn eq(&self, other: &Self) -> bool {
        self.metadata == other.metadata
    }
}

impl Resource for StoredCluster {
    type DynamicType = ();
    type Scope = <Cluster as Resource>::Scope;

    fn kind(unit: &()) -> Cow<'_, str> {
        Cluster::kind(unit)
    }
    fn group(unit: &()) -> Cow<'_, str> {
        Cluster::group(unit)
    }
    fn version(unit: &()) -> Cow<'_, str> {
        <Cluster as Resource>::version(unit)
    }
    fn plural(unit: &()) -> Cow<'_, str> {
        Cluster::plural(unit)
    }
    fn meta(&self) -> &ObjectMeta {
        &self.cluster.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.cluster.metadata
    }
}
