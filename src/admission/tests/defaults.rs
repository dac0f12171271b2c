//! Defaults, repairs and annotations, through the life of a Cluster.

use super::*;

const NODES: &str = "[192.0.2.11, 192.0.2.12]";

#[track_caller]
fn assert_spec(stored: &Value, expected: &str) {
    assert_eq!(stored["spec"], yaml(expected));
}

fn created(spec: &str, config: &str) -> Value {
    mutated(&with_spec(spec), None, &settings(config))
}

/// Merges `spec` into the stored object, as `kubectl apply` and `kubectl patch` do.
fn patched(old: &Value, spec: &str) -> Value {
    let mut new = old.clone();
    json_patch::merge(&mut new["spec"], &serde_saphyr::from_str(spec).unwrap());
    mutated(&new, Some(old), &Settings::default())
}

#[test]
fn hcp_gets_a_way_in() {
    assert_spec(
        &created("{mode: hcp}", ""),
        &format!("{{mode: hcp, expose: {{nodePort: {{etcdPort: 0}}}}, tlsSANs: {NODES}}}"),
    );
    assert_spec(
        &created("{mode: hcp, servers: 3, tlsSANs: [a]}", ""),
        "{mode: hcp, servers: 3, expose: {nodePort: {}}, tlsSANs: [a]}",
    );
    assert_spec(&created("{mode: hcp, expose: {}}", ""), "{mode: hcp, expose: {}}");
    assert_spec(&created("{mode: hcp}", "defaults: {hcpExpose: none}"), "{mode: hcp}");
    assert_spec(
        &created("{mode: HCP}", "defaults: {hcpExpose: loadBalancer}"),
        "{mode: hcp, expose: {loadBalancer: {etcdPort: 0}}}",
    );
}

#[test]
fn the_operators_addresses_come_before_the_nodes() {
    let stored = created(
        "{mode: hcp}",
        "defaults: {addresses: [b.example.com, 203.0.113.10, '2001:db8::1', 203.0.113.9]}",
    );
    assert_eq!(stored["spec"]["tlsSANs"], yaml("[203.0.113.9, 203.0.113.10, b.example.com]"));
}

#[test]
fn an_ingress_gets_a_host_a_class_and_passthrough() {
    let config = "defaults: {ingressDomain: example.com, ingressClassName: nginx}";
    let manifest = "{mode: shared, expose: {ingress: {}}, tokenSecretRef: {name: t}}";
    let stored = created(manifest, config);
    assert_spec(
        &stored,
        "{mode: shared, tlsSANs: [edge.team.example.com], tokenSecretRef: {name: t, namespace: team}, expose: {ingress: \
         {ingressClassName: nginx, annotations: {nginx.ingress.kubernetes.io/ssl-passthrough: 'true'}}}}",
    );
    assert_eq!(
        mutated(&with_spec(manifest), Some(&stored), &Settings::default()),
        stored,
        "after kubectl replace"
    );
}

#[test]
fn a_replace_restores_what_we_filled_in() {
    let stored = created("{mode: hcp}", "defaults: {addresses: [203.0.113.10]}");
    assert_eq!(mutated(&with_spec("{mode: hcp}"), Some(&stored), &Settings::default()), stored);
    let closed =
        mutated(&with_spec("{mode: hcp, expose: {}}"), Some(&stored), &Settings::default());
    assert_eq!(closed["spec"]["expose"], json!({}));
}

#[test]
fn a_cluster_from_before_the_webhook_gets_no_port() {
    assert_spec(&patched(&with_spec("{mode: hcp}"), "{servers: 3}"), "{mode: hcp, servers: 3}");
}

#[test]
fn our_kind_steps_aside_with_its_sans() {
    let stored = created("{mode: hcp}", "");
    let moved = patched(&stored, "{expose: {loadBalancer: {}}}");
    assert_spec(&moved, "{mode: hcp, expose: {loadBalancer: {}}}");
    assert_eq!(moved["metadata"]["annotations"].get("k3k-gate.io/defaulted"), None);
    let back = patched(&moved, "{expose: {loadBalancer: null, nodePort: {}}}");
    assert_spec(&back, &format!("{{mode: hcp, expose: {{nodePort: {{}}}}, tlsSANs: {NODES}}}"));
}

