//! A proxy pod: what the kubelet would give it, and the requests that it would forward.

use std::collections::BTreeMap;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::ApiServer;

/// Where the proxy looks for `token` and `ca.crt`.
const FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Pod {
    pub template: Value,
    /// The variables that come from Secrets.
    pub env: BTreeMap<String, String>,
    pub token: String,
    ca: String,
}

impl Pod {
    /// Reads the credentials once, through the pod's own mounts and references.
    pub async fn start(host: &ApiServer, deployment: Value) -> Self {
        let template = deployment["spec"]["template"].clone();
        let container = &template["spec"]["containers"][0];
        let read = async |secret: &Value, key: &str| {
            host.secret(&format!("team/{}", secret.as_str().unwrap()), key).await.unwrap()
        };
        let mount = find(&container["volumeMounts"], "mountPath", &FOLDER.into());
        let volume = find(&template["spec"]["volumes"], "name", &mount["name"]);
        let secret = &volume["secret"]["secretName"];
        let (token, ca) = (read(secret, "token").await, read(secret, "ca.crt").await);
        let mut env = BTreeMap::new();
        for variable in container["env"].as_array().unwrap() {
            if let Some(source) = variable.pointer("/valueFrom/secretKeyRef") {
                let value = read(&source["name"], source["key"].as_str().unwrap()).await;
                env.insert(variable["name"].as_str().unwrap().to_owned(), value);
            }
        }
        Self { template, env, token, ca }
    }

    /// The guest's status code for a GET by a NetBird user in `groups`.
    pub async fn forward(&self, guest: &ApiServer, groups: &[&str], path: &str) -> u16 {
        let mut kubeconfig = guest.new_admin_kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"token": self.token});
        kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"] =
            BASE64_STANDARD.encode(&self.ca).into();
        let mut request = hyper::Request::get(path).header("Impersonate-User", "netbird-user-id");
        for group in groups {
            request = request.header("Impersonate-Group", group.as_bytes());
        }
        let client = ApiServer::client_for(&kubeconfig).await;
        match client.request_text(request.body(Vec::new()).unwrap()).await {
            Ok(_) => 200,
            Err(kube::Error::Api(status)) => status.code,
            Err(error) => panic!("{error}"),
        }
    }

    pub fn claims(&self) -> Value {
        let payload = BASE64_URL_SAFE_NO_PAD.decode(self.token.split('.').nth(1).unwrap());
        serde_json::from_slice(&payload.unwrap()).unwrap()
    }

    /// How many seconds the token was issued for.
    pub fn token_life(&self) -> i64 {
        let claims = self.claims();
        claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap()
    }
}

fn find<'a>(list: &'a Value, key: &str, value: &Value) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|item| item[key] == *value);
    found.unwrap_or_else(|| panic!("no {key}: {value} in {list}"))
}
