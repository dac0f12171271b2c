//! Admission as a whole: manifests in, findings and stored objects out.

mod defaults;
mod properties;
mod rules;
mod updates;

use serde_json::{Value, json};

use super::facts::{
    DefaultClass, HostFacts, MidRollout, NamespaceFact, NodeFact, PolicyFact, Table,
};
use super::*;
use crate::manifest;

fn yaml(text: &str) -> Value {
    manifest::documents(text).next().unwrap().unwrap().root.to_json()
}

/// The Cluster `team/edge`, with `fields` merged over it.
fn object(fields: &str) -> Value {
    let mut object = json!({
        "apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": {"name": "edge", "namespace": "team"},
    });
    json_patch::merge(&mut object, &yaml(fields));
    object
}

fn with_spec(spec: &str) -> Value {
    object(&format!("spec: {spec}"))
}

fn parsed(object: &Value) -> Cluster {
    Cluster::salvage(object).0
}

fn settings(text: &str) -> Settings {
    manifest::read_one(text).unwrap()
}

/// The host that the catalog's examples describe.
fn host() -> HostFacts {
    let node = |ip: &str, pods: &str| {
        vec![NodeFact::InternalIp(ip.parse().unwrap()), NodeFact::PodRange(pods.parse().unwrap())]
    };
    let policy = ["nodeSelector", "serverAffinity", "securityContext"].map(PolicyFact::Overrides);
    HostFacts {
        namespaces: Some(Table::from_iter([
            ("team", vec![]),
            ("governed", vec![NamespaceFact::Policy("only-virtual".into())]),
            ("orphaned", vec![NamespaceFact::Policy("gone".into())]),
            ("baseline", vec![NamespaceFact::PodSecurity("baseline".into())]),
            ("restricted", vec![NamespaceFact::PodSecurity("restricted".into())]),
        ])),
        policies: Some(Table::from_iter([(
            "only-virtual",
            [&[PolicyFact::AllowedMode("virtual".into())], &policy[..]].concat(),
        )])),
        nodes: Some(Table::from_iter([
            ("b", node("192.0.2.12", "10.42.1.0/24")),
            ("a", node("192.0.2.11", "10.42.0.0/24")),
        ])),
        storage_classes: Some(Table::from_iter([("standard", vec![DefaultClass])])),
        service_cidrs: Some(Table::from_iter([(
            "kubernetes",
            vec!["10.43.0.0/16".parse().unwrap()],
        )])),
        services: Some(Table::from_iter([
            ("default/taken", vec![30080]),
            ("team/k3k-edge-service", vec![30443]),
        ])),
        clusters: Some(Table::from_iter([
            ("team/blue", vec![30081]),
            ("team/red-init", vec![]),
            ("team/edge", vec![30443]),
        ])),
        server_sets: Some(Table::from_iter([("team/k3k-rolling-server", vec![MidRollout])])),
    }
}

/// Each finding as "severity rule field".
fn summary(findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| {
            format!("{} {} {}", finding.severity.as_str(), finding.rule.id(), finding.field)
        })
        .collect()
}

fn verdict(new: &Value, old: Option<&Value>) -> Vec<Finding> {
    offline::admit(new.clone(), old.map(parsed).as_ref(), &host(), &Settings::default()).findings
}

/// The object with our patch applied, as the API server would store it.
fn mutated(new: &Value, old: Option<&Value>, settings: &Settings) -> Value {
    let mutation =
        mutate(&new.to_string(), parsed(new), old.map(parsed).as_ref(), &host(), settings).unwrap();
    let mut stored = new.clone();
    json_patch::patch(&mut stored, &mutation.patch).unwrap();
    stored
}

#[test]
fn every_example_fires_its_rule() {
    // Our own kinds need an API server, and are tried with their controllers.
    let is_about_a_cluster =
        |rule: &&Rule| !matches!(rule.info().needs, Needs::OwnKind | Needs::Guard);
    for rule in Rule::ALL.iter().filter(is_about_a_cluster) {
        let info = rule.info();
        let (old, mut new) = match info.example.split_once("---\n") {
            Some((old, new)) => (Some(object(old)), object(new)),
            None => (None, object(info.example)),
        };
        if *rule == Rule::ConfigSize {
            new["spec"]["tlsSANs"] =
                (1..4000).map(|number| format!("host-{number}.example.com")).collect();
        }
        let mut findings = verdict(&new, old.as_ref());
        let mut refused_access = Findings::default();
        for secret in new_foreign_secrets(Change { new: &parsed(&new), old: None }) {
            secret.forbid("you may not get it", &mut refused_access);
        }
        findings.extend_from_slice(&refused_access);
        let fired = findings
            .iter()
            .any(|finding| finding.rule == *rule && finding.severity == info.severity);
        assert!(fired, "{}: {:?}", info.id, summary(&findings));
    }
}

#[test]
fn a_misspelled_cluster_is_not_passed_over() {
    assert!(offline::is_cluster("K3K.io/v1beta1", "Clustr"));
    assert!(!offline::is_cluster("k3k.io/v1beta1", "ClusterList"));
    assert!(!offline::is_cluster("k3d.io/v1alpha5", "Cluster"));
}

#[test]
fn settings_change_any_severity() {
    let graded = |text| {
        let cluster = parsed(&with_spec("{servers: 2, version: x}"));
        summary(&validate(Change { new: &cluster, old: None }, &host(), &settings(text)))
    };
    assert_eq!(
        graded("rules: {servers-quorum: deny, version-invalid: off}"),
        ["deny servers-quorum spec.servers"]
    );
    assert_eq!(
        graded("{enforcement: warn, rules: {servers-quorum: off}}"),
        ["warn version-invalid spec.version"]
    );
}

#[test]
fn an_audit_shows_what_enforcing_would_refuse() {
    let findings =
        audit(&parsed(&with_spec("{version: x}")), &host(), &settings("enforcement: warn"));
    assert_eq!(summary(&findings), ["deny version-invalid spec.version"]);
}

#[test]
fn the_guard_cannot_be_turned_off() {
    let error = manifest::read_one::<Settings>("rules: {guest-forbidden: off}").unwrap_err();
    assert!(error.cause.contains("cannot be changed"), "{error}");
}
