//! `k3k-gate audit`: every stored Cluster against every rule.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::api::{Api, ApiResource, DynamicObject, ListParams};

use super::connect::Connection;
use super::input::SettingsFile;
use super::report::{self, Report, Subject};
use crate::admission;
use crate::host;
use crate::k3k::Cluster;
use crate::text::plain;

const PAGE_SIZE: u32 = 500;
const DEADLINE: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    settings: SettingsFile,
    #[command(flatten)]
    report: report::Options,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = args.settings.load()?;
    let client = args.connection.client().await?;
    let resource = ApiResource::erase::<Cluster>(&());
    let api = match &args.connection.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let reading = async {
        anyhow::Ok((
            list(&api).await.context("cannot list k3k Clusters")?,
            host::read_once(&client).await?,
        ))
    };
    let (clusters, (facts, unknown)) = tokio::time::timeout(DEADLINE, reading)
        .await
        .context("the API server did not answer")??;

    let mut report = Report::begin(args.report)?;
    for (cluster, dropped) in &clusters {
        let (namespace, name) = (cluster.namespace(), cluster.name());
        if dropped.is_empty() {
            report.cluster(
                &Subject { namespace, name, source: None },
                &admission::audit(cluster, &facts, &settings),
            )?;
        } else {
            report.unreadable(&anyhow!(
                "{namespace}/{name}: {} has the wrong type",
                plain(&dropped.join(", "))
            ))?;
        }
    }
    let mut notes = vec![
        "Not run: the update rules, and secret-forbidden, which judges the requester.".to_owned(),
    ];
    if !unknown.is_empty() {
        notes.push(format!(
            "Rules that need these were skipped, since they cannot be listed: {}.",
            unknown.join(", ")
        ));
    }
    Ok(report.finish(&notes)?)
}

async fn list(api: &Api<DynamicObject>) -> anyhow::Result<Vec<(Cluster, Vec<String>)>> {
    let (mut clusters, mut params) = (Vec::new(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let page = api.list(&params).await?;
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        for object in page.items {
            clusters.push(Cluster::salvage(&serde_json::to_value(object)?));
        }
        if params.continue_token.is_none() {
            return Ok(clusters);
        }
    }
}
