//! From files of YAML to the objects that a guest should have, in the order to apply them.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use k8s_openapi::ByteString;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::kind::ObjectId;
use super::variables::Variables;
use crate::controllers::status::Failure;
use crate::k3k::syntax::{is_dns_label, is_dns_subdomain};
use crate::manifest::{self, Node, Span, Unreadable};
use crate::text::{quoted, sha256_hex};

pub const BUNDLE_INVALID: &str = "BundleInvalid";
/// The inventory has to fit in the add-on's status.
const MAX_OBJECTS: usize = 1000;
/// In the units of [`manifest::Document::size`]. A few aliases can spell out gigabytes.
pub const MAX_SIZE: usize = 400_000;
/// What `kubectl get` prints, and an apply would take as a precondition or refuse.
const SERVERS_OWN: [&str; 5] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

/// The ConfigMap or Secret on the host that something comes from.
#[derive(Clone)]
pub struct Origin {
    kind: String,
    name: String,
    /// Changes when the content does, and says nothing about it.
    version: String,
}

impl Origin {
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        let version = [object.uid(), object.resource_version()].map(Option::unwrap_or_default);
        Self { kind: K::kind(&()).into(), name: object.name_any(), version: version.join("/") }
    }

    fn is_secret(&self) -> bool {
        self.kind == "Secret"
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, quoted(&self.name))
    }
}

/// One key of a ConfigMap or Secret.
pub struct File {
    pub origin: Origin,
    pub key: String,
    pub bytes: Vec<u8>,
}

/// It has no `Debug`, since it may hold secrets.
pub struct Object {
    pub id: ObjectId,
    /// Its `metadata` is a map, and so are the annotations there, if it has any.
    pub manifest: Value,
    origin: Origin,
}

impl Object {
    pub fn secret(
        origin: Origin,
        namespace: &str,
        name: &str,
        kind: Option<String>,
        data: &BTreeMap<String, ByteString>,
    ) -> Self {
        let id = ObjectId {
            api_version: "v1".into(),
            kind: "Secret".into(),
            namespace: Some(namespace.into()),
            name: name.into(),
        };
        let manifest = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name},
            "type": kind.as_deref().unwrap_or("Opaque"), "data": data,
        });
        Self { id, manifest, origin }
    }

    /// Whether nothing of it but its identity may be shown or hashed.
    pub fn is_confidential(&self) -> bool {
        self.origin.is_secret() || self.id.is_core("Secret")
    }
}

pub fn parse(files: &[File], mut variables: Variables) -> Result<Vec<Object>, Failure> {
    let (mut objects, mut size) = (Vec::new(), 0);
    for file in files {
        for document in manifest::documents(&manifest::decode(&file.bytes)) {
            let document = document.map_err(|error| file.unreadable(&error))?;
            size += document.size;
            if size > MAX_SIZE {
                let why = format!("an add-on holds at most {MAX_SIZE} values; split it");
                return Err(file.invalid(document.root.span, &why));
            }
            let nodes = document.objects(|_, _| true);
            for node in nodes.map_err(|error| file.unreadable(&error))? {
                if node.is_null() || is_list(&node) {
                    continue;
                }
                let mut manifest = node.to_json();
                variables.substitute(&mut manifest)?;
                let id = normalize(&mut manifest).map_err(|why| file.invalid(node.span, why))?;
                objects.push(Object { id, manifest, origin: file.origin.clone() });
                if objects.len() > MAX_OBJECTS {
                    let why = format!("an add-on holds at most {MAX_OBJECTS} objects; split it");
                    return Err(file.invalid(node.span, &why));
                }
            }
        }
    }
    // It is more likely the output of a command that failed than a wish to prune everything.
    let has_objects = |file: &&File| {
        let origin = (&file.origin.kind, &file.origin.name);
        objects.iter().any(|object| (&object.origin.kind, &object.origin.name) == origin)
    };
    match files.iter().find(|file| !has_objects(file)) {
        Some(file) => {
            Err(Failure::problem(BUNDLE_INVALID, format!("{} holds no objects", file.origin)))
        }
        None => Ok(objects),
    }
}

/// The memory that `objects` hold, in the units of [`MAX_SIZE`].
pub fn size(objects: &[Object]) -> usize {
    fn of(value: &Value) -> usize {
        1 + match value {
            Value::String(text) => text.len() / 16,
            Value::Array(items) => items.iter().map(of).sum(),
            Value::Object(fields) => fields.values().map(of).sum(),
            _ => 0,
        }
    }
    objects.iter().map(|object| of(&object.manifest)).sum()
}

