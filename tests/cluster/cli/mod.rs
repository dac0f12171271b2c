//! The commands that need no server.

mod check;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tempfile::TempDir;

use crate::support::{k3k_gate, run, yaml};

const HCP: &str = include_str!("../../../examples/hcp.yaml");

#[tokio::test]
async fn render_prints_both_secrets_under_k3ks_names() {
    let folder = TempDir::new().unwrap();
    let token = folder.path().join("token");
    fs::write(&token, "0644\n").unwrap();
    let args = [
        "render",
        "-",
        "--secrets",
        "--service-ip=10.43.0.7",
        "--token-file",
        token.to_str().unwrap(),
    ];
    let output = run(k3k_gate(&args), HCP.replace("edge", &"a".repeat(41))).await.ok();

    let secrets: Vec<_> = output.split("---\n").map(yaml).collect();
    let names: Vec<_> =
        secrets.iter().map(|secret| secret["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(
        (names[0].len(), names[1]),
        (63, format!("k3k-{}-server-config", "a".repeat(41)).as_str())
    );
    let [first, joining] =
        [0, 1].map(|index| yaml(secrets[index]["stringData"]["config.yaml"].as_str().unwrap()));
    assert_eq!((first.get("server"), &first["token"]), (None, &json!("0644")));
    assert_eq!(joining["server"], "https://10.43.0.7");
}

#[tokio::test]
async fn render_says_what_is_wrong() {
    for (args, input, code, complaint) in [
        (&["render", "-"][..], "kind: Pod", 2, "holds no k3k Cluster"),
        (&["render", "-", "--joining"], HCP, 2, "--service-ip"),
        (&["render", "-"], &HCP.replace("mode: hcp", "tlsSANs: a"), 2, "[type-invalid]"),
        (&["render", "-"], &HCP.replace("-k3s1", ""), 1, "[version-invalid]"),
    ] {
        let outcome = run(k3k_gate(args), input).await;
        assert!(outcome.code == code && outcome.stderr.contains(complaint), "{outcome:?}");
    }
}

#[tokio::test]
async fn explain_tells_a_rules_story() {
    assert!(
        run(k3k_gate(&["explain"]), "")
            .await
            .ok()
            .lines()
            .any(|line| line.starts_with("san-invalid "))
    );
    let story = run(k3k_gate(&["explain", "san-invalid"]), "").await.ok();
    assert!(
        ["Why: ", "https://api.example.com:6443", "Fix: "].iter().all(|part| story.contains(part)),
        "{story}"
    );
    let typo = run(k3k_gate(&["explain", "san-invald"]), "").await;
    assert!(typo.code == 2 && typo.stderr.contains("did you mean san-invalid?"), "{typo:?}");
}

#[tokio::test]
async fn completions_are_a_script_that_bash_accepts() {
    let script = run(k3k_gate(&["completions", "bash"]), "").await.ok();
    let listed =
        run(std::process::Command::new("bash"), script + "\ncomplete -p k3k-gate").await.ok();
    assert!(listed.starts_with("complete "), "{listed}");
    assert_eq!(
        run(k3k_gate(&["--version"]), "").await.ok(),
        concat!("k3k-gate ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[tokio::test]
async fn certs_keeps_keys_private_and_overwrites_nothing() {
    let folder = TempDir::new().unwrap();
    let certs =
        async || run(k3k_gate(&["certs", "--out", folder.path().to_str().unwrap()]), "").await;
    certs().await.ok();
    let key = folder.path().join("ca.key");
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o777, 0o600);
    let before = fs::read(&key).unwrap();
    assert!(certs().await.stderr.contains("exists"));
    assert_eq!(fs::read(&key).unwrap(), before);
}
