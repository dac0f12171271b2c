//! The `k3k-gate` binary.

fn main() -> std::process::ExitCode {
    k3k_gate::run()
}
