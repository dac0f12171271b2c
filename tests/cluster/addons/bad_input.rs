//! Each bad input is named, applies nothing, and shows no secret.

use super::{ADDON, CONFIG_MAP, World, documents, map, object};

const PASSWORD: &str = "hunter2-hunter2";
/// It quotes what it refuses.
const POLICY: &str = r#"
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: loud}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: ["*"]}]
  validations:
  - {expression: "object.metadata.name != 'loud'", messageExpression: "'no: ' + object.data.key"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: loud}
spec: {policyName: loud, validationActions: [Deny]}
"#;

#[tokio::test]
async fn names_each_cause() {
    let world = World::start().await;
    world.guest.kubectl(&["apply", "-f-"], POLICY).await.ok();
    applies_nothing_unless_all_is_read(&world).await;
    tells_what_the_guest_refused(&world).await;
    checks_what_the_webhook_could_not(&world).await;
    world.never_shows(PASSWORD).await;
}

async fn applies_nothing_unless_all_is_read(world: &World) {
    let good = map("default/good", "a");
    world.bundle("good", &good).await;
    world.bundle("broken", &documents(&[&good, &"a: b\n\tc: d"])).await;
    world.bundle("blank", "# Source: chart/templates/off.yaml\n---\n").await;
    world.bundle("values", "replicas: 3").await;
    world.bundle("twice", &map("default/good", "b")).await;
    world.bundle("exposed", &map("default/host", "${API_HOST}")).await;
    let repeats = format!("{PASSWORD}: a\n{PASSWORD}: b");
    world.host.apply(object("Secret", "team/repeats", "all.yaml", &repeats)).await;
    world.host.apply(object("Secret", "team/hollow", "token", "")).await;
    world.host.apply(object("Secret", "default/elsewhere", "token", PASSWORD)).await;
    world.host.create_cluster("closed", "{mode: virtual}", &world.guest).await;

    let with = |source| format!("manifests: [{{configMap: good}}, {{{source}}}]");
    let copy = |from| {
        let to = "to: {namespace: default, name: copy}";
        format!("manifests: [{{configMap: good}}], secrets: [{{{from}, {to}}}]")
    };
    let cases = [
        (with("configMap: absent"), "SourceMissing", r#"no ConfigMap "absent""#),
        (with("secret: absent"), "SourceMissing", r#"no Secret "absent""#),
        (with("configMap: good, key: b.yaml"), "SourceMissing", r#"has no key "b.yaml""#),
        (copy("from: elsewhere"), "SourceMissing", r#"no Secret "elsewhere" in this namespace"#),
        (copy("from: repeats, keys: [token]"), "SourceMissing", r#"has no key "token""#),
        (copy("from: hollow, keys: [token]"), "SourceMissing", "has nothing under the key"),
        (copy("from: hollow"), "SourceMissing", r#"Secret "hollow" is empty"#),
        (with("configMap: broken"), "BundleInvalid", r#""broken", key "all.yaml", line 4"#),
        (with("secret: repeats"), "BundleInvalid", r#""repeats", key "all.yaml", line 2"#),
        (with("configMap: blank"), "BundleInvalid", "holds no objects"),
        (with("configMap: values"), "BundleInvalid", "it has no apiVersion"),
        (with("configMap: twice"), "BundleInvalid", "ConfigMap default/good is given twice"),
        (
            with("configMap: exposed") + ", clusterName: closed",
            "VariableUnavailable",
            "${API_HOST}",
        ),
    ];
    for (index, (spec, reason, words)) in cases.iter().enumerate() {
        let name = format!("case-{index}");
        world.addon(&name, spec).await;
        world.says(&name, &format!("False/{reason}"), words).await;
        assert_eq!(world.status(&name).await.get("inventory"), None);
    }
    assert!(world.guest.list(CONFIG_MAP, "default").await.is_empty());

    // Supplying what was missing is enough, and losing it again prunes nothing.
    world.bundle("absent", &map("default/late", "a")).await;
    world.ready("case-0", "True/Applied").await;
    world.host.delete(CONFIG_MAP, "team/absent").await;
    world.ready("case-0", "False/SourceMissing").await;
    assert_eq!(world.guest.list(CONFIG_MAP, "default").await.len(), 2);
}

async fn tells_what_the_guest_refused(world: &World) {
    let service = |spec: &str| {
        format!("apiVersion: v1\nkind: Service\nmetadata: {{name: bad}}\nspec: {{{spec}}}")
    };
    let unknown = "apiVersion: none.test/v1\nkind: Thing\nmetadata: {name: a}".to_owned();
    let loud = map("default/loud", PASSWORD);
    crate::support::until("the policy to quote the password", async || {
        let answer = world.guest.kubectl(&["create", "--dry-run=server", "-f-"], &loud).await;
        if answer.stderr.contains(PASSWORD) { Ok(()) } else { Err(answer) }
    })
    .await;
    let cases = [
        ("configMap", unknown, "KindUnknown", "does not serve none.test/v1 Thing"),
        ("configMap", service("prots: []"), "GuestRefused", "spec.prots is not a field"),
        ("configMap", service("ports: [{port: a}]"), "GuestRefused", "].port has the wrong type"),
        ("secret", service(&format!("type: {PASSWORD}")), "GuestRefused", "spec.type is invalid"),
        ("secret", service(&format!("{PASSWORD}: a")), "GuestRefused", "apply Service bad"),
        ("secret", loud, "GuestRefused", "apply ConfigMap default/loud: it answered 422"),
    ];
    for (index, (source, text, reason, words)) in cases.iter().enumerate() {
        let name = format!("refused-{index}");
        let kind = if *source == "secret" { "Secret" } else { "ConfigMap" };
        world.host.apply(object(kind, &format!("team/{name}"), "all.yaml", text)).await;
        world.addon(&name, &format!("manifests: [{{{source}: {name}}}]")).await;
        world.says(&name, &format!("False/{reason}"), words).await;
    }
}

async fn checks_what_the_webhook_could_not(world: &World) {
    world.bundle("early", &map("default/early", "a")).await;
    let early = "clusterName: late, provides: cloud-controller, manifests: [{configMap: early}]";
    world.addon("early", early).await;
    world.ready("early", "False/ClusterNotFound").await;
    world.host.create_cluster("late", "{mode: virtual}", &world.guest).await;
    world.says("early", "False/ServerFlagsMissing", "add --disable-cloud-controller").await;
    assert_eq!(world.guest.get(CONFIG_MAP, "default/early").await, None);
    let flags = "spec: {serverArgs: [--disable-cloud-controller]}";
    world.host.patch(crate::support::CLUSTER, "team/late", flags).await;
    world.ready("early", "True/Applied").await;

    world.addon("cni-a", "provides: cni").await;
    world.addon("cni-b", "provides: cni").await;
    world.ready("cni-a", "True/Applied").await;
    world.says("cni-b", "False/CNIConflict", r#""cni-a" already provides"#).await;
    world.host.delete(ADDON, "team/cni-a").await;
    world.ready("cni-b", "True/Applied").await;
}
