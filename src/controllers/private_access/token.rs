//! The proxy's token for the guest: issued, tried as the proxy uses it, and renewed at half-life.
//!
//! A renewal revokes nothing, so pods that hold an earlier token work until it expires.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::*;
use hyper::Request;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;
use serde::Deserialize;

use super::grants;
use super::kind::Group;
use crate::controllers::apply::post_params;
use crate::controllers::status::Failure;
use crate::guest::Guest;
use crate::guest::deadline::brief;
use crate::guest::tokens::renewal_time;

const TOKEN_REFUSED: &str = "TokenRefused";
const IMPERSONATION_REFUSED: &str = "ImpersonationRefused";
/// Whom we impersonate. It shows in the guest's audit log.
const CHECK_USER: &str = "k3k-gate-readiness-check";

/// It has no `Debug`, to keep the token out of logs.
pub struct Token {
    pub text: String,
    pub renew_at: Timestamp,
}

/// Each new token rolls the proxy's pods, so a guest that kept refusing its own would churn the host.
#[derive(Default)]
pub struct Allowance(Mutex<Vec<(String, Instant)>>);

impl Allowance {
    const TOKENS: usize = 10;
    const PERIOD: Duration = Duration::from_mins(10);

    fn spend(&self, holder: &str, now: Instant) -> Result<(), Failure> {
        let mut spent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spent.retain(|(_, time)| now.duration_since(*time) < Self::PERIOD);
        if spent.iter().filter(|(other, _)| other == holder).count() >= Self::TOKENS {
            let message = "the guest keeps giving up the tokens that it has just issued";
            return Err(Failure::problem(TOKEN_REFUSED, message));
        }
        spent.push((holder.into(), now));
        Ok(())
    }
}

pub struct Issuer<'a> {
    pub guest: &'a Guest,
    pub allowance: &'a Allowance,
    /// The uid of the PrivateAccess.
    pub holder: String,
    pub account: &'a ServiceAccount,
    pub groups: &'a [Group],
    pub ttl: SignedDuration,
}

impl Issuer<'_> {
    /// `handed_out` if it is young and live, or else a new token. Either way, the guest has just
    /// accepted an impersonated request with it.
    pub async fn ensure(&self, handed_out: Option<&str>) -> Result<Token, Failure> {
        if let Some(token) = handed_out.and_then(|text| self.if_current(text)) {
            match self.impersonate(&token).await {
                // As after the guest's signing key has changed.
                Err(failure) if failure.is(TOKEN_REFUSED) => {}
                outcome => return outcome.map(|()| token),
            }
        }
        // Handing out a token that is due already would roll the pods without end.
        let token = self.if_current(&self.request().await?).ok_or_else(|| {
            let message =
                "the guest issued a token that is malformed or due for renewal; check its clock";
            Failure::problem(TOKEN_REFUSED, message)
        })?;
        self.impersonate(&token).await?;
        self.allowance.spend(&self.holder, Instant::now())?;
        Ok(token)
    }

    fn if_current(&self, text: &str) -> Option<Token> {
        // The guest goes on accepting a deleted account's token for some seconds.
        let is_ours = |claims: &Claims| {
            self.account.uid().as_ref() == Some(&claims.kubernetes.serviceaccount.uid)
        };
        let renew_at = Claims::of(text).filter(is_ours)?.renewal_time(self.ttl)?;
        (renew_at > Timestamp::now()).then(|| Token { text: text.into(), renew_at })
    }

    async fn request(&self) -> Result<String, Failure> {
        let spec =
            TokenRequestSpec { expiration_seconds: Some(self.ttl.as_secs()), ..Default::default() };
        let request = TokenRequest { spec, ..TokenRequest::default() };
        let (accounts, name) = (grants::accounts(self.guest), self.account.name_any());
        let answer = accounts.create_token_request(&name, &post_params(), &request).await;
        Ok(answer.map_err(Failure::in_guest)?.status.map(|it| it.token).unwrap_or_default())
    }

    /// Asks for discovery as the proxy would for a user who is in every listed group.
    async fn impersonate(&self, token: &Token) -> Result<(), Failure> {
        let proxy = self
            .guest
            .with_token(&token.text)
            .map_err(|_| Failure::problem(TOKEN_REFUSED, "the guest issued a malformed token"))?;
        let mut request = Request::get("/api").header("Impersonate-User", CHECK_USER);
        for group in self.groups {
            request = request.header("Impersonate-Group", group.name.as_bytes());
        }
        let request = request.body(Vec::new()).map_err(kube::Error::HttpError);
        let answer = async { proxy.client.request_text(request?).await };
        answer.await.map(drop).map_err(|error| {
            let (reason, what) = match &error {
                kube::Error::Api(status) if status.code == 401 => (TOKEN_REFUSED, "its own token"),
                kube::Error::Api(status) if status.code == 403 => {
                    (IMPERSONATION_REFUSED, "a request on behalf of the listed groups")
                }
                _ => return Failure::in_guest(error),
            };
            Failure::problem(reason, format!("the guest refused {what}: {}", brief(&error)))
        })
    }
}

/// What a token says of itself. Only the guest can tell whether that is true.
#[derive(Deserialize)]
struct Claims {
    iat: i64,
    exp: i64,
    #[serde(rename = "kubernetes.io")]
    kubernetes: Binding,
}

#[derive(Deserialize)]
struct Binding {
    serviceaccount: Account,
}

#[derive(Deserialize)]
struct Account {
    uid: String,
}

impl Claims {
    fn of(token: &str) -> Option<Self> {
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
    }

    /// A guest may grant less than `ttl`, so it is the token's own life that is halved.
    fn renewal_time(&self, ttl: SignedDuration) -> Option<Timestamp> {
        let issued = Timestamp::from_second(self.iat).ok()?;
        let expires = Timestamp::from_second(self.exp).ok()?;
        Some(renewal_time(expires, ttl.min(expires.duration_since(issued)), issued))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_holder_gets_only_so_many_tokens_in_a_period() {
        let (allowance, now) = (Allowance::default(), Instant::now());
        assert_eq!(
            (0..20).filter(|_| allowance.spend("a", now).is_ok()).count(),
            Allowance::TOKENS
        );
        assert!(allowance.spend("b", now).is_ok());
        assert!(allowance.spend("a", now + Allowance::PERIOD).is_ok());
    }

    const HOUR: i64 = 3600;

    fn renewal(iat: i64, exp: i64, ttl: i64) -> Option<i64> {
        let claims =
            json!({"iat": iat, "exp": exp, "kubernetes.io": {"serviceaccount": {"uid": "u"}}});
        let token = format!("head.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        Some(Claims::of(&token)?.renewal_time(SignedDuration::from_secs(ttl))?.as_second())
    }

    #[test]
    fn renews_half_way_through_the_life_that_was_granted() {
        assert_eq!(renewal(HOUR, 25 * HOUR, 24 * HOUR), Some(13 * HOUR));
        assert_eq!(renewal(HOUR, 3 * HOUR, 24 * HOUR), Some(2 * HOUR));
    }

    #[test]
    fn renews_at_once_when_the_ttl_was_shortened() {
        assert_eq!(renewal(HOUR, 25 * HOUR, HOUR), Some(HOUR));
    }

    #[test]
    fn what_is_no_token_has_no_renewal_time() {
        assert_eq!(renewal(i64::MIN, i64::MAX, HOUR), None);
        for text in ["", "a", "a.b.c", "a.e30.c"] {
            assert!(Claims::of(text).is_none(), "{text}");
        }
    }
}
