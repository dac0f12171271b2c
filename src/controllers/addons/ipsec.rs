//! Cilium's IPsec key. It belongs to the Cluster, because the CNI outlives its add-on.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use ring::rand::{SecureRandom, SystemRandom};

use super::bundle::{Object, Origin};
use super::kind::CiliumIpsec;
use crate::controllers::Context;
use crate::controllers::apply::{apply, get_ours, owned_by, secret, secret_text};
use crate::controllers::status::Failure;
use crate::guest::{self, Guest};
use crate::k3k::{Cluster, names};

const KEY_INVALID: &str = "IPsecKeyInvalid";
const HOST_SUFFIX: &str = "cilium-ipsec";
const GUEST_NAME: &str = "cilium-ipsec-keys";
const KEYS: &str = "keys";
const GENERATION: &str = "generation";
/// Cilium has four bits for a key's ID, and 0 means no key.
const LAST_ID: u8 = 15;

/// The Secret for the guest, and the generation of its key. A key is stored before it is used.
pub async fn ensure(
    context: &Context,
    cluster: &Cluster,
    guest: &Guest,
    wanted: &CiliumIpsec,
) -> Result<(Object, i32), Failure> {
    let secrets = context.api::<Secret>(cluster.namespace());
    let name = names::derived(cluster.name(), HOST_SUFFIX);
    let asked = wanted.key_generation.unwrap_or(1);
    let stored = match get_ours(&secrets, &name, cluster).await? {
        Some(stored) if read(&stored, &name)?.1 >= asked => stored,
        stored => {
            // Nodes tell keys apart by ID alone, so a new key must not take that of the one in use.
            let in_guest = Api::<Secret>::namespaced(guest.client.clone(), &wanted.namespace);
            let in_guest = in_guest.get_opt(GUEST_NAME).await.map_err(Failure::in_guest)?;
            let in_use = in_guest.iter().chain(&stored).find_map(|s| id_of(secret_text(s, KEYS)?));
            let key = generate(in_use).ok_or(guest::Error::NoRandomness)?;
            let data = [(KEYS, key), (GENERATION, asked.to_string())];
            apply(&secrets, stored, &secret(owned_by(cluster, &name), data)).await?
        }
    };
    let (key, generation) = read(&stored, &name)?;
    let data = [(KEYS.into(), ByteString(key.into()))].into();
    let copy = Object::secret(Origin::of(&stored), &wanted.namespace, GUEST_NAME, None, &data);
    Ok((copy, generation))
}

fn read<'a>(stored: &'a Secret, name: &str) -> Result<(&'a str, i32), Failure> {
    let key = secret_text(stored, KEYS).filter(|key| id_of(key).is_some());
    let generation = secret_text(stored, GENERATION).and_then(|number| number.parse().ok());
    key.zip(generation).ok_or_else(|| {
        let message = format!("Secret {name} is damaged; restore it, or delete it for a new key");
        Failure::problem(KEY_INVALID, message)
    })
}

fn id_of(key: &str) -> Option<u8> {
    let id = key.split_once(' ')?.0.trim_end_matches('+').parse().ok();
    id.filter(|id| (1..=LAST_ID).contains(id))
}

/// The `+` has Cilium derive a key for each tunnel.
fn generate(previous_id: Option<u8>) -> Option<String> {
    let id = previous_id.unwrap_or_default() % LAST_ID + 1;
    let mut key_and_salt = [0_u8; 20];
    SystemRandom::new().fill(&mut key_and_salt).ok()?;
    let hex = key_and_salt.map(|byte| format!("{byte:02x}")).concat();
    Some(format!("{id}+ rfc4106(gcm(aes)) {hex} 128"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_run_from_1_to_15_and_wrap() {
        for (previous, expected) in [(None, 1), (Some(1), 2), (Some(14), 15), (Some(15), 1)] {
            assert_eq!(id_of(&generate(previous).unwrap()), Some(expected));
        }
        assert_eq!(["3 old form", "0+ a", "16+ a", ""].map(id_of), [Some(3), None, None, None]);
    }
}
