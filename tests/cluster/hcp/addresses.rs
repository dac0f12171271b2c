//! What is published for each way of exposing a cluster.

use super::dns::DnsServer;
use super::*;

const PUBLISHED: &str = "EndpointsPublished";
const PER_SERVER: &str = "team/k3k-edge-per-server";
const RESTART: &str = "kubectl -n team delete pod k3k-edge-server-0";

#[tokio::test]
async fn follows_load_balancers_names_and_ingresses() {
    let (site, dns) = (Site::new().await, DnsServer::start().await);
    let _gate = site.reconciler(&format!("dns: {{servers: ['{}']}}", dns.address)).await;
    site.host.create_cluster("edge", "{mode: hcp, expose: {loadBalancer: {}}}", &site.guest).await;
    defaults_a_load_balancers_address(&site).await;
    reports_an_address_that_the_users_sans_lack(&site).await;
    follows_a_name(&site, &dns).await;
    states_the_limit_of_an_ingress(&site, &dns).await;
    changes_family_only_to_k3ks(&site, &dns).await;
}

async fn assign(site: &Site, address: &str) {
    let status = format!("loadBalancer: {{ingress: [{address}]}}");
    site.host.patch_status(SERVICE, "team/k3k-edge-service", status).await;
}

async fn defaults_a_load_balancers_address(site: &Site) {
    until("the load balancer to be pending", async || {
        let message = site.condition(PUBLISHED, "False/HCPNoExternalEndpoint").await;
        if message.contains("pending") { Ok(()) } else { Err(message) }
    })
    .await;
    assert_eq!(site.guest.get(ENDPOINTS, KUBERNETES).await, None);

    assign(site, "{ip: 192.0.2.2}").await;
    site.published(&["192.0.2.2"], 443).await;
    site.condition("RegistrationReady", "True/Ready").await;
    assert_eq!(site.host.secret(REGISTRATION, "url").await.unwrap(), "https://192.0.2.2");
    assert_eq!(site.host.secret(REGISTRATION, "version").await.unwrap(), "v1.34.1+k3s1");
    let cluster = site.host.get(CLUSTER, EDGE).await.unwrap();
    assert_eq!(cluster["spec"]["tlsSANs"], json!(["192.0.2.2"]));
    assert_eq!(
        cluster["metadata"]["annotations"]["k3k-gate.io/defaulted"],
        r#"{"spec.tlsSANs":["192.0.2.2"]}"#
    );
}

async fn reports_an_address_that_the_users_sans_lack(site: &Site) {
    site.change("{tlsSANs: [api.example.com]}").await;
    site.condition(PUBLISHED, "True/Published").await;
    assign(site, "{ip: 198.51.100.7}").await;
    let message = site.condition(PUBLISHED, "False/CertificateMissingSAN").await;
    assert_has(&message, "lacks 198.51.100.7; add to spec.tlsSANs");
    assert_has(&message, RESTART);
    site.condition("RegistrationReady", "False/CertificateMissingSAN").await;
    assert_eq!(
        site.host.get(CLUSTER, EDGE).await.unwrap()["spec"]["tlsSANs"],
        json!(["api.example.com"])
    );
    assert_has(&site.cli(&["status", "edge"]).await.stdout, "FAIL  Certificate  the serving");
}

async fn follows_a_name(site: &Site, dns: &DnsServer) {
    assign(site, "{hostname: api.example.com}").await;
    site.condition(PUBLISHED, "False/NameNotResolved").await;

    dns.answer(&["192.0.2.2", "127.0.0.1", "169.254.0.1", "0.0.0.0", "2001:db8::1", "192.0.2.1"]);
    site.published(&["192.0.2.1", "192.0.2.2"], 443).await;
    site.condition(PUBLISHED, "True/Published").await;
    dns.answer(&["192.0.2.3"]);
    site.published(&["192.0.2.3"], 443).await;

    dns.fail();
    assert_has(
        &site.condition(PUBLISHED, "True/StaleAddresses").await,
        "api.example.com cannot be looked up",
    );
    site.overwrite("192.0.2.99", 443).await;
    site.published(&["192.0.2.3"], 443).await;
}

