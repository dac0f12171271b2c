//! What the user's own manifest says, before `kubectl apply` merged it with the stored object.

use serde_json::Value;
use serde_json::value::RawValue;

/// Both are parsed only for the update of a Cluster whose `expose` is ours.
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
        let is_empty = |expose: Option<&Value>| {
            expose.and_then(Value::as_object).is_some_and(|fields| fields.is_empty())
        };
        let applied_by_client = || {
            let manifest: String = serde_json::from_str(self.last_applied?.get()).ok()?;
            Some(is_empty(serde_json::from_str::<Value>(&manifest).ok()?.pointer("/spec/expose")))
        };
        let applied_by_server = || {
            let managers: Vec<Value> = serde_json::from_str(self.managed_fields?.get()).ok()?;
            let mut appliers = managers
                .iter()
                .filter(|entry| entry.get("operation").is_some_and(|how| how == "Apply"));
            Some(appliers.any(|entry| is_empty(entry.pointer("/fieldsV1/f:spec/f:expose"))))
        };
        applied_by_client() == Some(true) || applied_by_server() == Some(true)
    }
}
