//! `k3k-gate crds`: the CustomResourceDefinitions of the optional controllers.

use std::process::ExitCode;

use crate::settings::OptionalController;

#[derive(clap::Args)]
pub struct Args {
    /// Print only those of these controllers
    #[arg(value_name = "CONTROLLER")]
    controllers: Vec<OptionalController>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let is_wanted = |controller: &OptionalController| {
        args.controllers.is_empty() || args.controllers.contains(controller)
    };
    for crd in
        OptionalController::ALL.into_iter().filter(is_wanted).flat_map(OptionalController::crds)
    {
        super::print(&format!("---\n{}", serde_saphyr::to_string(&crd)?))?;
    }
    Ok(ExitCode::SUCCESS)
}