/// Drops exact repeats, and sorts by rank. Within a rank the order stays as it was written.
pub fn arrange(objects: Vec<Object>) -> Result<Vec<Object>, Failure> {
    let (mut arranged, mut places) = (Vec::<Object>::new(), HashMap::new());
    for object in objects {
        let place = places.entry(object.id.identity().map(str::to_owned));
        match arranged.get(*place.or_insert(arranged.len())) {
            None => arranged.push(object),
            Some(first) if first.manifest == object.manifest => {}
            Some(first) => {
                let Object { id, origin, .. } = object;
                let message = format!("{id} is given twice, by {} and by {origin}", first.origin);
                return Err(Failure::problem(BUNDLE_INVALID, message));
            }
        }
    }
    arranged.sort_by_key(|object| object.id.rank());
    Ok(arranged)
}

/// A guess at a secret could be tested against its hash, so its version stands in for it.
pub fn hash(objects: &[Object]) -> String {
    let parts = objects.iter().map(|object| match object.is_confidential() {
        true => json!([object.id, object.origin.version]).to_string(),
        false => object.manifest.to_string(),
    });
    sha256_hex(parts.collect::<String>().as_bytes())
}

impl File {
    fn unreadable(&self, error: &Unreadable) -> Failure {
        match self.origin.is_secret() {
            true => self.invalid(error.span, "this is not valid YAML, or repeats a key"),
            false => self.invalid(error.span, &error.cause),
        }
    }

    fn invalid(&self, Span { line, column, .. }: Span, why: &str) -> Failure {
        let place = format!("{}, key {}", self.origin, quoted(&self.key));
        Failure::problem(BUNDLE_INVALID, format!("{place}, line {line}, column {column}: {why}"))
    }
}

/// The items of a list come after it as nodes of their own.
fn is_list(node: &Node) -> bool {
    let kind = node.get("kind").and_then(Node::as_str).unwrap_or_default();
    let is_sequence = |items: &Node| items.is_null() || items.to_json().is_array();
    kind.ends_with("List") && node.get("items").is_some_and(is_sequence)
}

/// The errors are constants, so that they cannot quote a secret.
fn normalize(manifest: &mut Value) -> Result<ObjectId, &'static str> {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let id = ObjectId {
        api_version: text("/apiVersion")
            .ok_or("this is no Kubernetes object: it has no apiVersion")?,
        kind: text("/kind").ok_or("this object has no kind")?,
        name: text("/metadata/name").ok_or("this object has no text in metadata.name")?,
        namespace: text("/metadata/namespace").filter(|namespace| !namespace.is_empty()),
    };
    check_id(&id)?;
    let metadata = manifest.get_mut("metadata").and_then(Value::as_object_mut);
    let metadata = metadata.ok_or("metadata is not a map")?;
    metadata.retain(|key, value| !value.is_null() && !SERVERS_OWN.contains(&key.as_str()));
    if metadata.get("namespace").is_some_and(|namespace| !namespace.is_string()) {
        return Err("metadata.namespace is not text; quote it");
    }
    if metadata.get("annotations").is_some_and(|annotations| !annotations.is_object()) {
        return Err("metadata.annotations is not a map");
    }
    if id.is_core("Secret") {
        encode_string_data(manifest).ok_or("a Secret's data and stringData are maps of text")?;
    }
    Ok(id)
}

/// These parts go into URLs, whether they come from a bundle or from a status.
pub fn check_id(id: &ObjectId) -> Result<(), &'static str> {
    let is_api_version = match id.api_version.split_once('/') {
        Some((group, version)) => is_dns_subdomain(group) && is_dns_label(version),
        None => is_dns_label(&id.api_version),
    };
    let is_name = (1..=253).contains(&id.name.len())
        && !matches!(&*id.name, "." | "..")
        && !id.name.contains(|c: char| matches!(c, '/' | '%') || c.is_control());
    let faults = [
        (is_api_version, "apiVersion is not a valid group and version"),
        (is_dns_label(&id.kind.to_ascii_lowercase()), "kind is not a valid kind"),
        (is_name, "metadata.name is not a valid name"),
        (is_dns_label(id.namespace()), "metadata.namespace is not a valid name"),
    ];
    faults.into_iter().find(|(is_valid, _)| !is_valid).map_or(Ok(()), |(_, why)| Err(why))
}

