//! Reading and writing objects of any kind as the admin, quicker than through kubectl.
//!
//! A kind is written `v1/Secret` or `k3k.io/v1beta1/Cluster`, and an object `namespace/name` or `name`.

use std::fmt::Display;

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, to_value};

use super::{ApiServer, yaml};

impl ApiServer {
    /// Server-side apply of YAML or JSON.
    pub async fn apply(&self, manifest: impl Display) -> Value {
        self.try_apply(&manifest).await.unwrap_or_else(|error| panic!("{error}\n{manifest}"))
    }

    pub async fn try_apply(&self, manifest: impl Display) -> kube::Result<Value> {
        let object = yaml(&manifest.to_string());
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let api = self.api(
            &format!("{}/{}", text("/apiVersion"), text("/kind")),
            text("/metadata/namespace"),
        );
        let params = PatchParams::apply("test").force();
        api.patch(text("/metadata/name"), &params, &Patch::Apply(&object)).await.map(json)
    }

    pub async fn get(&self, kind: &str, object: &str) -> Option<Value> {
        let (api, name) = self.locate(kind, object);
        api.get_opt(name).await.unwrap().map(json)
    }

    /// An empty namespace means all of them.
    pub async fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        self.api(kind, namespace)
            .list(&Default::default())
            .await
            .unwrap()
            .into_iter()
            .map(json)
            .collect()
    }

    /// A merge patch, as YAML or JSON.
    pub async fn patch(&self, kind: &str, object: &str, patch: impl Display) -> Value {
        let (api, name) = self.locate(kind, object);
        json(
            api.patch(name, &Default::default(), &Patch::Merge(yaml(&patch.to_string())))
                .await
                .unwrap(),
        )
    }

    /// Merges `status` into the status subresource.
    pub async fn patch_status(&self, kind: &str, object: &str, status: impl Display) -> Value {
        let (api, name) = self.locate(kind, object);
        let patch = Patch::Merge(serde_json::json!({"status": yaml(&status.to_string())}));
        json(api.patch_status(name, &Default::default(), &patch).await.unwrap())
    }

    pub async fn delete(&self, kind: &str, object: &str) {
        let (api, name) = self.locate(kind, object);
        api.delete(name, &Default::default()).await.unwrap();
    }

    /// The body of a GET.
    pub async fn raw(&self, path: &str) -> kube::Result<String> {
        self.client.request_text(hyper::Request::get(path).body(Vec::new()).unwrap()).await
    }

    pub fn api(&self, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            "" => Api::all_with(self.client.clone(), &resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, &resource),
        }
    }

    fn locate<'a>(&self, kind: &str, object: &'a str) -> (Api<DynamicObject>, &'a str) {
        let (namespace, name) = object.split_once('/').unwrap_or(("", object));
        (self.api(kind, namespace), name)
    }
}

fn json(object: DynamicObject) -> Value {
    to_value(object).unwrap()
}
