//! The HTTPS server with no API server: protocols, shutdown, crowds and certificate files.

use std::fs;

use hyper::Version;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::client::{Client, KeepAlive, Stream, certificates, review_body};
use crate::support::{Authority, Gate, eventually};

/// A review whose headers the server has read, and whose body it is waiting for.
async fn half_sent_review(client: &Client) -> Stream {
    let mut stream = client.connect().await.unwrap();
    let head = format!(
        "POST /validate HTTP/1.1\r\nhost: gate\r\ncontent-type: application/json\r\n\
         expect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        review_body().len()
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut go_ahead = *b"HTTP/1.1 ... ........\r\n\r\n";
    stream.read_exact(&mut go_ahead).await.unwrap();
    assert_eq!(&go_ahead, b"HTTP/1.1 100 Continue\r\n\r\n");
    stream
}

#[tokio::test]
async fn speaks_http1_and_http2() {
    let gate = Gate::alone().start().await;
    for (protocol, version) in [("http/1.1", Version::HTTP_11), ("h2", Version::HTTP_2)] {
        let response = Client { protocol, ..Client::of(&gate) }.review().await.unwrap();
        assert_eq!(response.version(), version);
    }
}

#[tokio::test]
async fn drains_without_losing_a_review() {
    let mut gate = Gate::alone().args(&["--shutdown-delay=1h"]).start().await;
    let client = Client::of(&gate);
    let mut kept = KeepAlive::over(client.connect().await.unwrap()).await;
    assert_eq!(kept.review().await.unwrap().headers().get("connection"), None);

    // SIGTERM: unready but alive, still serving, and ending each keep-alive in a reply.
    gate.process.signal("TERM");
    eventually("unready", async || (gate.admin("/readyz").await.unwrap().0 == 503).then_some(()))
        .await;
    assert_eq!(gate.admin("/livez").await.unwrap().0, 200);
    assert_eq!(kept.review().await.unwrap().headers()["connection"], "close");
    client.review().await.unwrap();

    // SIGINT ends the delay. The port closes, and the review under way is still answered.
    let mut under_way = half_sent_review(&client).await;
    gate.process.signal("INT");
    eventually("the port to close", async || client.connect().await.err()).await;
    under_way.write_all(review_body().as_bytes()).await.unwrap();
    let mut reply = String::new();
    under_way.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains(r#""allowed":true"#), "{reply}");
    assert!(gate.process.exited().await.success());
}

#[tokio::test]
async fn exits_after_the_delay_and_logs_json() {
    let mut gate = Gate::alone()
        .env("K3K_GATE_SHUTDOWN_DELAY", "100ms")
        .env("K3K_GATE_LOG_FORMAT", "json")
        .start()
        .await;
    let mut idle = KeepAlive::over(Client::of(&gate).connect().await.unwrap()).await;
    idle.review().await.unwrap();
    gate.process.signal("TERM");
    assert!(gate.process.exited().await.success());

    let log = gate.process.log();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["level"] == "INFO"), "{log}");
    assert_eq!(lines.last().unwrap()["message"], "stopped");
}

#[tokio::test]
async fn silent_connections_starve_neither_reviews_nor_probes() {
    let gate = Gate::alone().start().await;
    let client = Client::of(&gate);
    let mut kept = KeepAlive::over(client.connect().await.unwrap()).await;
    kept.review().await.unwrap();

    for (port, count) in [(gate.port, 600), (gate.admin_port, 100)] {
        let mut crowd = Vec::new();
        for _ in 0..count {
            crowd.push(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
        }
        kept.review().await.unwrap();
        client.review().await.unwrap();
        assert_eq!(gate.admin("/readyz").await.unwrap().0, 200);
        assert_eq!(crowd[0].read(&mut [0]).await.unwrap(), 0, "the oldest is closed");
    }
}

#[tokio::test]
async fn slow_requests_do_not_starve_a_review() {
    let gate = Gate::alone().start().await;
    let client = Client::of(&gate);
    let mut crowd = Vec::new();
    for _ in 0..520 {
        crowd.push(half_sent_review(&client).await);
    }
    client.review().await.unwrap();
}

#[tokio::test]
async fn a_client_ca_lets_in_only_its_own_clients() {
    let (ours, theirs) = (Authority::new("clients"), Authority::new("strangers"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &ours.0.certificate).unwrap();
    let gate = Gate::alone().env("K3K_GATE_CLIENT_CA", file.path()).start().await;
    let client = |identity| Client { identity, ..Client::of(&gate) };

    client(Some(ours.client("api-server", "hosts"))).review().await.unwrap();
    let stranger = Some(theirs.client("api-server", "hosts"));
    for (identity, alert) in [(None, "CertificateRequired"), (stranger, "UnknownCA")] {
        // In TLS 1.3 the client finishes its handshake before the server has judged it.
        let mut stream = client(identity).connect().await.unwrap();
        let error = stream.read(&mut [0]).await.unwrap_err().to_string();
        assert!(error.contains(alert), "{error}");
    }
}

#[tokio::test]
async fn follows_its_files_and_keeps_the_last_good_pair() {
    let gate = Gate::alone().start().await;
    let client = Client::of(&gate);
    let first = client.served().await.unwrap();
    let mut kept = KeepAlive::over(client.connect().await.unwrap()).await;
    kept.review().await.unwrap();

    let next = gate.ca.serving(&[]);
    fs::write(gate.path("tls.crt"), &next.certificate).unwrap();
    let complaint = "cannot use the key tls.key for tls.crt: they are not a pair";
    eventually("a warning", async || gate.process.log().contains(complaint).then_some(())).await;
    assert_eq!(client.served().await.unwrap(), first);

    fs::write(gate.path("tls.key"), &next.key).unwrap();
    let next = certificates(&next.certificate).remove(0);
    eventually("the new pair", async || (client.served().await.unwrap() == next).then_some(()))
        .await;
    kept.review().await.unwrap();
}
