//! A WorkerPool whose steps are refused or cut short, and objects that only look like its own.

use std::net::TcpListener;

use super::*;
use crate::support::free_port;

const POLICY: &str = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy";
const WEBHOOKS: &str = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration";

fn creations_of(resource: &str) -> Value {
    json!([{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE"]}])
}

fn bare_machine(name: &str) -> Value {
    json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": {"name": name, "namespace": "team"},
        "spec": {
            "clusterName": "edge", "bootstrap": {"dataSecretName": format!("{name}-join")},
            "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DockerMachine", "name": name},
        },
    })
}

impl Site {
    /// Waits until a dry run of creating a Machine ends with an error that holds `expected`.
    async fn machines_meet(&self, expected: &str) {
        until(expected, async || {
            let probe = bare_machine("probe").to_string();
            let outcome = self.host.kubectl(&["create", "--dry-run=server", "-f-"], &probe).await;
            if outcome.stderr.contains(expected) { Ok(()) } else { Err(outcome) }
        })
        .await;
    }

    /// The pause stops the retries, each of which makes parts for a moment.
    async fn assert_nothing_is_left(&self) {
        let pause =
            |value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
        self.host.patch(WORKER_POOL, POOL, pause(Some(""))).await;
        self.host.condition(WORKER_POOL, POOL, "Paused", "True/Paused").await;
        self.machines(0).await;
        assert_eq!(self.pool_tokens().await, 0);
        self.host.patch(WORKER_POOL, POOL, pause(None)).await;
        self.host.condition(WORKER_POOL, POOL, "Paused", "False/NotPaused").await;
    }
}

#[tokio::test]
async fn a_failed_step_or_a_crash_leaves_nothing_behind() {
    let site = Site::linked().await;
    let gate = site.reconciler("").await;
    let unknown = "spec: {replicas: 1, infrastructureRef: {kind: NoTemplate}}";
    site.host.apply(example("WorkerPool", unknown)).await;
    assert!(site.pool_is("False/TemplateFailed").await.contains("no CRD notemplates."));
    site.host.delete(WORKER_POOL, POOL).await;
    site.gone(WORKER_POOL, POOL).await;
    site.host
        .apply(example("WorkerPool", "spec: {replicas: 1, infrastructureRef: {name: none}}"))
        .await;
    assert!(site.pool_is("False/TemplateFailed").await.contains("no DockerMachineTemplate none"));

    names_the_step_that_was_refused(&site).await;
    let gate = resumes_after_a_crash(&site, gate).await;
    gives_no_token_to_what_it_did_not_make(&site, &gate).await;

    // The pool was approved for one k3k Cluster, whatever its control plane's name comes to mean.
    let token = site.token(&site.machines(1).await[0]).await;
    site.host.delete(CONTROL_PLANE, PLANE).await;
    site.gone(CONTROL_PLANE, PLANE).await;
    site.pool_is("False/ControlPlaneNotFound").await;
    site.host
        .apply(example("HostedControlPlane", "spec: {clusterName: core, capiClusterName: edge}"))
        .await;
    site.pool_is("False/ControlPlaneReplaced").await;

    site.authenticates(&token, true).await;
    site.host.delete(WORKER_POOL, POOL).await;
    site.gone(WORKER_POOL, POOL).await;
    assert_eq!(site.pool_tokens().await, 0);
    site.kill(gate).await;
}

async fn names_the_step_that_was_refused(site: &Site) {
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "no"}, "spec": spec});
    let refuse = async |resource| {
        let spec = json!({
            "matchConstraints": {"resourceRules": creations_of(resource)},
            "validations": [{"expression": "false", "message": "not today"}],
        });
        site.host.apply(object("ValidatingAdmissionPolicy", spec)).await;
    };
    refuse("machines").await;
    let binding = json!({"policyName": "no", "validationActions": ["Deny"]});
    site.host.apply(object("ValidatingAdmissionPolicyBinding", binding)).await;
    site.machines_meet("not today").await;

    site.change_pool("{infrastructureRef: {name: small}}").await;
    assert!(site.pool_is("False/MachineFailed").await.contains("not today"));
    site.assert_nothing_is_left().await;
    for (resource, reason) in
        [("secrets", "False/BootstrapDataFailed"), ("dockermachines", "False/CloneFailed")]
    {
        refuse(resource).await;
        site.pool_is(reason).await;
        site.assert_nothing_is_left().await;
    }
    site.change_pool("{replicas: 0}").await;
    site.pool_is("True/Ready").await;
    site.host.delete(POLICY, "no").await;
}

/// A webhook that never answers holds the reconciler just before its last step.
async fn resumes_after_a_crash(site: &Site, mut gate: Gate) -> Gate {
    // The second time, the Machine is no longer wanted when the reconciler comes back.
    for (replicas, change) in [(1, "{}"), (2, "{replicas: 1, failureDomains: [fsn1]}")] {
        let port = free_port();
        site.host
            .apply(json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": "silent"},
                "webhooks": [{
                    "name": "silent.k3k-gate.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                    "timeoutSeconds": 30, "rules": creations_of("machines"),
                    "clientConfig": {"url": format!("https://127.0.0.1:{port}")},
                }],
            }))
            .await;
        site.machines_meet(&format!("{port}: connect: connection refused")).await;
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        site.change_pool(&format!("{{replicas: {replicas}}}")).await;
        let call = eventually("the Machine's review", async || listener.accept().ok()).await;
        site.kill(gate).await;
        drop((call, listener));
        site.host.delete(WEBHOOKS, "silent").await;
        assert_eq!(site.host.list(CLONE, "team").await.len(), replicas);
        assert_eq!(site.host.list(MACHINE, "team").await.len(), replicas - 1);

        site.change_pool(change).await;
        gate = site.reconciler("").await;
        site.pool_is("False/WaitingForNodes").await;
        site.authenticates(&site.token(&site.machines(1).await[0]).await, true).await;
        assert_eq!(site.pool_tokens().await, 1);
    }
    gate
}

async fn gives_no_token_to_what_it_did_not_make(site: &Site, gate: &Gate) {
    let real = site.machines(1).await.remove(0);
    let ours = site.host.get(MACHINE, &format!("team/{real}")).await.unwrap();

    // Someone else's Machine has the next name, and waits for the Secret that goes with it.
    let next = format!("{}1", real.strip_suffix('0').unwrap());
    site.host.apply(bare_machine(&next)).await;
    site.change_pool("{replicas: 2}").await;
    assert!(site.pool_is("False/MachineFailed").await.contains("is not k3k-gate's"));

    let mut lookalike = bare_machine("mine");
    for key in ["labels", "annotations", "ownerReferences"] {
        lookalike["metadata"][key] = ours["metadata"][key].clone();
    }
    site.host.apply(lookalike).await;
    site.pool_is("False/WaitingForNodes").await;
    site.pass(gate, WORKER_POOL, POOL).await;
    assert_eq!(site.pool_tokens().await, 1);
    assert_eq!(site.host.get(SECRET, "team/mine-join").await, None);

    site.host
        .patch(
            MACHINE,
            "team/mine",
            "metadata: {annotations: {cluster.x-k8s.io/delete-machine: ''}}",
        )
        .await;
    site.change_pool("{replicas: 1}").await;
    site.gone(MACHINE, "team/mine").await;
    site.host.delete(MACHINE, &format!("team/{next}")).await;
}
