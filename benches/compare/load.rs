//! Sends one review again and again over keep-alive HTTP/1.1, as an API server would.

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde_json::Value;

use crate::support::Gate;
use crate::support::client::Client;
use crate::usage;

pub struct Load {
    pub pid: u32,
    pub client: Client,
    pub path: &'static str,
    pub body: Bytes,
    /// Every reply must contain this, so that no error is measured by mistake.
    pub expected: &'static str,
}

impl Load {
    pub fn on(gate: &Gate, path: &'static str, review: &Value, expected: &'static str) -> Self {
        let body = review.to_string().into();
        Self { pid: gate.process.id(), client: Client::of(gate), path, body, expected }
    }

    /// The server's CPU time per review, in microseconds.
    pub async fn cost(&self, connections: usize, reviews: usize) -> f64 {
        let (before, each) = (usage::cpu(self.pid), reviews / connections);
        futures::future::join_all((0..connections).map(|_| self.send(each))).await;
        (usage::cpu(self.pid) - before) * 1e6 / (each * connections) as f64
    }

    async fn send(&self, reviews: usize) {
        let stream = self.client.connect().await.unwrap();
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        for _ in 0..reviews {
            let request = hyper::Request::post(self.path)
                .header("host", "localhost")
                .header("content-type", "application/json");
            sender.ready().await.unwrap();
            let reply = sender
                .send_request(request.body(Full::new(self.body.clone())).unwrap())
                .await
                .unwrap();
            let reply = reply.into_body().collect().await.unwrap().to_bytes();
            let reply = str::from_utf8(&reply).unwrap();
            assert!(reply.contains(self.expected), "{reply:.500}");
        }
    }
}
