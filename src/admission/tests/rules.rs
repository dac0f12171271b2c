//! Each rule at its edges. A row lists every finding, so it also shows what stays silent.

use super::*;

#[track_caller]
fn expect_of(object: &Value, expected: &str) {
    assert_eq!(summary(&verdict(object, None)).join(", "), expected, "{object}");
}

/// Takes lines of `spec => findings`.
#[track_caller]
fn expect(rows: &str) {
    for row in rows.lines().map(str::trim).filter(|row| !row.is_empty()) {
        let (spec, expected) = row.split_once(" =>").unwrap();
        expect_of(&with_spec(spec), expected.trim());
    }
}

fn message(spec: &str) -> String {
    verdict(&with_spec(spec), None).iter().map(|finding| finding.message().to_string()).collect()
}

#[test]
fn names() {
    for (name, expected) in [
        ("1st", ""),
        (&"a".repeat(41), ""),
        (&"a".repeat(42), "deny name-invalid metadata.name"),
        ("system", "deny name-invalid metadata.name"),
        ("Edge", "deny name-invalid metadata.name"),
        ("red", "deny name-collision metadata.name"),
        ("blue-init", "deny name-collision metadata.name"),
        ("blue-init-init", ""),
    ] {
        expect_of(&object(&format!("metadata: {{name: {name}}}")), expected);
    }
    for (length, expected) in [(36, ""), (37, "deny name-invalid metadata.generateName")] {
        expect_of(
            &object(&format!("metadata: {{name: '', generateName: {}}}", "a".repeat(length))),
            expected,
        );
    }
}

