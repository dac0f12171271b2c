//! Reads the ConfigMaps and Secrets that an add-on names, from its own namespace.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use super::bundle::{File, Object, Origin};
use super::kind::{GuestAddon, Manifests, SecretCopy};
use crate::controllers::Context;
use crate::controllers::status::Failure;
use crate::text::quoted;

const SOURCE_MISSING: &str = "SourceMissing";

type Data = BTreeMap<String, ByteString>;

/// The manifests' files, and the copies of the Secrets.
pub async fn read(
    context: &Context,
    addon: &GuestAddon,
) -> Result<(Vec<File>, Vec<Object>), Failure> {
    let host = Sources { context, namespace: addon.namespace().unwrap_or_default() };
    let (mut files, mut copies) = (Vec::new(), Vec::new());
    for manifests in &addon.spec.manifests {
        files.extend(host.files(manifests).await?);
    }
    for copy in &addon.spec.secrets {
        copies.push(host.copy(copy).await?);
    }
    Ok((files, copies))
}

struct Sources<'a> {
    context: &'a Context,
    namespace: String,
}

impl Sources<'_> {
    async fn files(&self, manifests: &Manifests) -> Result<Vec<File>, Failure> {
        let (origin, data) = match &manifests.config_map {
            Some(name) => self.config_map(name).await?,
            None => {
                let secret = self.secret(manifests.secret.as_deref().unwrap_or_default()).await?;
                (Origin::of(&secret), secret.data.unwrap_or_default())
            }
        };
        let files = chosen(&origin, data, manifests.key.as_slice())?.into_iter();
        Ok(files.map(|(key, bytes)| File { origin: origin.clone(), key, bytes: bytes.0 }).collect())
    }

    async fn copy(&self, copy: &SecretCopy) -> Result<Object, Failure> {
        let secret = self.secret(&copy.from).await?;
        let origin = Origin::of(&secret);
        let data = chosen(&origin, secret.data.unwrap_or_default(), &copy.keys)?;
        // A type demands keys, which a part of the Secret may lack.
        let kind = secret.type_.filter(|_| copy.keys.is_empty());
        Ok(Object::secret(origin, &copy.to.namespace, &copy.to.name, kind, &data))
    }

    async fn config_map(&self, name: &str) -> Result<(Origin, Data), Failure> {
        let map = self.context.api::<ConfigMap>(&self.namespace).get_opt(name).await?;
        let map = map.ok_or_else(|| absent("ConfigMap", name))?;
        let origin = Origin::of(&map);
        let texts =
            map.data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into())));
        Ok((origin, texts.chain(map.binary_data.into_iter().flatten()).collect()))
    }

    async fn secret(&self, name: &str) -> Result<Secret, Failure> {
        let secret = self.context.api::<Secret>(&self.namespace).get_opt(name).await?;
        secret.ok_or_else(|| absent("Secret", name))
    }
}

fn absent(kind: &str, name: &str) -> Failure {
    let message = format!("there is no {kind} {} in this namespace", quoted(name));
    Failure::problem(SOURCE_MISSING, message)
}

/// The entries of `keys`, or all of them if none is given.
fn chosen(origin: &Origin, mut data: Data, keys: &[String]) -> Result<Data, Failure> {
    let missing = |what: String| Err(Failure::problem(SOURCE_MISSING, format!("{origin} {what}")));
    for key in keys {
        match data.get(key) {
            None => return missing(format!("has no key {}", quoted(key))),
            Some(value) if value.0.is_empty() => {
                return missing(format!("has nothing under the key {}", quoted(key)));
            }
            Some(_) => {}
        }
    }
    if data.values().all(|value| value.0.is_empty()) {
        return missing("is empty".into());
    }
    data.retain(|key, _| keys.is_empty() || keys.contains(key));
    Ok(data)
}
