//! `check` over a large repository.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::k3k_gate;
use crate::{file, target, usage};

pub async fn many_files() {
    let manifests = ["benches/cluster.yaml", "examples/broken.yaml"]
        .map(|path| fs::read_to_string(file(path)).unwrap());
    let mut results = Vec::new();
    for count in [1_000, 10_000] {
        let folder = TempDir::new().unwrap();
        for number in 0..count {
            let team = folder.path().join(format!("team-{}", number / 100));
            fs::create_dir_all(&team).unwrap();
            fs::write(team.join(format!("{number}.yaml")), &manifests[number % 2]).unwrap();
        }
        let (started, mut memory) = (Instant::now(), 0.0);
        let mut child =
            k3k_gate(&["check"]).arg(folder.path()).stdout(Stdio::null()).spawn().unwrap();
        while let Some(peak) = usage::peak_memory(child.id()) {
            memory = peak;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(child.wait().unwrap().code(), Some(1));
        let seconds = started.elapsed().as_secs_f64();
        println!("{count} files, half of them broken: {seconds:.2} s, peak {memory:.1} MiB");
        results.push((seconds, memory));
    }
    target("time for ten times the files", results[1].0 / results[0].0, 12.0);
    target("memory for ten times the files", results[1].1 / results[0].1, 1.2);
}
