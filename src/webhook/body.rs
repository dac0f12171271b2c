//! Reads a review's body within limits of size, time and total memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

/// A review holds two objects of up to 3 MiB, which JSON escapes can grow.
const MAX_BYTES: usize = 16 << 20;
/// Ordinary reviews stay far below this, and never wait for one another.
const SMALL_BYTES: usize = 64 << 10;
/// How many larger ones are held in memory at a time.
const LARGE_AT_ONCE: usize = 2;
const DEADLINE: Duration = Duration::from_secs(10);

pub struct Bodies {
    large: Semaphore,
}

pub struct ReadBody<'a> {
    bytes: Bytes,
    turn: Option<SemaphorePermit<'a>>,
}

impl ReadBody<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_large(&self) -> bool {
        self.turn.is_some()
    }
}

impl Default for Bodies {
    fn default() -> Self {
        Self { large: Semaphore::new(LARGE_AT_ONCE) }
    }
}

impl Bodies {
    pub async fn read(&self, body: Body) -> Result<ReadBody<'_>, (StatusCode, String)> {
        let late = || {
            (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {DEADLINE:?}"))
        };
        tokio::time::timeout(DEADLINE, self.collect(body)).await.unwrap_or_else(|_| Err(late()))
    }

    async fn collect(&self, mut body: Body) -> Result<ReadBody<'_>, (StatusCode, String)> {
        let (mut bytes, mut turn) = (Vec::new(), None);
        loop {
            let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
            if bytes.len().saturating_add(announced) > MAX_BYTES {
                return Err((
                    StatusCode::PAYLOAD_TOO_LARGE,
                    format!("a review may have at most {} MiB", MAX_BYTES >> 20),
                ));
            }
            // A turn is earned by sending, so that announcing a large body holds up nobody.
            if bytes.len() > SMALL_BYTES && turn.is_none() {
                turn = self.large.acquire().await.ok();
            }
            let Some(frame) = body.frame().await else {
                return Ok(ReadBody { bytes: bytes.into(), turn });
            };
            let frame = frame.map_err(|error| {
                (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
            })?;
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream::{self, StreamExt};

    use super::*;

    fn unending(sent: usize) -> Body {
        Body::from_stream(
            stream::iter([std::io::Result::Ok(vec![b' '; sent])]).chain(stream::pending()),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_body_times_out() {
        let (status, _) = Bodies::default().read(unending(1)).await.err().unwrap();
        assert_eq!(status, StatusCode::REQUEST_TIMEOUT);
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_of_unknown_length_is_cut_off() {
        let (status, _) = Bodies::default().read(unending(MAX_BYTES + 1)).await.err().unwrap();
        assert_eq!(status, StatusCode::PAYLOAD_TOO_LARGE);
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_large_bodies_hold_up_no_small_one() {
        let bodies = Bodies::default();
        let stalled = futures::future::join_all(
            (0..=LARGE_AT_ONCE).map(|_| bodies.read(unending(SMALL_BYTES + 1))),
        );
        tokio::select! {
            biased;
            _ = stalled => panic!("the small body had to wait"),
            small = bodies.read(Body::from("{}")) => assert_eq!(small.ok().unwrap().bytes(), b"{}"),
        }
    }
}
