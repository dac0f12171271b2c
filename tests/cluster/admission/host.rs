//! The snapshot of the host as the host changes, fails and returns; and `audit`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::reviews::{post, review};
use super::{CLUSTER, cluster, dry_run, furnished_host, webhook_on};
use crate::support::{ApiServer, Gate, k3k_gate, run, until, yaml};

async fn until_verdict(gate: &Gate, manifest: &Value, is_expected: impl Fn(&str) -> bool) {
    until("the verdict to follow the host", async || {
        let (_, reply) = post(gate, "/validate", review(manifest, None).to_string()).await;
        if is_expected(&reply) { Ok(()) } else { Err(reply) }
    })
    .await;
}

#[tokio::test]
async fn the_snapshot_follows_the_host_and_outlives_it() {
    let mut host = furnished_host().await;
    host.stop();
    let mut gate = Gate::on(&host).args(&["--only=webhook"]).spawn();
    let unready = until("the admin port", async || gate.admin("/readyz").await).await;
    assert_eq!(unready, (503, "waiting for the first sync with the host\n".into()));
    host.resume().await;
    gate.ready().await;

    let on_port =
        |port| cluster("edge", &format!("{{expose: {{nodePort: {{serverPort: {port}}}}}}}"));
    let conflicts = |reply: &str| reply.contains("[port-conflict]");
    host.apply(cluster("other", "{expose: {nodePort: {serverPort: 30500}}}")).await;
    until_verdict(&gate, &on_port(30500), conflicts).await;

    host.stop();
    until_verdict(&gate, &on_port(30500), conflicts).await;
    assert_eq!(gate.admin("/readyz").await.unwrap().0, 200);
    let foreign = cluster("edge", "{addons: [{secretRef: a, secretNamespace: default}]}");
    until_verdict(&gate, &foreign, |reply| {
        reply.contains("did not say whether") && reply.contains("\"allowed\":false")
    })
    .await;

    host.resume().await;
    host.delete(CLUSTER, "team/other").await;
    until_verdict(&gate, &on_port(30500), |reply| !conflicts(reply)).await;

    host.process.as_ref().unwrap().signal("STOP");
    until_verdict(&gate, &foreign, |reply| reply.contains("did not say whether")).await;
    host.process.as_ref().unwrap().signal("CONT");

    a_rollout_can_be_undone(&host, &gate).await;
}

async fn a_rollout_can_be_undone(host: &ApiServer, gate: &Gate) {
    let labels = json!({"cluster": "edge", "role": "server"});
    host.apply(json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "k3k-edge-server", "namespace": "team", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}},
    }))
    .await;
    let mut old = cluster("edge", "{version: v1.33.1-k3s1}");
    old["status"] = json!({"phase": "Ready"});
    let downgrade = review(&cluster("edge", "{version: v1.32.5-k3s1}"), Some(&old)).to_string();
    for (update, is_allowed) in [("b", true), ("a", false)] {
        host.patch_status(
            "apps/v1/StatefulSet",
            "team/k3k-edge-server",
            json!({"currentRevision": "a", "updateRevision": update}),
        )
        .await;
        until("the rollout to be seen", async || {
            let (_, reply) = post(gate, "/validate", downgrade.clone()).await;
            if yaml(&reply)["response"]["allowed"] == is_allowed { Ok(()) } else { Err(reply) }
        })
        .await;
    }
}

/// With `OTHER_CRDS` these are k3k v1.1.0's, which have no hcp mode.
#[tokio::test]
async fn an_api_that_the_host_lacks_is_picked_up_when_it_appears() {
    let host = ApiServer::start(
        &[],
        &[
            "--runtime-config=networking.k8s.io/v1/servicecidrs=false",
            "--feature-gates=MultiCIDRServiceAllocator=false",
            "--emulated-version=1.32",
        ],
    )
    .await;
    let gate = Gate::on(&host).args(&["--only=webhook"]).start().await;
    host.apply("{apiVersion: v1, kind: Namespace, metadata: {name: team, labels: {policy.k3k.io/policy-name: gone}}}").await;
    let manifest = cluster("edge", "{clusterDNS: 10.96.0.10, persistence: {type: ephemeral}}");
    until_verdict(&gate, &manifest, |reply| reply.ends_with("\"allowed\":true}}")).await;

    let older =
        std::env::var_os("OTHER_CRDS").map(|folder| PathBuf::from(folder).join("k3k-v1.1.0"));
    host.install_crds(&older.unwrap_or_else(ApiServer::stand_in_crds)).await;
    until_verdict(&gate, &manifest, |reply| reply.contains("[policy-missing]")).await;
    gate.register(&host).await;
    assert!(dry_run(&host, &cluster("edge", "{mode: Virtual}")).await.ok().contains("created"));
    assert!(
        dry_run(&host, &cluster("edge", "{version: x}")).await.stderr.contains("[version-invalid]")
    );

    let log = gate.process.log();
    for kind in ["servicecidrs", "virtualclusterpolicies"] {
        assert_eq!(
            log.lines()
                .filter(|line| line.contains("does not serve") && line.contains(kind))
                .count(),
            1,
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_first_roll_out_warns_and_an_audit_shows_what_would_be_refused() {
    let host = furnished_host().await;
    let gate = webhook_on(&host, "{enforcement: warn, rules: {servers-quorum: off}}").await;
    let wrong = cluster("wrong", "{servers: 2, expose: {nodePort: {serverPort: 30080}}}");
    let outcome = host.kubectl(&["create", "-f-"], &wrong.to_string()).await;
    assert!(
        outcome.code == 0
            && outcome.stderr.ends_with("[port-conflict]\n")
            && outcome.stderr.lines().count() == 1,
        "{outcome:?}"
    );

    let audit = async |args: &[&str]| {
        let mut command =
            k3k_gate(&["audit", "--config", gate.path("settings.yaml").to_str().unwrap()]);
        command.arg("--kubeconfig").arg(host.path("kubeconfig")).args(args);
        run(command, "").await
    };
    let outcome = audit(&["--output=json"]).await;
    let findings = yaml(&outcome.stdout);
    assert_eq!((outcome.code, findings.as_array().unwrap().len()), (1, 1), "{outcome:?}");
    assert_eq!(
        ["name", "rule", "severity"].map(|key| &findings[0][key]),
        ["wrong", "port-conflict", "deny"]
    );
    assert!(audit(&[]).await.stdout.contains("2 Clusters checked, 1 refused"));
    assert!(audit(&["-n", "governed"]).await.ok().starts_with("No k3k Cluster found"));

    drop(host);
    assert_eq!(run(k3k_gate(&["audit", "--kubeconfig=/nonexistent"]), "").await.code, 2);
}
