//! Accepts connections, serves HTTP/1.1 and HTTP/2 on them, and drains them on shutdown.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderValue, Request, Version, header};
use futures::TryFutureExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::connections::{Activity, Connection, Connections};
use crate::lifecycle::Lifecycle;

/// How long requests under way may take to finish, once we have stopped accepting.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: u16 = 32 * 1024;
const MAX_HTTP2_STREAMS: u32 = 32;
/// Together well under the usual limit of 1024 open files, and far more than API servers keep open.
const MAX_WEBHOOK_CONNECTIONS: usize = 512;
const MAX_ADMIN_CONNECTIONS: usize = 64;

pub struct Server {
    routes: Router,
    tls: Option<TlsAcceptor>,
    connections: Connections,
    lifecycle: Lifecycle,
}

impl Server {
    pub fn https(routes: Router, mut tls: ServerConfig, lifecycle: Lifecycle) -> Self {
        tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let connections = Connections::new(MAX_WEBHOOK_CONNECTIONS);
        Self { routes, tls: Some(Arc::new(tls).into()), connections, lifecycle }
    }

    /// Plain HTTP that never stops, so that probes are answered all through a shutdown.
    pub fn admin(routes: Router) -> Self {
        let connections = Connections::new(MAX_ADMIN_CONNECTIONS);
        Self { routes, tls: None, connections, lifecycle: Lifecycle::default() }
    }

    /// Returns once the process is stopping and the open connections have finished.
    pub async fn serve(self, listener: TcpListener) {
        let (server, tasks) = (Arc::new(self), TaskTracker::new());
        let accepting = async {
            for id in 0.. {
                match listener.accept().await {
                    Ok((stream, peer)) => {
                        let connection = server.connections.admit(id);
                        tasks.spawn(Arc::clone(&server).attend(stream, peer, connection));
                    }
                    Err(error) => {
                        // Usually the limit on open files, which a retry at once would hit again.
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(Duration::from_millis(100)).await;
                    }
                }
            }
        };
        server.lifecycle.stopping.run_until_cancelled(accepting).await;

        drop(listener);
        tasks.close();
        if tokio::time::timeout(DRAIN_DEADLINE, tasks.wait()).await.is_err() {
            tracing::warn!(open = tasks.len(), "closing connections that did not finish");
        }
    }

    async fn attend(self: Arc<Self>, stream: TcpStream, peer: SocketAddr, connection: Connection) {
        let activity = &connection.activity;
        let conversation = async {
            stream.set_nodelay(true)?;
            match &self.tls {
                Some(tls) => self.converse(tls.accept(stream).await?, activity).await,
                None => self.converse(stream, activity).await,
            }
        };
        tokio::select! {
            biased;
            result = conversation => {
                result.unwrap_or_else(|error| tracing::debug!(%peer, %error, "connection failed"));
            }
            () = activity.overdue() => {}
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
        activity: &Activity,
    ) -> Result<(), axum::BoxError> {
        // Looking at a token takes its lock, so each connection has tokens of its own.
        let draining = self.lifecycle.draining.child_token();
        let stopping = self.lifecycle.stopping.child_token();
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            activity.note_request();
            // Ending keep-alive in a reply moves the API server to another replica with no race.
            let is_last = draining.is_cancelled() && request.version() < Version::HTTP_2;
            self.routes.clone().call(request).map_ok(move |mut response| {
                if is_last {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });

        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(MAX_HEADER_BYTES.into());
        http.http2()
            .max_header_list_size(MAX_HEADER_BYTES.into())
            .max_concurrent_streams(MAX_HTTP2_STREAMS);
        let mut conversation = pin!(http.serve_connection(TokioIo::new(stream), service));
        if let Some(result) = stopping.run_until_cancelled(conversation.as_mut()).await {
            return result;
        }
        conversation.as_mut().graceful_shutdown();
        conversation.await
    }
}
