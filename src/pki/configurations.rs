//! Our two webhook configurations: whom they dial, and whom they trust.

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::certificate::Certificate;
use crate::NAME;

pub fn apis(client: &kube::Client) -> [Api<DynamicObject>; 2] {
    [
        ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
        ApiResource::erase::<MutatingWebhookConfiguration>(&()),
    ]
    .map(|kind| Api::all_with(client.clone(), &kind))
}

pub fn service_host(service: &str, namespace: &str) -> String {
    format!("{service}.{namespace}.svc")
}

pub struct Configuration {
    api: Api<DynamicObject>,
    resource_version: Option<String>,
    webhooks: Vec<Webhook>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Webhook {
    name: String,
    client_config: WebhookClientConfig,
}

impl Configuration {
    /// Those that exist, without the webhooks that call an installation in another namespace.
    pub async fn read_all(client: &kube::Client, namespace: &str) -> anyhow::Result<Vec<Self>> {
        let mut all = Vec::new();
        for api in apis(client) {
            let object = api.get_opt(NAME).await.context("cannot read a webhook configuration")?;
            let Some(object) = object else { continue };
            let mut webhooks =
                object.data.get("webhooks").map_or(Ok(Vec::new()), Vec::<Webhook>::deserialize)?;
            webhooks.retain(|webhook| {
                let service = webhook.client_config.service.as_ref();
                service.is_none_or(|service| service.namespace == namespace)
            });
            all.push(Self { api, resource_version: object.metadata.resource_version, webhooks });
        }
        Ok(all)
    }

    /// The names that the API server expects in our certificate.
    pub fn hosts(&self) -> impl Iterator<Item = String> {
        self.webhooks.iter().filter_map(|Webhook { client_config, .. }| {
            if let Some(service) = &client_config.service {
                return Some(service_host(&service.name, &service.namespace));
            }
            let url: hyper::Uri = client_config.url.as_ref()?.parse().ok()?;
            let host = url.host()?.trim_matches(['[', ']']);
            // No certificate could cover any other, and each pass would issue one in vain.
            rustls::pki_types::ServerName::try_from(host).is_ok().then(|| host.to_owned())
        })
    }

    pub fn trusted(&self) -> impl Iterator<Item = Certificate> {
        let bundles = self.webhooks.iter().filter_map(|hook| hook.client_config.ca_bundle.as_ref());
        bundles.flat_map(|bundle| Certificate::parse_all(&bundle.0).unwrap_or_default())
    }

    /// Fails with a conflict if the configuration has changed since it was read.
    pub async fn publish(&self, bundle: String) -> anyhow::Result<()> {
        let bundle = ByteString(bundle.into_bytes());
        let changes: Vec<_> = self
            .webhooks
            .iter()
            .filter(|webhook| webhook.client_config.ca_bundle.as_ref() != Some(&bundle))
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        if changes.is_empty() {
            return Ok(());
        }
        let patch =
            json!({"metadata": {"resourceVersion": self.resource_version}, "webhooks": changes});
        let params = PatchParams { field_manager: Some(NAME.into()), ..Default::default() };
        let written = self.api.patch(NAME, &params, &Patch::Strategic(patch)).await;
        let kind = written.context("cannot write a caBundle")?.types.unwrap_or_default().kind;
        tracing::info!(%kind, "published the CA bundle");
        Ok(())
    }
}