async fn states_the_limit_of_an_ingress(site: &Site, dns: &DnsServer) {
    dns.answer(&["192.0.2.1"]);
    site.change("{expose: {loadBalancer: null, ingress: {}}}").await;
    site.condition(PUBLISHED, "False/HCPNoExternalEndpoint").await;
    site.host
        .apply(
            "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: k3k-edge-ingress, namespace: team},
              spec: {rules: [{host: api.example.com}]}}",
        )
        .await;
    assert_has(&site.condition(PUBLISHED, "True/PublishedThroughIngress").await, "SNI");
    site.published(&["192.0.2.1"], 443).await;
    assert_eq!(site.host.secret(REGISTRATION, "url").await.unwrap(), "https://api.example.com");
}

async fn changes_family_only_to_k3ks(site: &Site, dns: &DnsServer) {
    let node_port =
        "expose: {ingress: null, nodePort: {serverPort: 30443}}, serviceCIDR: 'fd00:53::/112'";
    site.change(&format!("{{{node_port}, tlsSANs: [192.0.2.1, '2001:db8::1']}}")).await;
    assert_has(&site.condition(PUBLISHED, "False/AddressFamilyMismatch").await, "192.0.2.1");
    until("an IPv6 URL", async || match site.host.secret(REGISTRATION, "url").await {
        Some(url) if url == "https://[2001:db8::1]:30443" => Ok(()),
        other => Err(other),
    })
    .await;
    assert_eq!(site.guest.get(SLICE, KUBERNETES).await.unwrap()["addressType"], "IPv4");

    // k3k could take either of this name's addresses, until it has only one.
    dns.answer(&["192.0.2.1", "2001:db8::1"]);
    site.change("{tlsSANs: [api.example.com]}").await;
    assert_has(&site.condition(PUBLISHED, "False/AddressFamilyMismatch").await, "api.example.com");
    dns.answer(&["2001:db8::1"]);
    site.published(&["2001:db8::1"], 30443).await;
}

#[tokio::test]
async fn follows_nodes_and_servers() {
    let mut site = Site::new().await;
    let _gate = site.reconciler("").await;
    for (node, ip) in
        [("a", "192.0.2.1"), ("b", "192.0.2.2"), ("c", "192.0.2.3"), ("d", "192.0.2.4")]
    {
        site.host
            .apply(format!("{{apiVersion: v1, kind: Node, metadata: {{name: {node}}}}}"))
            .await;
        site.host
            .patch_status(
                "v1/Node",
                node,
                format!("addresses: [{{type: InternalIP, address: {ip}}}]"),
            )
            .await;
        set_ready(&site, "v1/Node", node, "True").await;
    }
    site.host.create_cluster("edge", ON_NODE_PORT, &site.guest).await;
    leaves_a_defaulted_node_that_is_not_ready(&site).await;
    falls_back_until_a_server_is_ready(&site).await;
    publishes_each_servers_node(&site).await;
    notices_a_new_certificate(&mut site).await;
    leaves_a_foreign_service_alone(&site).await;
}

async fn set_ready(site: &Site, kind: &str, object: &str, status: &str) {
    site.host
        .patch_status(kind, object, format!("conditions: [{{type: Ready, status: '{status}'}}]"))
        .await;
}

async fn add_server(site: &Site, ordinal: u8, node: &str) {
    let name = format!("k3k-edge-server-{ordinal}");
    site.host
        .apply(json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": "team", "labels": {"cluster": "edge", "role": "server"}},
            "spec": {"nodeName": node, "containers": [{"name": "k3s", "image": "k3s"}]},
        }))
        .await;
    set_ready(site, "v1/Pod", &format!("team/{name}"), "True").await;
}

async fn set_per_server_port(site: &Site, port: Option<&str>) {
    let annotations = json!({"k3k-gate.io/per-server-port": port});
    site.host.patch(CLUSTER, EDGE, json!({"metadata": {"annotations": annotations}})).await;
}

