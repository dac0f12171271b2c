//! etcd and kube-apiserver on loopback.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Authority, Outcome, Process, eventually, free_port, run, tool, until, yaml};

pub struct ApiServer {
    pub client: kube::Client,
    pub port: u16,
    /// As in K3s, one CA signs the serving certificate and another the clients'.
    pub server_ca: Authority,
    pub client_ca: Authority,
    /// `None` while stopped.
    pub process: Option<Process>,
    flags: Vec<String>,
    _etcd: Process,
    folder: TempDir,
}

impl ApiServer {
    /// A host with k3k's CRDs (from `K3K_CRDS`, else our stand-ins) and the namespace `team`.
    pub async fn host() -> Self {
        let host = Self::start(&[], &[]).await;
        host.install_crds(&Self::k3k_crds()).await;
        host.apply("{apiVersion: v1, kind: Namespace, metadata: {name: team}}").await;
        host
    }

    pub fn k3k_crds() -> PathBuf {
        std::env::var_os("K3K_CRDS").map_or_else(Self::stand_in_crds, PathBuf::from)
    }

    pub fn stand_in_crds() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/crds")
    }

    /// An empty server whose certificate covers loopback and `sans`. `flags` override ours.
    pub async fn start(sans: &[&str], flags: &[&str]) -> Self {
        let _ = std::sync::Arc::unwrap_or_clone(super::client::crypto()).install_default();
        let folder = TempDir::new().unwrap();
        let (server_ca, client_ca) = (Authority::new("server-ca"), Authority::new("client-ca"));
        fs::write(folder.path().join("client-ca.crt"), &client_ca.0.certificate).unwrap();
        let accounts = Authority::new("accounts").0;
        fs::write(folder.path().join("accounts.crt"), accounts.certificate).unwrap();
        fs::write(folder.path().join("accounts.key"), accounts.key).unwrap();

        let [etcd_url, peer_url] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
        let etcd = Process::spawn(
            tool("etcd")
                .current_dir(&folder)
                .args([
                    "--data-dir=etcd",
                    "--unsafe-no-fsync",
                    "--heartbeat-interval=20",
                    "--election-timeout=100",
                ])
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
                .args(["--listen-peer-urls", &peer_url]),
            folder.path().join("etcd.log"),
        );

        let port = free_port();
        let mut all_flags =
            vec![format!("--etcd-servers={etcd_url}"), format!("--secure-port={port}")];
        all_flags.extend(FLAGS.iter().chain(flags).map(ToString::to_string));
        let kubeconfig = admin_kubeconfig(port, &server_ca, &client_ca);
        fs::write(folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        let client = Self::client_for(&kubeconfig).await;
        let mut server = Self {
            client,
            port,
            server_ca,
            client_ca,
            process: None,
            flags: all_flags,
            _etcd: etcd,
            folder,
        };
        server.reissue_certificate(sans);
        server.resume().await;
        server
    }

    /// Takes effect for new connections within a minute, or at the next start.
    pub fn reissue_certificate(&self, sans: &[&str]) {
        let pair =
            self.server_ca.serving(&sans.iter().map(ToString::to_string).collect::<Vec<_>>());
        fs::write(self.path("tls.crt"), pair.certificate).unwrap();
        fs::write(self.path("tls.key"), pair.key).unwrap();
    }

    /// Kills kube-apiserver; etcd keeps its data.
    pub fn stop(&mut self) {
        self.process = None;
    }

    pub async fn resume(&mut self) {
        let mut command = tool("kube-apiserver");
        let mut process = Process::spawn(
            command.current_dir(&self.folder).args(&self.flags),
            self.path("apiserver.log"),
        );
        for path in ["/readyz", "/api/v1/namespaces/default/services/kubernetes"] {
            until(path, async || {
                process.assert_running();
                self.raw(path).await
            })
            .await;
        }
        self.process = Some(process);
    }

    pub async fn install_crds(&self, path: &Path) {
        self.kubectl(&["apply", "--server-side", "-f", path.to_str().unwrap()], "").await.ok();
        eventually("the CRDs to be established", async || {
            let crds = self.list("apiextensions.k8s.io/v1/CustomResourceDefinition", "").await;
            let is_established = |crd: &Value| {
                let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
                conditions.any(|c| c["type"] == "Established" && c["status"] == "True")
            };
            crds.iter().all(is_established).then_some(())
        })
        .await;
    }

    /// A file in this server's scratch folder. `kubeconfig` is the admin's.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A kubeconfig with a freshly issued admin certificate, all inline.
    pub fn new_admin_kubeconfig(&self) -> Value {
        admin_kubeconfig(self.port, &self.server_ca, &self.client_ca)
    }

    pub async fn client_for(kubeconfig: &Value) -> kube::Client {
        let kubeconfig = Kubeconfig::from_yaml(&kubeconfig.to_string()).unwrap();
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        config.unwrap().try_into().unwrap()
    }

    /// Runs real kubectl as the admin.
    pub async fn kubectl(&self, args: &[&str], stdin: &str) -> Outcome {
        let mut command = tool("kubectl");
        command
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("KUBECACHEDIR", self.path("cache"))
            .args(args);
        // kubectl before 1.33 takes anything that starts with a brace for JSON.
        let is_flow_yaml = stdin.starts_with('{') && serde_json::from_str::<Value>(stdin).is_err();
        run(command, if is_flow_yaml { yaml(stdin).to_string() } else { stdin.into() }).await
    }
}

const FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.43.0.0/16",
    "--tls-cert-file=tls.crt",
    "--tls-private-key-file=tls.key",
    "--client-ca-file=client-ca.crt",
    "--service-account-key-file=accounts.crt",
    "--service-account-signing-key-file=accounts.key",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--authorization-mode=RBAC",
    "--enable-bootstrap-token-auth",
    // No controller makes the `default` ServiceAccount that this plugin would ask of every pod.
    "--disable-admission-plugins=ServiceAccount",
];

fn admin_kubeconfig(port: u16, server_ca: &Authority, client_ca: &Authority) -> Value {
    let admin = client_ca.client("admin", "system:masters");
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "contexts": [{"name": "default", "context": {"cluster": "default", "user": "default"}}],
        "clusters": [{"name": "default", "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority-data": BASE64_STANDARD.encode(&server_ca.0.certificate),
        }}],
        "users": [{"name": "default", "user": {
            "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
            "client-key-data": BASE64_STANDARD.encode(admin.key),
        }}],
    })
}
