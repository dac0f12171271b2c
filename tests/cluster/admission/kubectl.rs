//! The life of a Cluster as its users lead it, with real kubectl.

use serde_json::{Value, json};

use super::{CLUSTER, cluster, dry_run, furnished_host, webhook_on};
use crate::support::{ApiServer, k3k_gate, run, yaml};

async fn stored(host: &ApiServer, name: &str) -> Value {
    host.get(CLUSTER, &format!("team/{name}")).await.unwrap()
}

#[tokio::test]
async fn a_cluster_is_judged_defaulted_and_left_to_k3k() {
    let host = furnished_host().await;
    let mut legacy = cluster(
        "legacy.eu",
        "{mode: hcp, version: v1.33.1+k3s1, tlsSANs: ['<ip>'], serverLimit: {cpu: -1000m}}",
    );
    legacy["metadata"]["finalizers"] = json!([]);
    host.apply(&legacy).await;
    let gate = webhook_on(&host, "{}").await;

    a_refusal_names_every_mistake(&host).await;
    assert!(gate.process.log().contains("user=admin operation=Create kind=Cluster object=team/edge rules=dns-invalid,san-invalid,version-invalid"));
    assert_eq!(gate.metric("k3k_gate_findings_total{rule=\"dns-invalid\"").await, 1.0);
    a_wrong_type_is_left_to_the_schema(&host).await;
    a_generated_name_is_judged(&host).await;
    defaults_follow_the_manifest(&host, "client", &["apply", "-f-"]).await;
    defaults_follow_the_manifest(&host, "server", &["apply", "--server-side", "-f-"]).await;
    defaults_follow_the_manifest(&host, "replaced", &["replace", "-f-"]).await;
    k3k_can_manage_a_cluster_that_is_wrong(&host).await;
}

async fn a_refusal_names_every_mistake(host: &ApiServer) {
    let outcome = host
        .kubectl(&["apply", "-nteam", "-f-"], include_str!("../../../examples/broken.yaml"))
        .await;
    let expected = r#"The Cluster "edge" is invalid:
* spec.version: "v1.33.1" is not the tag of a K3s image; write "v1.33.1-k3s1" [version-invalid]
* spec.clusterDNS: 10.43.0.10 is outside 10.53.0.0/16, the default service range in hcp mode; use 10.53.0.10 or leave it out [dns-invalid]
* spec.tlsSANs[0]: "https://api.example.com:6443" is a URL, and a certificate holds only names and IPs; write "api.example.com" [san-invalid]
"#;
    assert_eq!(outcome.stderr.replace(": \n", ":\n"), expected);

    let Err(kube::Error::Api(status)) = host.try_apply(cluster("edge", "{version: x}")).await
    else {
        panic!("accepted")
    };
    assert_eq!((status.code, status.reason.as_str()), (422, "Invalid"));
    assert!(status.message.ends_with("[version-invalid]"), "{}", status.message);
}

async fn a_wrong_type_is_left_to_the_schema(host: &ApiServer) {
    for spec in ["{mode: hcp, servers: '3'}", "{tlsSANs: foo}", "{mode: hcp, expose: []}", "[]"] {
        let outcome = dry_run(host, &cluster("edge", spec)).await;
        assert!(outcome.code != 0 && outcome.stderr.contains("must be of type"), "{outcome:?}");
    }
}

async fn a_generated_name_is_judged(host: &ApiServer) {
    let mut manifest = cluster("", "{mode: hcp}");
    for (prefix, is_accepted) in [("edge-".to_owned(), true), ("a".repeat(37), false)] {
        manifest["metadata"]["generateName"] = prefix.into();
        let outcome = dry_run(host, &manifest).await;
        assert_eq!(
            (outcome.code == 0, outcome.stderr.contains("[name-invalid]")),
            (is_accepted, !is_accepted),
            "{outcome:?}"
        );
    }
}

