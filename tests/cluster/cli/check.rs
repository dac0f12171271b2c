//! `k3k-gate check`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Outcome, k3k_gate, run, tool, yaml};

const BROKEN: &str = include_str!("../../../examples/broken.yaml");
const HEAD: &str = "apiVersion: k3k.io/v1beta1\nkind: Cluster\nmetadata: {name: edge}\n";

async fn check(args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
    run(k3k_gate(&[&["check"], args].concat()), input).await
}

/// Runs in a folder that holds `files`.
async fn check_in(files: &[(&str, &str)], args: &[&str]) -> Outcome {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let mut command = k3k_gate(&["check"]);
    command.args(args).current_dir(&folder);
    run(command, "").await
}

#[tokio::test]
async fn text_shows_the_line_and_the_fix() {
    let outcome = check(&["-"], format!("{HEAD}spec:\n  version: v1.33.1 # é\n")).await;
    let expected = r#"error[version-invalid]: spec.version: "v1.33.1" is not the tag of a K3s image
 --> <stdin>:5:12
  |
5 |   version: v1.33.1 # é
  |            ^^^^^^^ in Cluster edge
  |
  = fix: write "v1.33.1-k3s1"

1 Cluster checked, 1 refused: 1 error, 0 warnings.
Not run without a host: name-collision, mode-not-allowed, policy-missing, cidr-host, storage-class, secret-forbidden.
"#;
    assert_eq!((outcome.code, outcome.stdout.as_str()), (1, expected));
}

#[tokio::test]
async fn text_is_coloured_only_on_request_and_never_by_the_file() {
    let manifest = format!(
        "{HEAD}spec: {{servers: 2, serverArgs: [--token=hunter2], tlsSANs: [\"\\e[2J\"]}} # \u{202e}\n"
    );
    let shown = check(&["-"], &manifest).await.stdout;
    assert!(shown.contains("[args-secret]") && shown.contains("[san-invalid]"), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains(['\u{1b}', '\u{202e}']), "{shown}");
    let mut coloured = k3k_gate(&["check", "-"]);
    coloured.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR");
    assert!(run(coloured, &manifest).await.stdout.contains("\u{1b}["));
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let clean = check(&["-ojson", "-"], BROKEN).await.stdout;
    let expected = json!({
        "file": "<stdin>", "line": 8, "column": 12, "namespace": "", "name": "edge",
        "rule": "version-invalid", "severity": "deny", "field": "spec.version",
        "message": "\"v1.33.1\" is not the tag of a K3s image; write \"v1.33.1-k3s1\"",
    });
    assert_eq!(yaml(&clean)[0], expected);
    let windows = format!("\u{feff}{}", BROKEN.replace('\n', "\r\n"));
    for saved in [
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        format!("{BROKEN}---\n---\n# nothing\n").into_bytes(),
        BROKEN.trim_end().into(),
    ] {
        assert_eq!(check(&["-ojson", "-"], saved).await.stdout, clean);
    }
}

/// The type errors show what we read: from the YAML, and from kubectl's JSON of it.
#[tokio::test]
async fn scalars_anchors_and_merges_mean_what_they_mean_to_kubectl() {
    let kubectl = async |manifest: &str| {
        let mut command = tool("kubectl");
        command.args(["label", "--local", "-f-", "a=b", "-ojson"]).env("KUBECONFIG", "/dev/null");
        serde_json::from_str::<Value>(&run(command, manifest).await.ok()).unwrap()
    };
    let words = "no y On oFF ~ 010 08 0x1F 0o7 0b11 1_000 +1 1e3 1.10 .5 1. -.5 3.0 12:30 2026-01-01 1.2.3 0x -inf _1";
    let items: String = words
        .split(' ')
        .chain(["!!str 1", "!!int '1'"])
        .map(|word| format!("  - {word}\n"))
        .collect();
    let manifests = [
        format!("{HEAD}spec:\n  serverArgs:\n{items}"),
        format!(
            "{HEAD}spec:\n  nodeSelector: &a {{a: 1, on: 2}}\n  sync: {{services: {{selector: {{a: 3, <<: [*a, {{a: 4, b: 5}}], b: 6}}}}}}\n"
        ),
    ];
    for manifest in manifests {
        let findings = async |text: &str| {
            let records = yaml(&check(&["-ojson", "-"], text).await.stdout);
            let brief = |record: &Value| format!("{} {}", record["field"], record["message"]);
            records.as_array().unwrap().iter().map(brief).collect::<Vec<_>>()
        };
        let ours = findings(&manifest).await;
        assert!(ours.len() >= 5, "{ours:?}");
        assert_eq!(ours, findings(&kubectl(&manifest).await.to_string()).await);
    }
}