/// The API server tracks no owner for what `stringData` sets, so it could be neither repaired
/// nor removed.
fn encode_string_data(secret: &mut Value) -> Option<()> {
    let secret = secret.as_object_mut()?;
    let texts = secret.remove("stringData").unwrap_or_default();
    let texts: Option<BTreeMap<String, Option<String>>> = serde_json::from_value(texts).ok()?;
    for (key, text) in texts.into_iter().flatten() {
        let data = secret.entry("data").or_insert(Value::Null);
        if data.is_null() {
            *data = json!({});
        }
        data.as_object_mut()?.insert(key, json!(ByteString(text.unwrap_or_default().into())));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

    fn read(kind: &str, version: &str, text: &str) -> Result<Vec<Object>, Failure> {
        let origin = Origin { kind: kind.into(), name: "source".into(), version: version.into() };
        let file = File { origin, key: "all.yaml".into(), bytes: text.into() };
        arrange(parse(&[file], Variables::for_spec("{}", &[("EVIL", "x\n---\nkind: Pod")]))?)
    }

    #[test]
    fn opens_lists_drops_repeats_and_puts_foundations_first() {
        let text = format!(
            "# helm\n---\n{MAP}---\n{MAP}---
kind: List
items:
- {{apiVersion: admissionregistration.k8s.io/v1, kind: Hook, metadata: {{name: a}}}}
- {{apiVersion: a.test/v1, kind: AllowList, metadata: {{name: a}}}}
- {{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: a}}}}
- {{apiVersion: v1, kind: Namespace, metadata: {{name: a}}}}"
        );
        let objects = read("ConfigMap", "1", &text).unwrap();
        let kinds: Vec<_> = objects.iter().map(|object| &object.id.kind).collect();
        let expected = ["CustomResourceDefinition", "Namespace", "ConfigMap", "AllowList", "Hook"];
        assert_eq!(kinds, expected);
    }

    #[test]
    fn aliases_cannot_multiply_across_files() {
        let mut text = format!("{MAP}a0: &a0 [x, x]\n");
        text.extend(
            (1..15).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1)),
        );
        let origin =
            Origin { kind: "ConfigMap".into(), name: "source".into(), version: "1".into() };
        let file = || File { origin: origin.clone(), key: "a".into(), bytes: text.clone().into() };
        let parsed = |count| {
            parse(
                &Vec::from_iter(std::iter::repeat_with(file).take(count)),
                Variables::for_spec("{}", &[]),
            )
        };
        assert!(size(&parsed(1).unwrap()) > MAX_SIZE / 4);
        assert!(parsed(4).err().unwrap().to_string().contains("at most 400000 values"));
    }

    #[test]
    fn a_value_stays_one_string() {
        let text = format!("{MAP}data:\n  ${{EVIL}}: ${{EVIL}}");
        let objects = read("ConfigMap", "1", &text).unwrap();
        assert_eq!(objects.len(), 1);
        assert_eq!(objects[0].manifest["data"], json!({"${EVIL}": "x\n---\nkind: Pod"}));
    }

    #[test]
    fn names_each_fault_without_quoting_a_secret() {
        let with = |from, to| MAP.replace(from, to);
        for (text, expected) in [
            (format!("{MAP}data: {{hunter2: a, hunter2: b}}"), "line 4, column 20: this is not"),
            (format!("{MAP}data: *hunter2"), "line 4"),
            ("hunter2".into(), "it has no apiVersion"),
            ("# hunter2".into(), "holds no objects"),
            ("{kind: List, items: hunter2}".into(), "it has no apiVersion"),
            (with("v1", "../hunter2"), "apiVersion is not"),
            (with("ConfigMap", "hunter2?"), "kind is not"),
            (with("name: a", "generateName: hunter2"), "no text in metadata.name"),
            (with("name: a", "name: hunter2/a"), "metadata.name is not"),
            (with("name: a", "name: a, namespace: hunter2/a"), "metadata.namespace is not"),
            (with("name: a", "name: a, namespace: 1"), "quote it"),
            (with("name: a", "name: a, annotations: hunter2"), "annotations is not a map"),
            (with("ConfigMap", "Secret") + "stringData: [hunter2]", "maps of text"),
            (format!("{MAP}---\n{MAP}data: {{a: hunter2}}"), "ConfigMap a is given twice"),
            (format!("{MAP}---\n").repeat(MAX_OBJECTS + 1), "at most 1000 objects"),
        ] {
            let message = read("Secret", "1", &text).err().unwrap().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn the_hash_follows_content_unless_it_is_secret() {
        let hash_of = |source, version, kind: &str, value: &str| {
            let text = MAP.replace("ConfigMap", kind) + "data: {a: " + value + "}";
            hash(&read(source, version, &text).unwrap())
        };
        let public = |version, value| hash_of("ConfigMap", version, "ConfigMap", value);
        assert_eq!(public("1", "a"), public("2", "a"));
        assert_ne!(public("1", "a"), public("1", "b"));
        for (source, kind) in [("Secret", "ConfigMap"), ("ConfigMap", "Secret")] {
            assert_eq!(hash_of(source, "1", kind, "a"), hash_of(source, "1", kind, "b"));
            assert_ne!(hash_of(source, "1", kind, "a"), hash_of(source, "2", kind, "a"));
        }
    }
}