async fn incomplete(site: &Site, gap: &str) {
    until(gap, async || {
        let message = site.condition(PUBLISHED, "True/PerServerIncomplete").await;
        if message.contains(gap) { Ok(()) } else { Err(message) }
    })
    .await;
}

async fn leaves_a_defaulted_node_that_is_not_ready(site: &Site) {
    let sans = json!(["192.0.2.1", "192.0.2.2"]);
    let annotations = json!({"k3k-gate.io/defaulted": json!({"spec.tlsSANs": sans}).to_string()});
    site.host
        .patch(
            CLUSTER,
            EDGE,
            json!({"metadata": {"annotations": annotations}, "spec": {"tlsSANs": sans}}),
        )
        .await;
    site.condition(PUBLISHED, "True/Published").await;
    set_ready(site, "v1/Node", "a", "Unknown").await;
    site.published(&["192.0.2.2"], 30443).await;
    set_ready(site, "v1/Node", "a", "True").await;
    site.published(&["192.0.2.1"], 30443).await;
}

async fn falls_back_until_a_server_is_ready(site: &Site) {
    set_per_server_port(site, Some("30443")).await;
    incomplete(site, "port 30443, which may be taken").await;
    set_per_server_port(site, Some("30444")).await;
    let service =
        eventually("our Service", async || site.host.get(SERVICE, PER_SERVER).await).await;
    assert_eq!(service["spec"]["externalTrafficPolicy"], "Local");
    assert_eq!(service["spec"]["ports"][0]["nodePort"], 30444);
    incomplete(site, "no node leads to a server of its own").await;
    site.published(&["192.0.2.1"], 30443).await;
}

async fn publishes_each_servers_node(site: &Site) {
    add_server(site, 0, "b").await;
    add_server(site, 1, "c").await;
    site.published(&["192.0.2.2", "192.0.2.3"], 30444).await;
    site.condition(PUBLISHED, "True/Published").await;
    assert_eq!(site.host.secret(REGISTRATION, "url").await.unwrap(), "https://192.0.2.1:30443");

    add_server(site, 2, "c").await;
    incomplete(site, "servers share c").await;
    set_ready(site, "v1/Pod", "team/k3k-edge-server-0", "False").await;
    set_ready(site, "v1/Pod", "team/k3k-edge-server-2", "False").await;
    add_server(site, 3, "d").await;
    incomplete(
        site,
        &format!("lacks 192.0.2.4; add to spec.tlsSANs, then restart the server: {RESTART}"),
    )
    .await;
    site.published(&["192.0.2.3"], 30444).await;
}

async fn notices_a_new_certificate(site: &mut Site) {
    site.guest.stop();
    site.guest.reissue_certificate(&["192.0.2.1", "192.0.2.3", "192.0.2.4"]);
    site.condition(PUBLISHED, "False/GuestUnavailable").await;
    site.guest.resume().await;
    site.published(&["192.0.2.3", "192.0.2.4"], 30444).await;
    site.condition(PUBLISHED, "True/Published").await;
}

async fn leaves_a_foreign_service_alone(site: &Site) {
    set_per_server_port(site, None).await;
    site.published(&["192.0.2.1"], 30443).await;
    eventually("our Service to go", async || {
        site.host.get(SERVICE, PER_SERVER).await.is_none().then_some(())
    })
    .await;

    let theirs = "{apiVersion: v1, kind: Service, metadata: {name: k3k-edge-per-server, namespace: team}, spec: {ports: [{port: 80}]}}";
    let theirs = site.host.apply(theirs).await;
    set_per_server_port(site, Some("30444")).await;
    incomplete(site, "services/k3k-edge-per-server exists and is not k3k-gate's").await;
    set_per_server_port(site, None).await;
    site.condition(PUBLISHED, "True/Published").await;
    assert_eq!(site.host.get(SERVICE, PER_SERVER).await, Some(theirs));
}
