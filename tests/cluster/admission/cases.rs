//! `tests/cases/admission.yaml`, through the API server and through `check`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{CLUSTER, case_file, cluster, furnished_host, webhook_on};
use crate::support::{ApiServer, Outcome, k3k_gate, run, yaml};

/// The cases whose findings come from, or depend on, a fact about the host.
const NEED_THE_HOST: [&str; 9] = [
    "hcp-bare",
    "name-twin",
    "policy-broken",
    "nodeport-taken",
    "addon-stolen",
    "shared-other-range",
    "class-missing",
    "policy-gone",
    "virtual-baseline",
];

struct Case(Value);

impl Case {
    fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    fn id(&self) -> &str {
        self.text("id").unwrap()
    }

    fn manifest(&self, key: &str) -> Value {
        let mut manifest =
            cluster(self.text("name").unwrap_or(self.id()), &self.0[key].to_string());
        manifest["metadata"]["namespace"] = self.text("namespace").unwrap_or("team").into();
        manifest
    }

    fn is_update(&self) -> bool {
        self.0.get("old").is_some()
    }

    async fn submit(&self, host: &ApiServer) -> Outcome {
        let verb = if self.is_update() { "replace" } else { "create" };
        let user = self.text("as").map(|user| format!("--as={user}"));
        let args = [verb, "--dry-run=server", "--validate=false", "-ojson", "-f-"]
            .into_iter()
            .chain(user.as_deref());
        host.kubectl(&args.collect::<Vec<_>>(), &self.manifest("spec").to_string()).await
    }

    fn assert_verdict(&self, outcome: &Outcome) {
        let (id, findings) = (self.id(), findings_printed(outcome));
        let has = |severity: &str, rule: &str| {
            findings.iter().any(|(s, r, _)| s == severity && (rule == "any" || r == rule))
        };
        if let Some(rule) = self.text("deny") {
            return assert!(outcome.code != 0 && has("deny", rule), "{id}: {outcome:?}");
        }
        assert_eq!(outcome.code, 0, "{id}: {outcome:?}");
        match self.text("warn") {
            None => assert_eq!(outcome.stderr, "", "{id}"),
            Some("any-or-none") => {}
            Some(rule) => assert!(has("warn", rule), "{id}: {outcome:?}"),
        }
        let stored = &yaml(&outcome.stdout)["spec"];
        let mut with_expected = stored.clone();
        json_patch::merge(&mut with_expected, self.0.get("stored").unwrap_or(&json!({})));
        assert_eq!(&with_expected, stored, "{id}");
    }

    async fn check(&self, host: &ApiServer) -> BTreeSet<(String, String, String)> {
        let mut command = k3k_gate(&["check", "--output=json", "-"]);
        if self.is_update() {
            let stored = host.get(CLUSTER, &format!("team/{}", self.id())).await.unwrap();
            fs::write(host.path("old.json"), stored.to_string()).unwrap();
            command.arg("--old").arg(host.path("old.json"));
        }
        let outcome = run(command, self.manifest("spec").to_string()).await;
        assert_eq!(
            outcome.code,
            i32::from(self.text("deny").is_some()),
            "{}: {outcome:?}",
            self.id()
        );
        let finding = |record: &Value| {
            let text = |key: &str| record[key].as_str().unwrap().to_owned();
            (text("severity"), text("rule"), format!("{}: {}", text("field"), text("message")))
        };
        yaml(&outcome.stdout).as_array().unwrap().iter().map(finding).collect()
    }
}

/// Severity, rule, and field with message, from what kubectl printed.
fn findings_printed(outcome: &Outcome) -> BTreeSet<(String, String, String)> {
    let finding = |line: &str| {
        let (text, rule) = line.strip_suffix(']')?.rsplit_once(" [")?;
        let (severity, text) = match text.strip_prefix("Warning: ") {
            Some(text) => ("warn", text),
            None => (
                "deny",
                text.strip_prefix("* ")
                    .or(text.split_once(" is invalid: ").map(|(_, text)| text))?,
            ),
        };
        Some((severity.to_owned(), rule.to_owned(), text.to_owned()))
    };
    outcome.stderr.lines().filter_map(finding).collect()
}

#[tokio::test]
async fn every_case_gets_its_verdict_and_check_agrees() {
    let cases = yaml(&fs::read_to_string(case_file("admission.yaml")).unwrap());
    let cases: Vec<_> = cases.as_array().unwrap().iter().cloned().map(Case).collect();
    let host = furnished_host().await;
    for case in cases.iter().filter(|case| case.is_update()) {
        host.apply(case.manifest("old")).await;
        if let Some(status) = case.0.get("status") {
            host.patch_status(CLUSTER, &format!("team/{}", case.id()), status).await;
        }
    }
    for case in cases.iter().filter(|case| case.text("deny").is_some()) {
        assert_eq!(case.submit(&host).await.code, 0, "k3k alone refuses {}", case.id());
    }

    let _gate = webhook_on(&host, "{}").await;
    for case in &cases {
        let outcome = case.submit(&host).await;
        case.assert_verdict(&outcome);
        if !NEED_THE_HOST.contains(&case.id()) {
            assert_eq!(case.check(&host).await, findings_printed(&outcome), "{}", case.id());
        }
    }
}