async fn defaults_follow_the_manifest(host: &ApiServer, name: &str, verb: &[&str]) {
    let submit = async |name: &str, spec| {
        let exists = host.get(CLUSTER, &format!("team/{name}")).await.is_some();
        let verb = if verb[0] == "replace" && !exists { &["create", "-f-"] } else { verb };
        host.kubectl(verb, &cluster(name, spec).to_string()).await.ok();
        stored(host, name).await
    };
    let first = submit(name, "{mode: hcp, version: v1.33.1+k3s1}").await;
    assert_eq!(first["spec"]["tlsSANs"], json!(["192.0.2.11", "192.0.2.12"]));
    let rendered = run(k3k_gate(&["render", "-"]), first.to_string()).await.ok();
    assert_eq!(first["metadata"]["annotations"]["k3k-gate.io/k3s-config"], rendered);

    let second = submit(name, "{mode: hcp, version: v1.33.1+k3s1}").await;
    assert_eq!(second["metadata"]["generation"], 1, "{name}: a second apply changed the spec");
    assert_eq!(second["metadata"]["annotations"], first["metadata"]["annotations"]);

    assert_eq!(
        submit(name, "{mode: hcp, servers: 3}").await["spec"]["expose"],
        yaml("{nodePort: {}}"),
        "{name}"
    );
    let moved = submit(name, "{mode: hcp, servers: 3, expose: {loadBalancer: {}}}").await;
    assert_eq!(
        (&moved["spec"]["expose"], moved["spec"].get("tlsSANs")),
        (&yaml("{loadBalancer: {}}"), None),
        "{name}"
    );

    if verb[0] == "apply" {
        let spelled = format!("{name}-spelled");
        submit(&spelled, "{mode: hcp}").await;
        let spec = "{mode: hcp, tlsSANs: [192.0.2.11, 192.0.2.12], expose: {loadBalancer: {}}}";
        assert_eq!(
            submit(&spelled, spec).await["spec"]["tlsSANs"],
            first["spec"]["tlsSANs"],
            "{name}"
        );
    }

    let closed = format!("{name}-closed");
    submit(&closed, "{mode: hcp}").await;
    assert_eq!(
        submit(&closed, "{mode: hcp, expose: {}}").await["spec"]["expose"],
        json!({}),
        "{name}"
    );
}

async fn k3k_can_manage_a_cluster_that_is_wrong(host: &ApiServer) {
    let rewrite = async |finalizers: Value| {
        let mut object = stored(host, "legacy.eu").await;
        object["metadata"]["finalizers"] = finalizers;
        object["metadata"]["labels"] = json!({"provider.cattle.io": "k3k"});
        object["spec"]["persistence"] = json!({});
        object["spec"]["serverLimit"] = json!({"cpu": "-1"});
        let outcome = host.kubectl(&["replace", "-f-"], &object.to_string()).await;
        assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
    };
    rewrite(json!(["cluster.k3k.io/finalizer"])).await;
    host.delete(CLUSTER, "team/legacy.eu").await;

    let theft = r#"{"spec": {"addons": [{"secretRef": "a", "secretNamespace": "kube-system"}]}}"#;
    let outcome = host
        .kubectl(
            &[
                "--as=tenant",
                "-nteam",
                "patch",
                "clusters.k3k.io/legacy.eu",
                "--type=merge",
                "-p",
                theft,
            ],
            "",
        )
        .await;
    assert!(
        outcome.stderr.contains("[secret-forbidden]"),
        "terminating is no loophole: {outcome:?}"
    );

    rewrite(json!([])).await;
    assert_eq!(host.get(CLUSTER, "team/legacy.eu").await, None);
}

/// Every field of the CRD under test, with a value of its type, is known to `check` and readable by the webhook.
#[tokio::test]
async fn check_knows_every_field_of_the_crd() {
    fn sample(schema: &Value) -> Value {
        match schema["type"].as_str() {
            _ if schema["enum"].is_array() => schema["enum"][0].clone(),
            Some("array") => json!([sample(&schema["items"])]),
            Some("object") if schema["additionalProperties"].is_object() => {
                json!({"a": sample(&schema["additionalProperties"])})
            }
            Some("object") => schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, field)| (key.clone(), sample(field)))
                .collect(),
            Some("string") => json!("a"),
            Some("boolean") => json!(true),
            _ => json!(1),
        }
    }
    let crd =
        yaml(&std::fs::read_to_string(ApiServer::k3k_crds().join("k3k.io_clusters.yaml")).unwrap());
    let spec =
        sample(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    let findings =
        run(k3k_gate(&["check", "-ojson", "-"]), cluster("edge", &spec.to_string()).to_string())
            .await
            .stdout;
    assert!(findings.contains("version-invalid"), "{findings}");
    assert!(
        !findings.contains("field-unknown") && !findings.contains("type-invalid"),
        "{findings}"
    );
}