#[tokio::test]
async fn a_broken_file_does_not_stop_the_others() {
    let tab = format!("{HEAD}spec:\n\tmode: hcp\n");
    let twice = format!("{HEAD}spec:\n  mode: hcp\n  mode: shared\n");
    let files = [
        ("d/a.yaml", tab.as_str()),
        ("d/b.yml", &twice),
        ("d/c/d.yaml", BROKEN),
        ("d/capi.yaml", "apiVersion: cluster.x-k8s.io/v1beta2\nkind: Cluster\nspec: {version: 1}"),
        ("d/notes.txt", "\t:"),
        ("d/.git/e.yaml", "\t:"),
    ];
    let outcome = check_in(&files, &["d", "missing.yaml"]).await;
    let errors: Vec<_> = outcome.stderr.lines().collect();
    assert!(
        errors[0].starts_with("error: d/a.yaml:5:") && errors[0].contains("a tab"),
        "{outcome:?}"
    );
    assert_eq!(errors[1], "error: d/b.yml:6:3: duplicate key \"mode\", first given on line 5");
    assert!(
        errors[2].starts_with("error: cannot read missing.yaml") && errors.len() == 3,
        "{outcome:?}"
    );
    assert!(
        outcome.code == 2 && outcome.stdout.contains("1 Cluster checked, 1 refused"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn strict_fails_on_a_warning_and_on_no_cluster() {
    for input in [format!("{HEAD}spec: {{servers: 2}}"), "kind: Pod".into()] {
        assert_eq!(check(&["-"], &input).await.code, 0);
        assert_eq!(check(&["--strict", "-"], &input).await.code, 1);
    }
    let outcome = check(&["-ojson", "-"], "").await;
    assert!(
        outcome.stdout == "[]\n" && outcome.stderr.starts_with("No k3k Cluster found"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn old_is_matched_by_name_and_settings_apply() {
    let stored = "kind: List\nitems:\n- {apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: edge, namespace: team}}";
    let new = format!("{HEAD}spec: {{mode: virtual}}\n---\n{}", HEAD.replace("edge", "fresh"));
    let files = [
        ("old.yaml", stored),
        ("new.yaml", &new),
        ("lax.yaml", "rules: {field-immutable: off}"),
        ("bad.yaml", "rulez: {}"),
    ];
    let outcome = check_in(&files, &["new.yaml", "--old=old.yaml"]).await;
    assert!(
        outcome.code == 1
            && outcome.stdout.contains("[field-immutable]")
            && outcome.stdout.contains("Judged as new"),
        "{outcome:?}"
    );
    check_in(&files, &["new.yaml", "--old=old.yaml", "--config=lax.yaml"]).await.ok();
    let outcome = check_in(&files, &["new.yaml", "--config=bad.yaml"]).await;
    assert!(
        outcome.code == 2
            && outcome.stderr.starts_with("error: bad.yaml:1:1: rulez: unknown field"),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn sarif_and_github_escape_what_they_must() {
    let manifest = format!("{HEAD}spec: {{version: '100%'}}");
    let files = [("a b,c.yaml", manifest.as_str()), ("bad.yaml", "[")];
    let log: Value =
        serde_json::from_str(&check_in(&files, &["-osarif", "."]).await.stdout).unwrap();
    let run = &log["runs"][0];
    let place = json!({"artifactLocation": {"uri": "a%20b%2Cc.yaml"}, "region": {"startLine": 4, "startColumn": 17}});
    assert_eq!(
        (&log["version"], &run["results"][0]["locations"][0]["physicalLocation"]),
        (&json!("2.1.0"), &place)
    );
    assert!(
        run["tool"]["driver"]["rules"]
            .as_array()
            .unwrap()
            .iter()
            .any(|rule| rule["id"] == run["results"][0]["ruleId"])
    );
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);

    let commands = check_in(&files, &["-ogithub", "a b,c.yaml"]).await.stdout;
    let expected = "::error file=a b%2Cc.yaml,line=4,col=17,title=version-invalid::Cluster edge: spec.version: \"100%25\"";
    assert!(commands.starts_with(expected), "{commands}");
}

#[tokio::test]
async fn only_the_broken_example_is_refused() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let outcome = check(&["-ojson", examples], "").await;
    let records = yaml(&outcome.stdout);
    let refused = records.as_array().unwrap().iter().filter(|record| record["severity"] == "deny");
    assert_eq!(
        refused
            .map(|record| record["file"].as_str().unwrap().ends_with("broken.yaml"))
            .collect::<Vec<_>>(),
        [true; 3]
    );
    assert_eq!(outcome.code, 1);
}
