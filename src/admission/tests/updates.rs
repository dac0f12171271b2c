//! An update is refused only for what it introduces.

use super::*;
use crate::admission::rules::secrets::SecretUse;

/// Takes lines of `old spec -> new spec => findings`.
#[track_caller]
fn expect(stored: &str, rows: &str) {
    for row in rows.lines().map(str::trim) {
        let (specs, expected) = row.split_once(" =>").unwrap();
        let (old, new) = specs.split_once(" -> ").unwrap();
        let [old, new] = [old, new].map(|spec| object(&format!("{{spec: {spec}, {stored}}}")));
        assert_eq!(summary(&verdict(&new, Some(&old))).join(", "), expected.trim(), "{row}");
    }
}

#[test]
fn a_stored_fault_only_warns() {
    expect(
        "",
        "{tlsSANs: ['<ip>'], agents: 2} -> {tlsSANs: ['<ip>'], agents: 2, persistence: {type: dynamic, storageRequestSize: 2000M}} =>
        {tlsSANs: ['<ip>']} -> {tlsSANs: ['<ip>'], servers: 3} => warn san-invalid spec.tlsSANs[0]
        {serverArgs: ['--a=`x`']} -> {serverArgs: [--debug, '--a=`x`']} => warn args-shell spec.serverArgs[1]
        {serverArgs: ['--a=`x`']} -> {serverArgs: ['--a=`y`']} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['-l=$(A)'], serverEnvs: [{name: A, value: '`x`'}]} -> {serverArgs: ['-l=$(A)'], serverEnvs: [{name: A, value: '`y`'}]} => deny args-shell spec.serverArgs[0]
        {version: x} -> {version: z} => deny version-invalid spec.version
        {serverLimit: {cpu: -1000m}} -> {serverLimit: {cpu: '-1'}, servers: 3} => warn resources-invalid spec.serverLimit[cpu]
        {serverArgs: [--no-deploy=a], version: v1.25.9-k3s1} -> {serverArgs: [--no-deploy=a], version: v1.26.1-k3s1} => deny args-invalid spec.serverArgs[0]",
    );
}

#[test]
fn a_new_fault_cannot_hide_behind_thousands_of_stored_ones() {
    let stored: Vec<_> = (0..1500).map(|number| format!("<{number}>")).collect();
    let with_last = |last: &str| {
        parsed(&with_spec(
            &json!({"tlsSANs": ([&stored[..], &[last.into()]].concat())}).to_string(),
        ))
    };
    let denials = |last| {
        let change = Change { new: &with_last(last), old: Some(&with_last("a")) };
        let findings = validate(change, &host(), &Settings::default());
        assert!(findings.len() < 1010);
        findings
            .iter()
            .filter(|finding| finding.is_denial())
            .map(|finding| finding.count)
            .sum::<usize>()
    };
    assert_eq!((denials("b"), denials("<new>")), (0, 1));
}

#[test]
fn the_settings_cannot_make_a_stored_fault_refuse() {
    let (old, new) =
        (parsed(&with_spec("{agents: 2}")), parsed(&with_spec("{agents: 2, servers: 3}")));
    let findings = validate(
        Change { new: &new, old: Some(&old) },
        &host(),
        &settings("rules: {field-ignored: deny}"),
    );
    assert_eq!(summary(&findings), ["warn field-ignored spec.agents"]);
}

#[test]
fn effective_values_are_immutable() {
    expect(
        "",
        "{} -> {mode: shared, serviceCIDR: 10.43.0.0/16, clusterDNS: 10.43.0.10} =>
        {} -> {mode: virtual} => deny field-immutable spec.mode
        {mode: virtual, serviceCIDR: 10.61.0.0/16} -> {mode: virtual} => deny field-immutable spec.serviceCIDR
        {mode: virtual, clusterCIDR: nonsense} -> {mode: virtual} =>
        {} -> {clusterDNS: 10.43.0.53} => deny field-immutable spec.clusterDNS
        {} -> {persistence: {storageClassName: standard}} => deny field-immutable spec.persistence.storageClassName
        {} -> {persistence: {storageRequestSize: 2Gi}} => deny field-immutable spec.persistence.storageRequestSize
        {persistence: {type: none}} -> {persistence: {type: ephemeral, storageRequestSize: 5G}} =>
        {persistence: {type: ephemeral}} -> {persistence: {type: Dynamic}} => deny persistence-typo spec.persistence.type",
    );
    expect(
        "status: {serviceCIDR: 10.43.8.0/24}",
        "{serviceCIDR: 10.43.8.0/24} -> {} => deny field-immutable spec.serviceCIDR
        {} -> {serviceCIDR: 10.43.8.0/24} =>",
    );
}

#[test]
fn versions_step_up_one_minor_at_a_time() {
    expect(
        "status: {phase: Ready, hostVersion: v1.32.4}",
        "{} -> {version: v1.32.4-k3s1} =>
        {version: v1.33.0-rc1-k3s1} -> {version: v1.33.0-k3s1} =>
        {version: v1.33.2-k3s1} -> {version: v1.33.1-k3s1} => warn version-downgrade spec.version
        {version: v1.33.2-k3s1} -> {} => deny version-downgrade spec.version
        {} -> {version: v1.34.0-k3s1} => deny version-skip spec.version
        {} -> {version: v2.0.0-k3s1} => deny version-skip spec.version
        {version: latest} -> {version: v1.30.0-k3s1} =>",
    );
    expect(
        "status: {phase: Provisioning, hostVersion: v1.32.4}",
        "{} -> {version: v1.34.0-k3s1} => warn version-skip spec.version",
    );
    expect(
        "metadata: {name: rolling}, status: {phase: Ready}",
        "{version: v1.33.2-k3s1} -> {version: v1.32.1-k3s1} => warn version-downgrade spec.version",
    );
}

#[test]
fn only_other_sans_need_a_restart() {
    expect(
        "",
        "{tlsSANs: [a, b]} -> {tlsSANs: [b, a, a]} =>
        {tlsSANs: [a]} -> {tlsSANs: [a, b]} => warn san-restart spec.tlsSANs",
    );
}

#[test]
fn only_a_new_foreign_secret_needs_an_access_review() {
    let old = parsed(&with_spec(
        "{addons: [{secretRef: a, secretNamespace: x}], tokenSecretRef: {name: t, namespace: x}}",
    ));
    let new = parsed(&with_spec(
        "{tokenSecretRef: {name: t, namespace: x}, addons: [{secretRef: own}, {secretRef: own, secretNamespace: team}, \
         {secretRef: a, secretNamespace: x}, {secretRef: t, secretNamespace: x}]}",
    ));
    let expected = SecretUse { field: "spec.addons[3]".into(), namespace: "x", name: "t" };
    assert_eq!(new_foreign_secrets(Change { new: &new, old: Some(&old) }), [expected]);
}
