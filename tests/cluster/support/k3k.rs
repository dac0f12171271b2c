//! A stand-in for k3k's controller: the objects that it makes for a Cluster, with a bare
//! kube-apiserver in place of the K3s servers.

use std::collections::BTreeSet;

use base64::prelude::*;
use serde_json::{Value, json};

use super::{ApiServer, until, yaml};

pub const CLUSTER: &str = "k3k.io/v1beta1/Cluster";
/// The password in each Cluster's token Secret.
pub const SERVER_TOKEN: &str = "0123456789abcdef0123456789abcdef";
/// Tests never dial a ClusterIP, so every reconciler under test needs this setting.
pub const GUESTS_ON_LOOPBACK: &str = "guests: {address: kubeconfig}";

impl ApiServer {
    /// Creates the Cluster `team/<name>` and provisions it on `guest`.
    pub async fn create_cluster(&self, name: &str, spec: &str, guest: &ApiServer) {
        self.apply(json!({
            "apiVersion": "k3k.io/v1beta1", "kind": "Cluster",
            "metadata": {"name": name, "namespace": "team"}, "spec": yaml(spec),
        }))
        .await;
        self.provision(&format!("team/{name}"), guest).await;
    }

    /// One pass of k3k over a stored Cluster, except for the guest's endpoints. Like k3k, it issues
    /// a new kubeconfig each time.
    pub async fn provision(&self, object: &str, guest: &ApiServer) {
        let cluster = self.get(CLUSTER, object).await.unwrap();
        let service = self.apply(service(&cluster)).await;
        let ip = service["spec"]["clusterIP"].as_str().unwrap();
        let bootstrap = json!({
            "serverCA": {"Content": guest.server_ca.0.certificate},
            "serverCAKey": {"Content": guest.server_ca.0.key},
            "clientCA": {"Content": guest.client_ca.0.certificate},
            "clientCAKey": {"Content": guest.client_ca.0.key},
        });
        let first = config(&cluster, ip);
        let mut joining = first.clone();
        joining["server"] = format!("https://{ip}").into();
        for (suffix, key, value) in [
            ("token", "token", SERVER_TOKEN.to_owned()),
            ("init-server-config", "config.yaml", first.to_string()),
            ("server-config", "config.yaml", joining.to_string()),
            ("bootstrap", "bootstrap", bootstrap.to_string()),
            ("kubeconfig", "kubeconfig.yaml", guest.new_admin_kubeconfig().to_string()),
        ] {
            let (metadata, data) = (metadata(&cluster, suffix), BASE64_STANDARD.encode(value));
            self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {key: data}}))
                .await;
        }
        let status = json!({
            "phase": "Ready", "hostVersion": "v1.34.1", "tlsSANs": first["tls-san"],
            "clusterCIDR": first["cluster-cidr"], "serviceCIDR": first["service-cidr"],
        });
        self.patch_status(CLUSTER, object, status).await;
    }

    /// Waits until a condition is as `expected`, such as `True/Published`, for the object's
    /// current generation. Returns its message.
    pub async fn condition(&self, kind: &str, object: &str, name: &str, expected: &str) -> String {
        until(&format!("{name} of {object} to be {expected}"), async || {
            let object = self.get(kind, object).await.unwrap_or_default();
            let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            let condition = conditions.find(|c| c["type"] == name).cloned().unwrap_or_default();
            let text = |key: &str| condition[key].as_str().unwrap_or_default().to_owned();
            let is_met = format!("{}/{}", text("status"), text("reason")) == expected
                && condition["observedGeneration"] == object["metadata"]["generation"];
            if is_met { Ok(text("message")) } else { Err(object["status"].clone()) }
        })
        .await
    }

    /// One key of a Secret, decoded.
    pub async fn secret(&self, object: &str, key: &str) -> Option<String> {
        let secret = self.get("v1/Secret", object).await?;
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).unwrap()).ok()
    }

    /// Whom this server takes the bearer of `token` for. A K3s token is sent without its CA hash.
    pub async fn user_of(&self, token: &str) -> Option<Value> {
        let mut kubeconfig = self.new_admin_kubeconfig();
        kubeconfig["users"][0]["user"] = json!({"token": token.rsplit("::").next()});
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let request = hyper::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
            .header("content-type", "application/json")
            .body(review.to_string().into_bytes());
        match Self::client_for(&kubeconfig).await.request::<Value>(request.unwrap()).await {
            Ok(review) => Some(review["status"]["userInfo"].clone()),
            Err(kube::Error::Api(status)) if status.code == 401 => None,
            Err(error) => panic!("{error}"),
        }
    }
}

fn metadata(cluster: &Value, suffix: &str) -> Value {
    let owner = &cluster["metadata"];
    json!({
        "name": format!("k3k-{}-{suffix}", owner["name"].as_str().unwrap()),
        "namespace": owner["namespace"],
        "ownerReferences": [{
            "apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "controller": true,
            "name": owner["name"], "uid": owner["uid"],
        }],
    })
}

fn service(cluster: &Value) -> Value {
    let expose = &cluster["spec"]["expose"];
    let kind = match (expose.get("loadBalancer"), expose.get("nodePort")) {
        (Some(_), _) => "LoadBalancer",
        (_, Some(_)) => "NodePort",
        _ => "ClusterIP",
    };
    let mut port = json!({"name": "k3s-server-port", "port": 443, "targetPort": 6443});
    if let Some(node_port) = expose.pointer("/nodePort/serverPort") {
        port["nodePort"] = node_port.clone();
    }
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": metadata(cluster, "service"),
        "spec": {
            "type": kind, "ports": [port, {"name": "k3s-etcd-port", "port": 2379}],
            "selector": {"cluster": cluster["metadata"]["name"], "role": "server"},
        },
    })
}

fn config(cluster: &Value, service_ip: &str) -> Value {
    let spec = &cluster["spec"];
    let service = metadata(cluster, "service");
    let [name, namespace] = ["name", "namespace"].map(|key| service[key].as_str().unwrap());
    let mut sans = BTreeSet::from([service_ip.into(), name.into(), format!("{name}.{namespace}")]);
    let given = spec["tlsSANs"].as_array().into_iter().flatten();
    sans.extend(given.map(|san| san.as_str().unwrap().to_owned()));
    let mut config = yaml(match spec["mode"].as_str() {
        Some("virtual") => "{cluster-cidr: 10.52.0.0/16, service-cidr: 10.53.0.0/16}",
        Some("hcp") => {
            "{cluster-cidr: 10.52.0.0/16, service-cidr: 10.53.0.0/16, disable-agent: true,
              egress-selector-mode: cluster, kube-apiserver-arg: [endpoint-reconciler-type=none]}"
        }
        _ => {
            "{cluster-cidr: 10.42.0.0/16, service-cidr: 10.43.0.0/16, disable-agent: true,
              egress-selector-mode: disabled, disable: [servicelb, traefik, metrics-server, local-storage]}"
        }
    });
    let from_spec = json!({"cluster-init": true, "token": SERVER_TOKEN, "tls-san": sans});
    json_patch::merge(&mut config, &from_spec);
    for (key, field) in [
        ("cluster-cidr", "clusterCIDR"),
        ("service-cidr", "serviceCIDR"),
        ("cluster-dns", "clusterDNS"),
    ] {
        if let Some(value) = spec.get(field) {
            config[key] = value.clone();
        }
    }
    config
}
