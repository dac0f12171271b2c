//! What the user's own manifest says, before `kubectl apply` merged it with the stored object.

use serde_json::Value;
use serde_json::value::RawValue;

/// Both are parsed only when an update is about to drop one of our defaults, or keep our `expose`.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    /// Client-side apply's copy of the manifest: JSON inside a JSON string.
    pub last_applied: Option<&'a RawValue>,
    pub managed_fields: Option<&'a RawValue>,
}

impl Declared<'_> {
    /// Whether the manifest says `expose: {}`. Merging that changes nothing, so without this look
    /// a port that the user has closed would stay open.
    pub fn has_empty_expose(self) -> bool {
        self.any(&["expose"], |expose| expose.as_object().is_some_and(|fields| fields.is_empty()))
    }

    /// Whether the manifest spells out a field of `spec`, perhaps with the very value that we gave it.
    pub fn names(self, path: &[&str]) -> bool {
        self.any(path, |value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty))
    }

    /// Tests what each way of applying has recorded at `path`.
    fn any(self, path: &[&str], test: impl Fn(&Value) -> bool) -> bool {
        let holds = |root: &Value, prefix: &str| {
            let pointer: String =
                ["spec"].iter().chain(path).map(|key| format!("/{prefix}{key}")).collect();
            root.pointer(&pointer).is_some_and(&test)
        };
        let applied_by_client = || {
            let manifest: String = serde_json::from_str(self.last_applied?.get()).ok()?;
            Some(holds(&serde_json::from_str(&manifest).ok()?, ""))
        };
        let applied_by_server = || {
            let managers: Vec<Value> = serde_json::from_str(self.managed_fields?.get()).ok()?;
            let appliers = managers
                .iter()
                .filter(|entry| entry.get("operation").is_some_and(|how| how == "Apply"));
            Some(
                appliers
                    .filter_map(|entry| entry.get("fieldsV1"))
                    .any(|fields| holds(fields, "f:")),
            )
        };
        applied_by_client() == Some(true) || applied_by_server() == Some(true)
    }
}