#[test]
fn counts_and_ignored_fields() {
    expect(
        "{servers: 3} =>
        {servers: 11} => warn servers-quorum spec.servers
        {servers: 2, serverArgs: [--datastore-endpoint=postgres://db/k3s]} =>
        {servers: 2, serverEnvs: [{name: K3S_DATASTORE_ENDPOINT}]} =>
        {mode: virtual, agents: -1} => deny count-invalid spec.agents
        {agents: 0, mirrorHostNodes: true} =>
        {agentArgs: [--no-such-flag]} => warn field-ignored spec.agentArgs
        {mode: virtual, mirrorHostNodes: true} => warn field-ignored spec.mirrorHostNodes
        {serverLimit: {cpu: 1}, serverResources: {}} => warn field-ignored spec.serverLimit
        {secretMounts: [{secretName: config}]} => warn field-ignored spec.secretMounts[0]",
    );
}

#[test]
fn ranges() {
    expect(
        "{mode: virtual, clusterCIDR: '10.60.0.0/16,10.61.0.0/16'} => deny cidr-invalid spec.clusterCIDR
        {mode: virtual, serviceCIDR: '10.60.0.0/16,fd00::/112,fd01::/112'} => deny cidr-invalid spec.serviceCIDR
        {mode: virtual, clusterCIDR: 10.60.0.0/24, serviceCIDR: 10.61.0.0/28} =>
        {mode: virtual, clusterCIDR: 10.60.0.0/25} => deny cidr-size spec.clusterCIDR
        {mode: virtual, clusterCIDR: 10.60.0.0/25, serverArgs: [--kube-controller-manager-arg=node-cidr-mask-size=26]} =>
        {mode: virtual, serviceCIDR: 10.61.0.0/29} => deny cidr-size spec.serviceCIDR
        {mode: virtual, serviceCIDR: 10.96.0.0/12, version: v1.33.1-k3s1} =>
        {mode: virtual, serviceCIDR: 10.96.0.0/11, version: v1.33.1-k3s1} => deny cidr-size spec.serviceCIDR
        {mode: virtual, serviceCIDR: 10.96.0.0/11, version: v1.34.1-k3s1} =>
        {mode: virtual, serviceCIDR: 10.96.0.0/11} =>
        {mode: virtual, clusterCIDR: 'fd00::/48', serviceCIDR: 'fd01::/112'} =>
        {mode: virtual, clusterCIDR: 'fd00::/47', serviceCIDR: 'fd01::/112'} => deny cidr-size spec.clusterCIDR
        {mode: virtual, serviceCIDR: 10.52.8.0/24} => deny cidr-overlap spec.serviceCIDR
        {clusterCIDR: 10.43.0.0/16} => warn cidr-overlap spec.clusterCIDR
        {clusterCIDR: '10.60.0.0/16,fd00::/56'} =>
        {mode: virtual, serviceCIDR: 'fd01::/112'} => deny cidr-families spec.serviceCIDR
        {mode: virtual, clusterCIDR: '10.60.0.0/16,fd00::/56', serverArgs: ['--service-cidr=fd01::/112']} =>
        {serviceCIDR: 10.43.8.0/24} =>
        {mode: virtual, clusterCIDR: 10.42.0.0/16} => warn cidr-host spec.clusterCIDR
        {mode: virtual, serviceCIDR: 10.43.0.0/16} => warn cidr-host spec.serviceCIDR",
    );
}

#[test]
fn dns() {
    expect(
        "{clusterDNS: 10.43.0.10} =>
        {clusterDNS: 10.53.0.10} => deny dns-invalid spec.clusterDNS
        {mode: virtual, clusterDNS: 10.53.0.0} => deny dns-invalid spec.clusterDNS
        {mode: virtual, clusterDNS: 10.53.0.1} => deny dns-invalid spec.clusterDNS
        {mode: virtual, clusterDNS: cluster.local} => deny dns-invalid spec.clusterDNS
        {mode: virtual, serviceCIDR: nonsense, clusterDNS: 10.0.0.10} => deny cidr-invalid spec.serviceCIDR
        {mode: virtual, clusterCIDR: '10.60.0.0/16,fd00::/56', serviceCIDR: '10.61.0.0/16,fd01::/112', clusterDNS: '10.61.0.9,fd01::9'} =>",
    );
}

#[test]
fn an_unknown_host_is_never_wrong() {
    let offline = |spec| {
        summary(
            &offline::admit(with_spec(spec), None, &HostFacts::default(), &Settings::default())
                .findings,
        )
    };
    assert_eq!(
        offline(
            "{clusterDNS: 10.96.0.10, clusterCIDR: 10.43.0.0/16, persistence: {storageClassName: any}}"
        ),
        [""; 0]
    );
    assert_eq!(
        offline("{mode: hcp, expose: {nodePort: {}}}"),
        ["warn hcp-no-address spec.tlsSANs"]
    );
}

#[test]
fn ports() {
    expect(
        "{expose: {nodePort: {serverPort: 30000, etcdPort: 32767}}} =>
        {expose: {nodePort: {serverPort: 0}}} => deny port-range spec.expose.nodePort.serverPort
        {expose: {nodePort: {etcdPort: 2379}}} => warn etcd-port spec.expose.nodePort.etcdPort
        {expose: {nodePort: {etcdPort: -1}}} =>
        {expose: {nodePort: {serverPort: 30443}}} =>
        {expose: {nodePort: {etcdPort: 30080}}} => deny port-conflict spec.expose.nodePort.etcdPort
        {expose: {nodePort: {serverPort: 30081}}} => deny port-conflict spec.expose.nodePort.serverPort
        {expose: {loadBalancer: {serverPort: 443, etcdPort: 0}}} =>
        {expose: {loadBalancer: {serverPort: 65536, etcdPort: 0}}} => deny port-range spec.expose.loadBalancer.serverPort
        {expose: {loadBalancer: {etcdPort: 65536}}} => deny port-range spec.expose.loadBalancer.etcdPort
        {servers: 3, expose: {loadBalancer: {serverPort: 2379}}} => deny port-conflict spec.expose.loadBalancer.serverPort
        {servers: 3, expose: {loadBalancer: {}}} =>
        {servers: 3, expose: {loadBalancer: {etcdPort: 2380}}} => warn etcd-port spec.expose.loadBalancer.etcdPort",
    );
    assert!(
        !message("{expose: {nodePort: {serverPort: 30080}}}").contains("taken\""),
        "names another namespace's Service"
    );
}

#[test]
fn the_per_server_port() {
    let field = "metadata.annotations[k3k-gate.io/per-server-port]";
    for (port, mode, expected) in [
        ("30500", "hcp", String::new()),
        ("30001", "hcp", format!("deny port-conflict {field}")),
        ("30080", "hcp", format!("deny port-conflict {field}")),
        ("true", "virtual", format!("deny port-range {field}")),
        ("30500", "virtual", format!("warn field-ignored {field}")),
    ] {
        let mut cluster = with_spec(&format!(
            "{{mode: {mode}, servers: 3, expose: {{nodePort: {{serverPort: 30001}}}}}}"
        ));
        cluster["metadata"]["annotations"] = json!({"k3k-gate.io/per-server-port": port});
        expect_of(&cluster, &expected);
    }
}

#[test]
fn ingresses() {
    expect(
        "{expose: {ingress: {}}} => deny ingress-host spec.tlsSANs
        {tlsSANs: [a.example.com, 203.0.113.10], expose: {ingress: {ingressClassName: nginx}}} =>
        {tlsSANs: [a_b.example.com], expose: {ingress: {}}} => deny ingress-host spec.tlsSANs[0]
        {tlsSANs: [A.example.com], expose: {ingress: {}}} => warn spelling spec.tlsSANs[0]
        {tlsSANs: [a], expose: {ingress: {annotations: {nginx.ingress.kubernetes.io/ssl-passthrough: 'false'}}}} => warn ingress-passthrough spec.expose.ingress.annotations[nginx.ingress.kubernetes.io/ssl-passthrough]
        {tlsSANs: [a], expose: {ingress: {annotations: {nginx.ingress.kubernetes.io/backend-protocol: 'true'}}}} => warn ingress-passthrough spec.expose.ingress.annotations[nginx.ingress.kubernetes.io/backend-protocol]
        {tlsSANs: [a], expose: {ingress: {annotations: {nginx.ingress.kubernetes.io/ssl-redirect: HTTPS}}}} => warn ingress-passthrough spec.expose.ingress.annotations[nginx.ingress.kubernetes.io/ssl-redirect]",
    );
}

#[test]
fn hosted_control_planes() {
    expect(
        "{mode: hcp, expose: {nodePort: {}}} =>
        {mode: hcp, expose: {loadBalancer: {etcdPort: 0}}} =>
        {mode: hcp, tlsSANs: [0.0.0.0, 169.254.0.1], expose: {nodePort: {}}} => deny hcp-no-address spec.tlsSANs
        {mode: hcp, tlsSANs: [a.example.com, 127.0.0.1], expose: {nodePort: {}}} => warn hcp-address-san spec.tlsSANs
        {mode: hcp, tlsSANs: ['::1', 203.0.113.10, '2001:db8::1'], expose: {nodePort: {}}} =>
        {mode: hcp, servers: 3, expose: {nodePort: {}}} => warn hcp-shared-address spec.servers
        {mode: hcp, expose: {nodePort: {}}, persistence: {type: ephemeral}, serverArgs: [--datastore-endpoint=mysql://db]} =>",
    );
}

#[test]
fn sans() {
    expect(
        "{tlsSANs: [API.example.com, my_host, '2001:DB8::1']} =>
        {tlsSANs: ['a, b', '']} => deny san-invalid spec.tlsSANs[1], warn spelling spec.tlsSANs[0]
        {tlsSANs: ['*.a.b'], version: v1.34.10-k3s1} =>
        {tlsSANs: ['*.a.b'], version: v1.36.3-k3s1} =>
        {tlsSANs: ['*.a.b'], version: v1.36.2-k3s1} => warn san-wildcard spec.tlsSANs[0]",
    );
    for (typed, right) in [
        ("https://user:hunter2@api.example.com:6443/x", "api.example.com"),
        ("https://[2001:db8::1]:6443", "2001:db8::1"),
        ("https://[2001:db8::1]", "2001:db8::1"),
        ("203.0.113.10:6443", "203.0.113.10"),
        ("bücher.example", "xn--bcher-kva.example"),
    ] {
        let message = message(&format!("{{tlsSANs: ['{typed}']}}"));
        assert!(
            message.ends_with(&format!("write \"{right}\"")) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn the_start_script() {
    expect(
        r#"{serverArgs: ['--kube-apiserver-arg=x=a&b;c', '--node-label="a=b"', '--node-name=$POD_NAME-${POD_IP}']} =>
        {serverArgs: [--debug, '--etcd-snapshot-schedule-cron="0 1 * * *"', --debug]} => deny args-shell spec.serverArgs[1]
        {serverArgs: [--node-name, '`id`']} => deny args-shell spec.serverArgs[1]
        {serverArgs: ["--debug\n"]} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['--node-name=$HOSTNAME']} => warn args-suspicious spec.serverArgs[0]
        {serverArgs: ['$(FLAGS)', --debug], serverEnvs: [{name: FLAGS, value: --debug}]} =>
        {serverArgs: ['--node-name=$(A)'], serverEnvs: [{name: A, value: '`id`'}]} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['--node-name=$A'], serverEnvs: [{name: A, value: '`id`'}]} =>
        {serverArgs: ['--node-name=$(A)'], serverEnvs: [{name: A, value: 'a&b'}]} =>
        {serverArgs: ['--node-name="$(A)"'], serverEnvs: [{name: A, value: 'a&b'}]} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['--node-name=$(A)'], serverEnvs: [{name: B, value: '`id`'}, {name: A, value: '$(B)'}]} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['--node-name=$(A)'], serverEnvs: [{name: B}, {name: A, value: 'x-$(B)'}]} =>
        {serverArgs: ['--node-name=$(A)(id)'], serverEnvs: [{name: A, value: $}]} => deny args-shell spec.serverArgs[0]
        {serverArgs: ['--node-name=n${POD_NAME##*-}']} =>
        {runtimeClassName: 'kata"; id; "'} => deny args-shell spec.runtimeClassName"#,
    );
}

#[test]
fn flags() {
    expect(
        "{serverArgs: [--no-deploy=traefik], version: v1.25.9-k3s1} =>
        {serverArgs: [--multi-cluster-cidr]} => deny args-invalid spec.serverArgs[0]
        {serverArgs: [--flannel-backend, ipsec]} => deny args-invalid spec.serverArgs[0]
        {serverArgs: [--flannel-backend=calico]} => deny args-invalid spec.serverArgs[0]
        {serverArgs: [--debug=yes]} => deny args-invalid spec.serverArgs[0]
        {serverArgs: [--tls-san]} => deny args-invalid spec.serverArgs[0]
        {serverArgs: ['--tls-san a', -v, '2', '--disable=ccm,my-addon', '']} =>
        {serverArgs: [--disable=trafik]} => warn args-suspicious spec.serverArgs[0]
        {serverArgs: [--debug, 'true']} => warn args-suspicious spec.serverArgs[1]
        {serverArgs: [-c, /x]} => deny args-conflict spec.serverArgs[0]
        {serverArgs: ['--server=https://a']} => deny args-conflict spec.serverArgs[0]
        {serverArgs: [--cluster-reset]} => deny args-conflict spec.serverArgs[0]
        {serverArgs: [--cluster-reset=false]} =>
        {serverArgs: [--service-cidr=10.99.0.0/16]} => deny args-conflict spec.serverArgs[0]
        {serverEnvs: [{name: K3S_CONFIG_FILE, value: /x}]} => deny args-conflict spec.serverEnvs[0].name
        {serverArgs: [--kube-apiserver-arg=endpoint-reconciler-type=lease, --egress-selector-mode=agent]} =>
        {mode: hcp, expose: {nodePort: {}}, serverArgs: [--kube-apiserver-arg=--endpoint-reconciler-type=lease]} => deny args-conflict spec.serverArgs[0]
        {mode: hcp, expose: {nodePort: {}}, serverArgs: [--egress-selector-mode=agent]} => warn args-suspicious spec.serverArgs[0]
        {mode: virtual, agentArgs: [--node-label, 'a=b c', '--kubelet-arg=x=$(y)']} =>
        {mode: virtual, agentArgs: ['--node-label a=b']} => deny args-invalid spec.agentArgs[0]
        {mode: virtual, agentArgs: [--disable=traefik]} => warn args-suspicious spec.agentArgs[0]",
    );
}

#[test]
fn no_message_repeats_a_secret() {
    for spec in [
        "{serverArgs: [--agent-token=hunter2]}",
        "{serverArgs: [-t, hunter2]}",
        "{serverArgs: ['--token=a hunter2']}",
        "{serverArgs: ['--token=a$hunter2']}",
        "{serverArgs: ['--token=a`hunter2']}",
        "{serverArgs: [--token, 'hunter2`']}",
        "{serverArgs: ['--token=$hunter2']}",
        "{serverArgs: ['--token hunter2 --node-name=\"a&b\"']}",
        "{tlsSANs: ['admin:hunter2@api.example.com']}",
        "{agentEnvs: [{name: K3S_TOKEN, value: hunter2}]}",
        "{serverArgs: [token=hunter2]}",
        "{serverArgs: [--tokn=hunter2]}",
        "{serverArgs: ['--token:hunter2']}",
        "{serverArgs: '--token=hunter2'}",
        "{serverArgs: ['--datastore-endpoint=\"mysql://u:hunter2@tcp(db:3306)/k3s\"']}",
        "{serverArgs: ['--datastore-endpoint=postgres://db/k3s?password=hunter2']}",
        "{serverEnvs: [{name: K3S_TOKEN, value: hunter2}]}",
        "{mode: virtual, agentArgs: ['--token hunter2']}",
    ] {
        let message = message(spec);
        assert!(!message.is_empty() && !message.contains("hunter2"), "{spec}: {message}");
    }
    expect(
        "{serverArgs: ['--datastore-endpoint=postgres://u:$(PW)@db/k3s', --token-file=/t], serverEnvs: [{name: PW}]} =>",
    );
}

#[test]
fn secrets_are_masked_in_a_manifest_that_has_other_faults() {
    for (spec, field) in [
        ("{serverArgs: [--token=a, -v, 2]}", "spec.serverArgs[0]"),
        ("{serverArgs: --token=a}", "spec.serverArgs[0]"),
        (
            "{serverArgs: ['--datastore-endpoint \"postgres://u:a@h/db?b&c\"']}",
            "spec.serverArgs[0]",
        ),
        ("{agentArgs: [--debug, '--token a']}", "spec.agentArgs[1]"),
    ] {
        let verdict = offline::admit(with_spec(spec), None, &host(), &Settings::default());
        assert_eq!(verdict.secret_fields, [field]);
    }
}

#[test]
fn variables_that_multiply_are_not_expanded() {
    let doubling = (1..60)
        .map(|n| json!({"name": format!("V{n}"), "value": format!("a$(V{0})$(V{0})", n - 1)}));
    let spec =
        json!({"serverArgs": ["--node-name=$(V59)"], "serverEnvs": Value::from_iter(doubling)});
    assert!(message(&spec.to_string()).contains("too long"));
}

#[test]
fn storage() {
    expect(
        "{persistence: {type: ephemeral, storageRequestSize: 0, storageClassName: none}} =>
        {persistence: {storageRequestSize: 1Mi, storageClassName: ''}} =>
        {persistence: {storageRequestSize: 1M}} => deny storage-size spec.persistence.storageRequestSize
        {persistence: {storageRequestSize: 10}} => deny storage-size spec.persistence.storageRequestSize
        {persistence: {type: dinamik}} => deny persistence-typo spec.persistence.type",
    );
}

#[test]
fn secrets_and_volumes() {
    expect(
        "{tokenSecretRef: {}} => deny secret-ref spec.tokenSecretRef.name
        {addons: [{secretRef: a}, {secretRef: a, secretNamespace: b}]} => deny secret-ref spec.addons[1].secretRef
        {addons: [{secretRef: a.b}]} => deny secret-ref spec.addons[0].secretRef
        {customCAs: {enabled: false}} =>
        {secretMounts: [{secretName: a.b, name: ab, mountPath: /a}]} =>
        {secretMounts: [{secretName: a.b, mountPath: /a}]} => deny secret-ref spec.secretMounts[0].secretName
        {secretMounts: [{secretName: varlog, mountPath: /a}]} =>
        {mode: virtual, secretMounts: [{secretName: varlog, mountPath: /a}]} => deny secret-ref spec.secretMounts[0].secretName
        {mode: virtual, secretMounts: [{secretName: a, mountPath: /a, role: server}, {secretName: a, mountPath: /a, role: agent}]} =>
        {secretMounts: [{secretName: a, mountPath: /a}, {secretName: b, name: a, mountPath: /b}]} => deny secret-ref spec.secretMounts[1].name",
    );
    assert_eq!(
        verdict(&with_spec("{customCAs: {sources: {serverCA: {secretName: a}}}}"), None).len(),
        5
    );
}

#[test]
fn pods() {
    expect(
        "{workerResources: {requests: {cpu: 1000m, memory: 2G}, limits: {cpu: 1, memory: 2Gi}}} =>
        {workerLimit: {cpu: -1}} => deny resources-invalid spec.workerLimit[cpu]
        {nodeSelector: {node-role.kubernetes.io/worker: ''}} =>
        {nodeSelector: {a/b/c: d}} => deny label-invalid spec.nodeSelector[a/b/c]
        {mode: virtual, securityContext: {privileged: false}, runtimeClassName: kata} =>",
    );
    let hardened = "{securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}, \
                    podSecurityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}}";
    for (namespace, spec, expected) in [
        ("baseline", "{}", ""),
        ("baseline", "{mode: virtual}", "warn pod-security spec.mode"),
        ("restricted", "{}", "warn pod-security spec.securityContext"),
        ("restricted", hardened, ""),
        ("governed", "{mode: virtual, nodeSelector: {a: b}}", ""),
        (
            "governed",
            "{mode: virtual, securityContext: {}}",
            "warn field-ignored spec.securityContext",
        ),
        ("too-new", "{}", ""),
    ] {
        expect_of(
            &object(&format!("{{metadata: {{namespace: {namespace}}}, spec: {spec}}}")),
            expected,
        );
    }
}

#[test]
fn the_schema() {
    expect(
        "{servers: '3'} => deny type-invalid spec.servers
        {servers: 3.0, tlsSANs: ~} =>
        {servers: 3000000000} => deny type-invalid spec.servers
        {tlsSANs: [a, no]} => deny type-invalid spec.tlsSANs[1]
        {mode: hcp, tlsSANs: a, expose: {nodePort: {}}} => deny type-invalid spec.tlsSANs
        {serverLimit: {cpu: 0.5, memory: 2GB}} => deny type-invalid spec.serverLimit[cpu], deny type-invalid spec.serverLimit[memory]
        {serverEnvs: [{name: A, value: 1}]} => deny type-invalid spec.serverEnvs[0].value
        {secretMounts: [{secretName: a, mountPath: /a, role: worker}]} => deny type-invalid spec.secretMounts[0].role
        {securityContext: {priviliged: true}} => warn field-unknown spec.securityContext.priviliged
        [] => deny type-invalid spec",
    );
    assert!(message("{tlsSans: [a]}").ends_with("did you mean tlsSANs?"));
}
