//! `k3k-gate serve`, as a child process.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::*;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{ApiServer, Authority, Process, free_port, until};

/// The binary under test.
pub fn k3k_gate(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_k3k-gate"));
    command.args(args);
    command
}

pub struct Gate {
    pub process: Process,
    pub port: u16,
    pub admin_port: u16,
    /// Signed the pair in `tls.crt` and `tls.key`.
    pub ca: Authority,
    folder: TempDir,
}

pub struct Builder {
    command: Command,
    settings: String,
    uses_certificate_files: bool,
}

impl Gate {
    /// Webhook and reconciler, as the admin of `host`.
    pub fn on(host: &ApiServer) -> Builder {
        let mut command = k3k_gate(&["serve"]);
        command.env("KUBECONFIG", host.path("kubeconfig"));
        Builder { command, settings: "{}".into(), uses_certificate_files: true }
    }

    /// The webhook with no API server.
    pub fn alone() -> Builder {
        Builder {
            command: k3k_gate(&["serve", "--no-host"]),
            settings: "{}".into(),
            uses_certificate_files: true,
        }
    }

    /// A file in this process's scratch folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The status and body of a GET on the admin port.
    pub async fn admin(&self, path: &str) -> std::io::Result<(u16, String)> {
        let mut stream = TcpStream::connect(("127.0.0.1", self.admin_port)).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await?;
        let (head, body) = reply.split_once("\r\n\r\n").ok_or(std::io::ErrorKind::UnexpectedEof)?;
        Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned()))
    }

    /// The sum of the series whose line starts with `prefix`.
    pub async fn metric(&self, prefix: &str) -> f64 {
        let (_, text) = self.admin("/metrics").await.unwrap();
        let series = text.lines().filter(|line| line.starts_with(prefix));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub async fn ready(&mut self) {
        until("k3k-gate to be ready", async || {
            self.process.assert_running();
            match self.admin("/readyz").await {
                Ok((200, _)) => Ok(()),
                other => Err(other),
            }
        })
        .await;
    }

    /// Puts both webhooks in front of `host`, failing closed, and waits until they are called.
    pub async fn register(&self, host: &ApiServer) {
        for (kind, route) in [("Mutating", "mutate"), ("Validating", "validate")] {
            let rule = |group, resource| json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]});
            host.apply(json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": format!("{kind}WebhookConfiguration"),
                "metadata": {"name": "k3k-gate"},
                "webhooks": [{
                    "name": format!("{route}.k3k-gate.io"),
                    "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail", "timeoutSeconds": 30,
                    "rules": [rule("k3k.io", "clusters"), rule("k3k-gate.io", "*")],
                    "clientConfig": {
                        "url": format!("https://127.0.0.1:{}/{route}", self.port),
                        "caBundle": BASE64_STANDARD.encode(&self.ca.0.certificate),
                    },
                }],
            }))
            .await;
        }
        let probe = "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: probe, namespace: default}}";
        for route in ["mutate", "validate"] {
            let reviews = format!("k3k_gate_reviews_total{{route=\"{route}\"");
            until("the API server to call the webhook", async || {
                let outcome = host
                    .kubectl(&["create", "--dry-run=server", "--validate=false", "-f-"], probe)
                    .await;
                if self.metric(&reviews).await > 0.0 { Ok(()) } else { Err(outcome) }
            })
            .await;
        }
    }
}

impl Builder {
    /// The settings file, as YAML.
    pub fn settings(mut self, settings: &str) -> Self {
        self.settings = settings.into();
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_certificate_files(mut self) -> Self {
        self.uses_certificate_files = false;
        self
    }

    pub async fn start(self) -> Gate {
        let mut gate = self.spawn();
        gate.ready().await;
        gate
    }

    /// Starts it without waiting for it to be ready.
    pub fn spawn(mut self) -> Gate {
        let (folder, ca) = (TempDir::new().unwrap(), Authority::new("webhook-ca"));
        let (port, admin_port) = (free_port(), free_port());
        fs::write(folder.path().join("settings.yaml"), self.settings).unwrap();
        self.command.current_dir(&folder).args([
            "--config=settings.yaml",
            &format!("--listen=127.0.0.1:{port}"),
            &format!("--admin-listen=127.0.0.1:{admin_port}"),
        ]);
        if self.uses_certificate_files {
            let pair = ca.serving(&[]);
            fs::write(folder.path().join("tls.crt"), pair.certificate).unwrap();
            fs::write(folder.path().join("tls.key"), pair.key).unwrap();
            self.command.args(["--tls-cert=tls.crt", "--tls-key=tls.key"]);
        }
        let process = Process::spawn(&mut self.command, folder.path().join("k3k-gate.log"));
        Gate { process, port, admin_port, ca, folder }
    }
}
