//! What must hold for every manifest. `mutated` also checks that each patch applies.

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::k3s::config::{Inputs, Server, ServerConfig};

/// Each field is absent, or one of a few values that are right, misspelled or wrong.
const CHOICES: &[(&str, &[&str])] = &[
    ("mode", &["hcp", "hcp", "HCP", "virtual", "shared"]),
    ("servers", &["1", "3"]),
    ("version", &["v1.33.1-k3s1", "'1.33.1+k3s1 '", "latest"]),
    ("clusterCIDR", &["10.60.0.0/16", "' 10.60.0.0/16'"]),
    (
        "persistence",
        &["{}", "{type: Dynamic}", "{type: Ephemeral}", "{storageRequestSize: 1024Mi}"],
    ),
    (
        "tlsSANs",
        &[
            "[]",
            "[203.0.113.10]",
            "['A.example.com., 203.0.113.10', a.example.com]",
            "['[2001:db8::1]']",
            "['<ip>']",
        ],
    ),
    (
        "expose",
        &[
            "{}",
            "{nodePort: {}}",
            "{nodePort: {etcdPort: 0}}",
            "{loadBalancer: {}}",
            "{ingress: {}}",
            "{ingress: {later: 1}}",
        ],
    ),
    ("tokenSecretRef", &["{name: t}", "{name: t, namespace: team}"]),
    ("fieldOfALaterK3k", &["{a: [1, {b: c}]}"]),
];

fn manifests() -> impl Strategy<Value = Value> {
    let fields = CHOICES.iter().map(|(key, values)| {
        proptest::option::of(select(*values).prop_map(move |value| format!("{key}: {value}")))
    });
    fields.collect::<Vec<_>>().prop_map(|fields| {
        with_spec(&format!("{{{}}}", fields.into_iter().flatten().collect::<Vec<_>>().join(", ")))
    })
}

fn any_settings() -> impl Strategy<Value = Settings> {
    let files = [
        "",
        "defaults: {hcpExpose: loadBalancer}",
        "defaults: {ingressDomain: example.com, ingressClassName: nginx}",
    ];
    select(files.to_vec()).prop_map(settings)
}

fn denials(new: &Value, old: Option<&Value>) -> Vec<String> {
    let findings = validate(
        Change { new: &parsed(new), old: old.map(parsed).as_ref() },
        &host(),
        &Settings::default(),
    );
    summary(&findings.into_iter().filter(Finding::is_denial).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn mutating_twice_changes_nothing(first in manifests(), second in manifests(), settings in any_settings()) {
        let stored = mutated(&first, None, &settings);
        prop_assert_eq!(&mutated(&stored, None, &settings), &stored);
        prop_assert_eq!(&mutated(&stored, Some(&stored), &settings), &stored);

        let mut merged = stored.clone();
        json_patch::merge(&mut merged, &second);
        for new in [second, merged] {
            let updated = mutated(&new, Some(&stored), &settings);
            prop_assert_eq!(&mutated(&updated, Some(&stored), &settings), &updated);
        }
    }

    #[test]
    fn an_accepted_manifest_is_accepted_again_unchanged(manifest in manifests(), settings in any_settings()) {
        let mut manifest = manifest;
        // The CRD's default, which the API server fills in on every write.
        manifest["spec"].as_object_mut().unwrap().entry("mode").or_insert("shared".into());
        let stored = mutated(&manifest, None, &settings);
        prop_assume!(denials(&stored, None).is_empty());

        let mut applied = stored.clone();
        json_patch::merge(&mut applied, &manifest);
        for again in [applied, manifest] {
            let again = mutated(&again, Some(&stored), &settings);
            prop_assert_eq!(denials(&again, Some(&stored)), [""; 0]);
            prop_assert_eq!(&again["spec"], &stored["spec"]);
        }
    }

    #[test]
    fn unknown_fields_come_through(manifest in manifests(), settings in any_settings()) {
        let stored = mutated(&manifest, None, &settings);
        for pointer in ["/spec/fieldOfALaterK3k", "/spec/expose/ingress/later"] {
            prop_assert_eq!(stored.pointer(pointer), manifest.pointer(pointer));
        }
    }

    #[test]
    fn the_rendered_yaml_reads_back_as_its_input(
        sans in proptest::collection::vec(prop_oneof![any::<String>(), "[\\x00-\\x7f\u{85}\u{2028}]{0,8}", "no|0644|1e5|~|\\*a"], 0..4),
        token in "(?s).{1,12}",
    ) {
        let mut cluster = Cluster::with_spec("{mode: hcp}");
        cluster.spec.tls_sans = sans;
        let config = ServerConfig::render(&cluster, Server::First, Inputs { token: Some(&token), ..Inputs::default() });
        let read_back = yaml(&config.to_yaml());
        prop_assert_eq!(&read_back["token"], &token);
        prop_assert!(cluster.spec.tls_sans.iter().all(|san| read_back["tls-san"].as_array().unwrap().contains(&json!(san))));
        prop_assert_eq!(read_back, json!(config));
    }
}
