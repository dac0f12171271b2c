//! Bootstrap tokens in a guest: minted, renewed with an overlap, and revoked.
//!
//! A token is created in the guest first and handed out second. One that was never handed out,
//! because the process died in between, is revoked before another is minted.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};

use super::{Error, Guest};
use crate::k3s::token::{BootstrapToken, ca_hash};
use crate::text::sha256_hex;

const HOLDER_LABEL: &str = "k3k-gate.io/token-holder";
/// On a renewed token: the Secret of the one that stays valid beside it until it expires.
const REPLACES: &str = "k3k-gate.io/replaces";
/// Allows for rounding, and for the clock of an earlier leader.
const SLACK: SignedDuration = SignedDuration::from_mins(1);

/// When a credential that expires at `expires` is to be replaced: half-way through `ttl`, or at
/// once if it would outlive a `ttl` that has been shortened since.
pub fn renewal_time(expires: Timestamp, ttl: SignedDuration, now: Timestamp) -> Timestamp {
    match expires.duration_since(now) > ttl.saturating_add(SLACK) {
        true => now,
        false => expires.checked_sub(ttl / 2).unwrap_or(now),
    }
}

/// It has no `Debug`, to keep the token out of logs.
pub struct Issued {
    /// Pinned to the guest's CA.
    pub token: String,
    pub expires: Timestamp,
    pub renew_at: Timestamp,
}

/// The tokens of one holder.
pub struct Tokens<'a> {
    guest: &'a Guest,
    holder: String,
}

impl<'a> Tokens<'a> {
    /// `holder` names where the token is handed out, such as `Secret team/k3k-edge-registration`.
    /// `k3s token list` shows it.
    pub fn of(guest: &'a Guest, holder: String) -> Self {
        Self { guest, holder }
    }

    /// `handed_out` if it is live and young enough, or else a new token. Revokes the holder's
    /// others, except for the last one that was handed out before it.
    pub async fn ensure(
        &self,
        handed_out: Option<&str>,
        ttl: SignedDuration,
    ) -> Result<Issued, Error> {
        let stored = self.list().await?;
        let now = Timestamp::now();
        let current = handed_out.and_then(BootstrapToken::parse).and_then(|token| {
            let secret = stored.iter().find(|secret| secret.name_any() == secret_name(&token))?;
            let expires = expiry(secret).filter(|expires| *expires > now)?;
            (secret.data == Some(self.data(&token, expires))).then_some((token, expires, secret))
        });
        let name = current.as_ref().map(|(_, _, secret)| secret.name_any());
        if let Some((token, expires, secret)) = current
            && renewal_time(expires, ttl, now) > now
        {
            let kept = [name.as_ref(), secret.annotations().get(REPLACES)];
            self.revoke(&stored, &kept).await?;
            return Ok(self.issued(&token, expires, ttl));
        }
        self.revoke(&stored, &[name.as_ref()]).await?;
        self.mint(name, ttl).await
    }

    pub async fn revoke_all(&self) -> Result<(), Error> {
        self.revoke(&self.list().await?, &[]).await
    }

    async fn mint(&self, replaces: Option<String>, ttl: SignedDuration) -> Result<Issued, Error> {
        let token = BootstrapToken::generate().ok_or(Error::NoRandomness)?;
        let seconds = Timestamp::now().as_second().saturating_add(ttl.as_secs()).saturating_add(1);
        let expires = Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(secret_name(&token)),
                labels: Some([(HOLDER_LABEL.into(), self.label())].into()),
                annotations: replaces.map(|name| [(REPLACES.into(), name)].into()),
                ..ObjectMeta::default()
            },
            type_: Some("bootstrap.kubernetes.io/token".into()),
            data: Some(self.data(&token, expires)),
            ..Secret::default()
        };
        let params = PostParams { field_manager: Some(crate::NAME.into()), dry_run: false };
        self.secrets().create(&params, &secret).await.map_err(Error::Call)?;
        Ok(self.issued(&token, expires, ttl))
    }

    async fn revoke(&self, stored: &[Secret], kept: &[Option<&String>]) -> Result<(), Error> {
        for name in stored.iter().map(ResourceExt::name_any) {
            if !kept.contains(&Some(&name)) {
                let deleted = self.secrets().delete_opt(&name, &DeleteParams::default()).await;
                deleted.map_err(Error::Call)?;
            }
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Secret>, Error> {
        let ours = ListParams::default().labels(&format!("{HOLDER_LABEL}={}", self.label()));
        Ok(self.secrets().list(&ours).await.map_err(Error::Call)?.items)
    }

    /// What `k3s token create` writes.
    fn data(&self, token: &BootstrapToken, expires: Timestamp) -> BTreeMap<String, ByteString> {
        let data = [
            ("token-id", token.id.as_str()),
            ("token-secret", &token.secret),
            ("expiration", &expires.to_string()),
            ("description", &format!("{}: {}", crate::NAME, self.holder)),
            ("usage-bootstrap-authentication", "true"),
            ("usage-bootstrap-signing", "true"),
            ("auth-extra-groups", "system:bootstrappers:k3s:default-node-token"),
        ];
        data.map(|(key, value)| (key.into(), ByteString(value.into()))).into()
    }

    fn issued(&self, token: &BootstrapToken, expires: Timestamp, ttl: SignedDuration) -> Issued {
        let now = Timestamp::now();
        let token = token.pinned(&ca_hash(self.guest.ca(), now));
        Issued { token, expires, renew_at: renewal_time(expires, ttl, now) }
    }

    fn label(&self) -> String {
        format!("{:.32}", sha256_hex(self.holder.as_bytes()))
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.guest.client.clone(), "kube-system")
    }
}

fn secret_name(token: &BootstrapToken) -> String {
    format!("bootstrap-token-{}", token.id)
}

fn expiry(secret: &Secret) -> Option<Timestamp> {
    str::from_utf8(&secret.data.as_ref()?.get("expiration")?.0).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renews_at_half_life_or_when_the_ttl_was_shortened() {
        let (now, hours) = (Timestamp::UNIX_EPOCH, SignedDuration::from_hours);
        assert_eq!(renewal_time(now + hours(24), hours(24), now), now + hours(12));
        assert_eq!(renewal_time(now + hours(24), hours(1), now), now);
        assert!(renewal_time(now + hours(1), hours(24), now) < now);
    }
}
