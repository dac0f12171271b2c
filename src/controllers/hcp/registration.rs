//! `RegistrationReady`: the Secret with the join command.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;

use super::config::{TOKEN_UNUSABLE, server_token};
use super::require_sans;
use crate::controllers::Context;
use crate::controllers::apply::{
    NAME_TAKEN, apply, delete, get_ours, is_ours, owned_by, secret, secret_text,
};
use crate::controllers::endpoint::Endpoint;
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, Note};
use crate::guest::Guest;
use crate::guest::tokens::Tokens;
use crate::k3k::{Cluster, names};
use crate::k3s::join::Join;
use crate::k3s::token::{ca_hash, pinned_server_token};
use crate::settings::{Registration, TokenKind};

const COMMAND: &str = "command";
const TOKEN: &str = "token";
const EXPIRES: &str = "expires";

pub fn secret_name(cluster: &Cluster) -> String {
    names::derived(cluster.name(), names::REGISTRATION)
}

/// The command in the Secret and when its token expires, if the Secret is ours.
pub fn read<'a>(secret: &'a Secret, cluster: &Cluster) -> Option<(&'a str, Option<Timestamp>)> {
    let command = secret_text(secret, COMMAND).filter(|_| is_ours(secret, cluster))?;
    Some((command, secret_text(secret, EXPIRES).and_then(|time| time.parse().ok())))
}

pub(super) async fn ensure(
    context: &Context,
    cluster: &Cluster,
    endpoint: &Endpoint,
    guest: &Guest,
    next: &mut Next,
) -> Result<Note, Failure> {
    let (secrets, name) = (context.api::<Secret>(cluster.namespace()), secret_name(cluster));
    let tokens = tokens(cluster, guest);
    let live = match get_ours(&secrets, &name, cluster).await {
        // Ours was deleted to make way for it, and that revokes the token.
        Err(taken) if taken.is(NAME_TAKEN) => {
            tokens.revoke_all().await?;
            return Err(taken);
        }
        live => live?,
    };
    let Registration { token: kind, ttl } = context.settings.registration;
    let (token, expires) = match kind {
        TokenKind::Bootstrap => {
            let handed_out = live.as_ref().and_then(|secret| secret_text(secret, TOKEN));
            let issued = tokens.ensure(handed_out, ttl.0).await?;
            next.by(issued.renew_at);
            (issued.token, Some(issued.expires))
        }
        TokenKind::Server => {
            let password = server_token(context, cluster).await?;
            tokens.revoke_all().await?;
            (pinned_server_token(&password, &ca_hash(guest.ca(), Timestamp::now())), None)
        }
    };
    let url = endpoint.url();
    let command = Join { token: Some(&token), ..join(cluster, &url) }.command();
    let command = command.map_err(|error| {
        Failure::problem(TOKEN_UNUSABLE, format!("{error}; look for a final newline in its Secret"))
    })?;
    let data = [
        (COMMAND, Some(command)),
        ("url", Some(url.clone())),
        (TOKEN, Some(token)),
        ("version", cluster.version().map(|version| version.release())),
        (EXPIRES, expires.map(|time| time.to_string())),
    ];
    let data = data.into_iter().filter_map(|(key, value)| Some((key, value?)));
    apply(&secrets, live, &secret(owned_by(cluster, &name), data)).await?;
    require_sans(cluster, guest, [endpoint.host.clone()])?;
    Ok(Note::new("Ready", format!("Secret {name} has the command that joins {url}")))
}

/// Deletes the Secret, and revokes its tokens as soon as the guest answers.
pub(super) async fn withdraw(
    context: &Context,
    cluster: &Cluster,
    next: &mut Next,
) -> Result<(), Failure> {
    let secrets = context.api::<Secret>(cluster.namespace());
    let live = secrets.get_opt(&secret_name(cluster)).await?;
    if let Some(secret) = live.filter(|secret| is_ours(secret, cluster)) {
        delete(&secrets, &secret).await?;
    }
    let revoked = async {
        let guest = context.guest(cluster).await?;
        Ok::<_, Failure>(tokens(cluster, &guest).revoke_all().await?)
    };
    if revoked.await.is_err() {
        next.retry();
    }
    Ok(())
}

/// For the status, which more people can read than the Secret.
pub(super) fn command_without_token(cluster: &Cluster, endpoint: &Endpoint) -> Option<String> {
    join(cluster, &endpoint.url()).command().ok()
}

fn join<'a>(cluster: &Cluster, url: &'a str) -> Join<'a> {
    Join { url, token: None, version: cluster.version(), agent_args: &[] }
}

fn tokens<'a>(cluster: &Cluster, guest: &'a Guest) -> Tokens<'a> {
    Tokens::of(guest, format!("Secret {}/{}", cluster.namespace(), secret_name(cluster)))
}
