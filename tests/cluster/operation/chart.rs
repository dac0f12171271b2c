//! What the chart renders, and what it refuses.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use crate::support::release::{CHART, Release, template};
use crate::support::{Gate, k3k_gate, run, yaml};

/// Every setting, and every optional object.
const EVERYTHING: &str = "
config:
  enforcement: warn
  rules: {servers-quorum: deny, lb-port: off}
  defaults: {hcpExpose: none, addresses: [192.0.2.1], ingressDomain: k3k.test, ingressClassName: nginx}
  registration: {token: server, ttl: 1h30m}
  guests: {address: kubeconfig}
  controllers: [addons, cluster-api, private-access]
  privateAccess: {image: registry.test/proxy, managementUrl: 'https://netbird.test', tokenTtl: 2h}
  dns: {servers: ['127.0.0.1:5353']}
webhook: {namespaceSelector: {matchLabels: {gated: 'yes'}}}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true}
alerts: {enabled: true}
";

#[tokio::test]
async fn renders_the_same_every_time_and_no_certificate_data() {
    let cert_manager = include_str!("../../../certs/cert-manager.values.yaml");
    for values in ["", "config:", EVERYTHING, cert_manager] {
        let first = template(values).await.ok();
        assert_eq!(first, template(values).await.ok());
        assert!(!first.contains("caBundle:") && !first.contains("kind: Secret"), "{values}");
    }
}

#[tokio::test]
async fn refuses_typos() {
    for (values, named) in [
        ("replica: 3", "replica"),
        ("image: {repo: x}", "repo"),
        ("webhook: {resources: {limit: {}}}", "limit"),
        ("webhook: {port: 8080}", "/webhook/port"),
        ("config: {enforcment: warn}", "enforcment"),
        ("config: {enforcement: audit}", "/config/enforcement"),
        ("config: {defaults: {hcpexpose: none}}", "hcpexpose"),
        ("config: {rules: {san-invalud: warn}}", "san-invalud"),
        ("config: {rules: {san-invalid: on}}", "/config/rules/san-invalid"),
        ("config: {registration: {ttl: 1 day}}", "/config/registration/ttl"),
        ("config: {controllers: [addon]}", "/config/controllers/0"),
        ("k3k: {serviceAccount: \"k3k' || true\"}", "/k3k/serviceAccount"),
        ("alerts: {enabled: true}", "needs serviceMonitor.enabled"),
    ] {
        let outcome = template(values).await;
        assert!(outcome.code != 0 && outcome.stderr.contains(named), "{values}: {outcome:?}");
    }
}

#[tokio::test]
async fn the_binary_takes_the_rendered_settings_and_a_change_restarts_it() {
    let (plain, changed) = (Release::render("").await, Release::render(EVERYTHING).await);
    let settings = changed.object("ConfigMap")["data"]["settings.yaml"].as_str().unwrap();
    assert_eq!(yaml(settings), yaml(EVERYTHING)["config"]);
    Gate::alone().settings(settings).start().await;

    let pod = |release: &Release| release.object("Deployment")["spec"]["template"].clone();
    assert_ne!(pod(&plain)["metadata"]["annotations"], pod(&changed)["metadata"]["annotations"]);
}

#[tokio::test]
async fn the_schema_lists_the_rules_that_the_settings_may_change() {
    let schema = yaml(&fs::read_to_string(format!("{CHART}/values.schema.json")).unwrap());
    let listed = schema["definitions"]["ruleId"]["enum"].as_array().unwrap();
    let listed: BTreeSet<_> = listed.iter().map(|id| id.as_str().unwrap()).collect();

    let explained = run(k3k_gate(&["explain"]), "").await.ok();
    let settings = tempfile::NamedTempFile::new().unwrap();
    let mut changeable = BTreeSet::new();
    for id in explained.lines().filter_map(|line| line.split_whitespace().next()) {
        fs::write(&settings, format!("rules: {{{id}: warn}}")).unwrap();
        let check = k3k_gate(&["check", "--config", settings.path().to_str().unwrap(), "-"]);
        let cluster = "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: edge}}";
        if run(check, cluster).await.code == 0 {
            changeable.insert(id);
        }
    }
    let in_only_one: Vec<_> = listed.symmetric_difference(&changeable).collect();
    assert!(in_only_one.is_empty(), "values.schema.json is out of step on {in_only_one:?}");
}

#[tokio::test]
async fn our_kinds_are_guarded_when_enabled_and_nobody_is_exempt() {
    let webhooks = async |values| {
        Release::render(values).await.object("ValidatingWebhookConfiguration")["webhooks"].clone()
    };
    assert_eq!(webhooks("").await.as_array().unwrap().len(), 1);
    let addons = webhooks("config: {controllers: [addons]}").await;
    assert_eq!(addons[1]["rules"][0]["resources"], json!(["guestaddons"]));

    let all = webhooks(EVERYTHING).await;
    let kinds = json!(["guestaddons", "hostedcontrolplanes", "workerpools", "privateaccesses"]);
    assert_eq!(all[1]["rules"][0]["resources"], kinds);
    assert!(all[0].get("namespaceSelector").is_some());
    assert!(!all[1].to_string().contains("Selector") && !all[1].to_string().contains("userInfo"));
}

#[tokio::test]
async fn only_the_role_for_infrastructure_providers_has_a_wildcard() {
    let release = Release::render(EVERYTHING).await;
    let rules = release.0.iter().filter_map(|object| object["rules"].as_array()).flatten();
    let wildcards = rules.filter(|rule| rule.to_string().contains('*'));
    // A WorkerPool may name any provider's kinds, and RBAC has no other way to say that.
    let groups: BTreeSet<_> = wildcards.map(|rule| rule["apiGroups"].to_string()).collect();
    assert_eq!(groups, BTreeSet::from([json!(["infrastructure.cluster.x-k8s.io"]).to_string()]));
}
