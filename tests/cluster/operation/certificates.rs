//! Self-managed certificates: two replicas, a real API server and the chart's RBAC.

use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use rcgen::{CertificateParams, Issuer, KeyPair};
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::support::client::{Client, certificates};
use crate::support::release::{Release, account_kubeconfig};
use crate::support::{ApiServer, CLUSTER, Gate, eventually, until};

const SECRET: &str = "gate/k3k-gate-tls";
const VALIDATING: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";
const MUTATING: &str = "admissionregistration.k8s.io/v1/MutatingWebhookConfiguration";
const VALUES: &str = "reconciler: {enabled: false}";

struct Installation {
    host: ApiServer,
    replicas: [Gate; 2],
}

#[tokio::test]
async fn replicas_agree_and_stay_trusted_whatever_happens_to_the_secret() {
    let installation = Installation::start_together().await;
    installation.restores_a_wiped_bundle().await;
    installation.renews_the_leaf_when_the_clock_says_so().await;
    installation.replaces_a_corrupt_leaf().await;
    installation.publishes_a_new_ca_before_using_it().await;
    for gate in &installation.replicas {
        let log = gate.process.log();
        assert!(!log.contains("cannot keep the certificates") && !log.contains("KEY"), "{log}");
    }
}

impl Installation {
    /// The webhook configurations come last, as they do with Helm.
    async fn start_together() -> Self {
        let host = ApiServer::host().await;
        Release::render(VALUES).await.without_webhooks().apply(&host).await;
        let kubeconfig = account_kubeconfig(&host).await;
        let mut replicas = [(); 2].map(|()| {
            let gate = Gate::on(&host).env("KUBECONFIG", &kubeconfig).args(&["--only=webhook"]);
            gate.without_certificate_files().spawn()
        });
        for gate in &mut replicas {
            gate.ready().await;
        }
        let installation = Self { host, replicas };
        installation.apply_chart().await;
        installation.settles().await;
        assert_eq!(certificates(&installation.secret("ca.crt").await).len(), 1);
        installation
    }

    async fn restores_a_wiped_bundle(&self) {
        let leaf = self.secret("tls.crt").await;
        for kind in [VALIDATING, MUTATING] {
            let mut webhooks = self.configuration(kind).await["webhooks"].take();
            webhooks[0]["clientConfig"].as_object_mut().unwrap().remove("caBundle");
            self.host.patch(kind, "k3k-gate", json!({"webhooks": webhooks})).await;
        }
        self.settles().await;
        assert_eq!(self.secret("tls.crt").await, leaf);

        // An upgrade meets no conflict and changes nothing, and at rest neither do we.
        let before = self.configuration(VALIDATING).await;
        self.apply_chart().await;
        let after = self.configuration(VALIDATING).await;
        assert_eq!(before["metadata"]["generation"], after["metadata"]["generation"]);
    }

    async fn renews_the_leaf_when_the_clock_says_so(&self) {
        let (ca, ca_key) = (self.secret("ca.crt").await, self.secret("ca.key").await);
        let issuer = Issuer::from_ca_cert_pem(&ca, KeyPair::from_pem(&ca_key).unwrap()).unwrap();
        let due = Timestamp::now().as_second() + 4;
        let names = ["127.0.0.1", "k3k-gate.gate.svc"].map(String::from);
        let (mut params, key) =
            (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
        params.not_after = OffsetDateTime::from_unix_timestamp(due + 90 * 24 * 3600).unwrap();
        let leaf = params.signed_by(&key, &issuer).unwrap().pem();
        self.write_secret(json!({"tls.crt": leaf, "tls.key": key.serialize_pem()})).await;

        self.changes("tls.crt", &leaf).await;
        assert!(Timestamp::now().as_second() >= due, "renewed before it was due");
        self.settles().await;
        assert_eq!(self.secret("ca.crt").await, ca);
        let expiry =
            self.replicas[0].metric("k3k_gate_certificate_expiry_timestamp_seconds ").await;
        let left = Timestamp::now().duration_until(Timestamp::from_second(expiry as i64).unwrap());
        assert!(left > SignedDuration::from_hours(364 * 24), "{left}");
    }

    async fn replaces_a_corrupt_leaf(&self) {
        self.write_secret(json!({"tls.key": "nonsense"})).await;
        self.changes("tls.key", "nonsense").await;
        self.settles().await;
    }

    async fn publishes_a_new_ca_before_using_it(&self) {
        let (old_ca, old_leaf) = (self.secret("ca.crt").await, self.secret("tls.crt").await);
        let old_leaf = certificates(&old_leaf).remove(0);
        self.host.delete("v1/Secret", SECRET).await;
        eventually("both replicas to use the new CA", async || {
            self.admit().await.unwrap();
            let mut has_switched = true;
            for gate in &self.replicas {
                // The bundle is read first, as an API server that lags behind would have it.
                let bundle = self.bundle(VALIDATING).await;
                let served = Client { bundle, ..Client::of(gate) }.served().await.unwrap();
                has_switched &= served != old_leaf;
            }
            has_switched.then_some(())
        })
        .await;
        self.settles().await;
        assert_eq!(certificates(&self.secret("ca.crt").await)[1..], certificates(&old_ca));
    }

    /// Waits until the Secret, both bundles and both replicas agree, and the API server trusts us.
    async fn settles(&self) {
        until("the certificates to settle", async || {
            let (bundle, leaf) = (self.secret("ca.crt").await, self.secret("tls.crt").await);
            for kind in [VALIDATING, MUTATING] {
                anyhow::ensure!(self.bundle(kind).await == bundle, "{kind} has another bundle");
            }
            for gate in &self.replicas {
                let served = Client { bundle: bundle.clone(), ..Client::of(gate) }.served().await?;
                anyhow::ensure!(certificates(&leaf) == [served], "another leaf is served");
            }
            self.admit().await
        })
        .await;
    }

    /// Succeeds if the API server reached both webhooks.
    async fn admit(&self) -> anyhow::Result<()> {
        let counts = async || {
            let count = |route| format!("k3k_gate_reviews_total{{route=\"{route}\"");
            let gate = &self.replicas[0];
            (gate.metric(&count("mutate")).await, gate.metric(&count("validate")).await)
        };
        let cluster = json!({"apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": {"name": "probe"}});
        let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
        let before = counts().await;
        let clusters = self.host.api(CLUSTER, "team");
        clusters.create(&dry_run, &serde_json::from_value(cluster)?).await?;
        let after = counts().await;
        anyhow::ensure!(after.0 > before.0 && after.1 > before.1, "a webhook was not called");
        Ok(())
    }

    async fn apply_chart(&self) {
        Release::render(VALUES).await.calling(self.replicas[0].port).apply(&self.host).await;
    }

    async fn changes(&self, entry: &str, from: &str) {
        eventually(entry, async || (self.secret(entry).await != from).then_some(())).await;
    }

    async fn secret(&self, entry: &str) -> String {
        self.host.secret(SECRET, entry).await.unwrap_or_default()
    }

    async fn write_secret(&self, entries: Value) {
        self.host.patch("v1/Secret", SECRET, json!({"stringData": entries})).await;
    }

    async fn configuration(&self, kind: &str) -> Value {
        self.host.get(kind, "k3k-gate").await.unwrap()
    }

    async fn bundle(&self, kind: &str) -> String {
        let webhook = self.configuration(kind).await["webhooks"][0].take();
        let bundle = webhook["clientConfig"]["caBundle"].as_str().unwrap_or_default();
        String::from_utf8(BASE64_STANDARD.decode(bundle).unwrap()).unwrap()
    }
}