#[test]
fn an_edited_field_is_the_users() {
    let edited = patched(
        &created("{mode: hcp}", ""),
        "{tlsSANs: [a], expose: {nodePort: {serverPort: 30001}}}",
    );
    assert!(!parsed(&edited).has_defaulted_sans());
    assert_spec(&patched(&edited, "{tlsSANs: null, expose: null}"), "{mode: hcp}");
    let both = patched(&edited, "{expose: {loadBalancer: {}}}");
    assert_eq!(
        parsed(&both).spec.expose.unwrap().kinds().count(),
        2,
        "the CRD, not we, must refuse this"
    );
}

#[test]
fn only_our_etcd_switch_goes_with_more_servers() {
    let ours = patched(&created("{mode: hcp}", ""), "{servers: 3}");
    assert_eq!(ours["spec"]["expose"], yaml("{nodePort: {}}"));
    let theirs =
        patched(&created("{mode: hcp, expose: {nodePort: {etcdPort: 0}}}", ""), "{servers: 3}");
    assert_eq!(theirs["spec"]["expose"], yaml("{nodePort: {etcdPort: 0}}"));
}

#[test]
fn the_reconciler_may_record_a_default() {
    let stored = created("{mode: hcp, expose: {loadBalancer: {}}}", "");
    let mut new = stored.clone();
    new["spec"]["tlsSANs"] = json!(["203.0.113.7"]);
    new["metadata"]["annotations"]["k3k-gate.io/defaulted"] =
        json!(r#"{"spec.tlsSANs":["203.0.113.7"]}"#);
    assert!(parsed(&mutated(&new, Some(&stored), &Settings::default())).has_defaulted_sans());
}

#[test]
fn repairs_have_one_meaning() {
    let stored = created(
        "{mode: Virtual, version: ' 1.33.1+k3s1', clusterCIDR: '10.60.0.0/16, fd00::/56', clusterDNS: '10.53.0.9 ', \
         persistence: {type: Ephemeral}, tlsSANs: ['B, a.', '[::1]', B, ' https://c']}",
        "",
    );
    assert_spec(
        &stored,
        "{mode: virtual, version: v1.33.1-k3s1, clusterCIDR: '10.60.0.0/16,fd00::/56', clusterDNS: 10.53.0.9, \
         persistence: {type: ephemeral}, tlsSANs: [B, a, '::1', B, ' https://c']}",
    );
}

#[test]
fn a_stored_value_is_never_repaired() {
    let spec =
        "{mode: virtual, clusterDNS: '10.53.0.9 ', persistence: {type: Dynamic}, tlsSANs: [a.]}";
    assert_spec(&patched(&with_spec(spec), "{}"), spec);
}

#[test]
fn a_terminating_cluster_is_never_patched() {
    let cluster =
        object("{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}, spec: {mode: Virtual}}");
    assert_eq!(mutated(&cluster, Some(&with_spec("{}")), &Settings::default()), cluster);
}

#[test]
fn the_config_is_recomputed_and_the_hash_covers_what_it_leaves_out() {
    let annotation = |object: &Value, key| {
        object["metadata"]["annotations"].get(format!("k3k-gate.io/{key}")).cloned()
    };
    let plain = created("{}", "");
    let forged =
        object("{metadata: {annotations: {k3k-gate.io/k3s-config: x, k3k-gate.io/defaulted: x}}}");
    assert_eq!(mutated(&forged, None, &Settings::default()), plain);
    for spec in ["{version: v1.33.1-k3s1}", "{serverArgs: [--debug]}"] {
        assert_eq!(annotation(&created(spec, ""), "k3s-config"), annotation(&plain, "k3s-config"));
        assert_ne!(
            annotation(&created(spec, ""), "config-hash"),
            annotation(&plain, "config-hash")
        );
    }
    let sans: Vec<_> = (0..4000).map(|number| format!("host-{number}.example.com")).collect();
    let huge = patched(&plain, &json!({"tlsSANs": sans}).to_string());
    assert!(
        annotation(&huge, "k3s-config").is_none() && annotation(&huge, "config-hash").is_some()
    );
}
