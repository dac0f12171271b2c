//! Accepts TLS connections, serves HTTP/1.1 and HTTP/2 on them, and drains them on shutdown.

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
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::TaskTracker;
use tower::Service;

use super::connections::{Activity, Connections};
use crate::lifecycle::Lifecycle;

/// How long requests under way may take to finish, once we have stopped accepting.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: u16 = 32 * 1024;
const MAX_HTTP2_STREAMS: u32 = 32;

/// Returns once the process is stopping and the open connections have finished.
pub async fn serve(
    listener: TcpListener,
    mut tls: ServerConfig,
    routes: Router,
    lifecycle: Lifecycle,
) {
    tls.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let server = Server { acceptor: Arc::new(tls).into(), routes, lifecycle: lifecycle.clone() };
    let connections = Connections::default();
    let tasks = TaskTracker::new();

    let accepting = async {
        for id in 0.. {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (server, connection) = (server.clone(), connections.admit(id));
                    tasks.spawn(async move {
                        tokio::select! {
                            biased;
                            result = server.converse(stream, &connection.activity) => {
                                result.unwrap_or_else(|error| tracing::debug!(%peer, %error, "connection failed"));
                            }
                            () = connection.activity.overdue() => {}
                        }
                        drop(connection);
                    });
                }
                Err(error) => {
                    // Usually the limit on open files, which a retry at once would only hit again.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    lifecycle.stopping.run_until_cancelled(accepting).await;

    drop(listener);
    tasks.close();
    if tokio::time::timeout(DRAIN_DEADLINE, tasks.wait()).await.is_err() {
        tracing::warn!(open = tasks.len(), "closing connections that did not finish");
    }
}

#[derive(Clone)]
struct Server {
    acceptor: TlsAcceptor,
    routes: Router,
    lifecycle: Lifecycle,
}

impl Server {
    async fn converse(&self, stream: TcpStream, activity: &Activity) -> Result<(), axum::BoxError> {
        stream.set_nodelay(true)?;
        let stream = self.acceptor.accept(stream).await?;
        let service = hyper::service::service_fn(|request: Request<Incoming>| {
            activity.note_request();
            // Ending keep-alive in a reply moves the API server to another replica with no race.
            let is_last =
                self.lifecycle.draining.is_cancelled() && request.version() < Version::HTTP_2;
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
        let stopping = self.lifecycle.stopping.child_token();
        if let Some(result) = stopping.run_until_cancelled(conversation.as_mut()).await {
            return result;
        }
        conversation.as_mut().graceful_shutdown();
        conversation.await
    }
}
