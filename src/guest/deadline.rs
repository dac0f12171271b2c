//! Limits on the time and size of an API server's answer.

use std::error::Error;
use std::time::Duration;

use futures::StreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, Limited, StreamBody};
use hyper::body::{Body, Bytes};
use hyper::{Response, Uri};
use tower::BoxError;

/// Several times the largest object that an API server stores.
const MAX_ANSWER_BYTES: usize = 16 << 20;
/// Several times those of the largest CRDs.
const MAX_VALUES: usize = 100_000;

#[derive(Debug, thiserror::Error)]
#[error("no answer within {0:?}")]
struct TimedOut(Duration);

pub fn is_watch(uri: &Uri) -> bool {
    uri.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"))
}

/// Reads a whole answer within `deadline`. A watch has only to start in that time.
pub async fn answer_within<B, E>(
    deadline: Duration,
    is_watch: bool,
    call: impl Future<Output = Result<Response<B>, E>>,
) -> Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError>
where
    B: Body<Data = Bytes> + Send + 'static,
    B::Error: Into<BoxError>,
    E: Into<BoxError>,
{
    let answer = async {
        let (head, body) = call.await.map_err(Into::into)?.into_parts();
        let mut body = Limited::new(body, MAX_ANSWER_BYTES).boxed_unsync();
        if !(is_watch && head.status.is_success()) {
            let whole = Full::new(body.collect().await?.to_bytes());
            body = UnsyncBoxBody::new(Limited::new(whole, MAX_ANSWER_BYTES));
        }
        Ok(Response::from_parts(head, body))
    };
    tokio::time::timeout(deadline, answer).await.map_err(|_| TimedOut(deadline))?
}

/// Fails a body of too many JSON values: parsed into a struct, the two bytes `{}` take hundreds.
/// A watch is counted by the line, since each is parsed on its own.
pub fn with_few_values(
    body: UnsyncBoxBody<Bytes, BoxError>,
    is_watch: bool,
) -> UnsyncBoxBody<Bytes, BoxError> {
    let mut values = 0;
    let counted = BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        for byte in frame.data_ref().into_iter().flatten() {
            match byte {
                b'{' | b'[' | b',' if values == MAX_VALUES => {
                    return Err("its answer is too large".into());
                }
                b'{' | b'[' | b',' => values += 1,
                b'\n' if is_watch => values = 0,
                _ => {}
            }
        }
        Ok(frame)
    });
    StreamBody::new(counted).boxed_unsync()
}

/// Why a call failed, fit for a condition. It reads the same on each attempt, since a message that
/// changed would wake the controllers for ever, and it repeats nothing that the server said.
pub fn brief(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => match hyper::StatusCode::from_u16(status.code) {
            Ok(code) => format!("it answered {code}"),
            Err(_) => "it answered with an error".into(),
        },
        kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => "its answer is malformed".into(),
        _ => {
            let causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
            let root = causes.last().map(ToString::to_string).unwrap_or_default();
            // What follows is detail, such as the time at which a certificate was checked.
            root.split(": ").take(2).collect::<Vec<_>>().join(": ")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_answer_of_tiny_values_is_cut_off_but_a_long_watch_is_not() {
        let passes = async |text: String, is_watch| {
            let body = UnsyncBoxBody::new(Full::from(text).map_err(BoxError::from));
            with_few_values(body, is_watch).collect().await.is_ok()
        };
        let lines = "{}\n".repeat(MAX_VALUES + 1);
        assert!(!passes(lines.clone(), false).await);
        assert!(passes(lines, true).await);
        assert!(!passes("{},".repeat(MAX_VALUES), true).await);
    }
}
