//! What stops `serve` from starting, and what it says.

use std::fs;
use std::net::TcpListener;

use rcgen::{CertificateParams, KeyPair, date_time_ymd};
use tempfile::TempDir;

use crate::support::{k3k_gate, run};

#[tokio::test]
async fn names_the_file_or_flag_and_the_cause() {
    let folder = TempDir::new().unwrap();
    let in_folder = async |args: &str| {
        let mut command = k3k_gate(&args.split(' ').collect::<Vec<_>>());
        command.current_dir(&folder).env_clear().env("KUBECONFIG", "absent");
        command.env("K3K_GATE_ADMIN_LISTEN", "127.0.0.1:0").env("K3K_GATE_LISTEN", "127.0.0.1:0");
        run(command, "").await
    };
    in_folder("certs").await.ok();
    let mut expired = CertificateParams::default();
    expired.not_after = date_time_ymd(2020, 1, 1);
    let expired = expired.self_signed(&KeyPair::generate().unwrap()).unwrap().pem();
    let key = fs::read_to_string(folder.path().join("tls.key")).unwrap();
    let key_line = key.lines().nth(1).unwrap();
    for (name, text) in
        [("old.crt", &*expired), ("cut.key", key.split_at(100).0), ("bad.yaml", "rule: {}")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap();

    let pair = |certificate, key| format!("--no-host --tls-cert={certificate} --tls-key={key}");
    let with = |flag: &str| format!("{} {flag}", pair("tls.crt", "tls.key"));
    let cases = [
        (pair("none.crt", "tls.key"), "certificate none.crt: No such file"),
        (pair("tls.key", "tls.key"), "certificate tls.key: it holds no PEM certificate"),
        (pair("old.crt", "tls.key"), "certificate old.crt: it expired at 2020-01-01"),
        (pair("tls.crt", "none.key"), "key none.key for tls.crt: No such file"),
        (pair("tls.crt", "cut.key"), "key cut.key for tls.crt: it holds no unencrypted PEM"),
        (pair("tls.crt", "ca.key"), "key ca.key for tls.crt: they are not a pair"),
        (with("--client-ca=bad.yaml"), "client CA bad.yaml: it holds no PEM certificate"),
        (with("--config=bad.yaml"), "bad.yaml"),
        (with("--config=bad.yaml"), "unknown field `rule`"),
        (with(&format!("--listen={taken}")), "--listen: cannot listen on 127.0.0.1:"),
        (with("--admin-listen=8080"), "--admin-listen: cannot listen on 8080"),
        (with("--only=reconciler"), "the reconciler needs an API server"),
        (with("--shutdown-delay=-5s"), "write a duration such as 5s"),
        (with("--log-level=inof"), "possible values: error, warn, info, debug"),
        ("--no-host".into(), "--no-host needs --tls-cert and --tls-key"),
        ("--tls-cert=tls.crt".into(), "--tls-key <FILE>"),
        ("--only=reconciler --client-ca=ca.crt".into(), "--client-ca guards the webhook"),
        ("--namespace=Team/a".into(), "a namespace has up to 63"),
        ("--only=webhook".into(), "cannot find an API server; set KUBECONFIG"),
    ];
    for (args, expected) in cases {
        let outcome = in_folder(&format!("serve {args}")).await;
        assert_eq!(outcome.code, 2, "{args}");
        assert!(outcome.stderr.contains(expected), "{args}: {}", outcome.stderr);
        assert!(!outcome.stderr.contains(key_line), "{args} shows the key");
    }
}
