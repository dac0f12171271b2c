//! `k3k-gate status`: each step from a Cluster's Service to its token.
//!
//! It reads only the host. What the guest says comes from the reconciler's conditions.

use std::fmt::Write;
use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Api;

use super::connect::Connection;
use super::{EXIT_REFUSED, print};
use crate::controllers::endpoint::{NO_EXTERNAL_ENDPOINT, server_port};
use crate::controllers::hcp::{
    CONFIG_IN_SYNC, ENDPOINTS_PUBLISHED, MISSING_SAN, REGISTRATION_READY, SPEC_VALID, registration,
};
use crate::controllers::status::GUEST_REASONS;
use crate::controllers::stored::StoredCluster;
use crate::k3k::names;
use crate::text::{escaped, is_invisible, quoted};

const LINE_LIMIT: usize = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// The Cluster's name
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = Diagnosis::of(&args.name, &args.connection).await?;
    let mut report = String::new();
    let mut has_failed = false;
    for (step, outcome) in diagnosis.steps() {
        let (mark, text) = match &outcome {
            _ if has_failed => ("-", "not reached"),
            Ok(text) => ("ok", text.as_str()),
            Err(problem) => ("FAIL", problem.as_str()),
        };
        has_failed |= outcome.is_err();
        writeln!(report, "{mark:<5} {step:<12} {}", escaped(text, LINE_LIMIT))?;
    }
    for kind in [SPEC_VALID, CONFIG_IN_SYNC] {
        if let Some(condition) = diagnosis.condition(kind).filter(|c| c.status == "False") {
            writeln!(report, "warn  {kind:<12} {}", escaped(&condition.message, LINE_LIMIT))?;
        }
    }
    print(&report)?;
    Ok(if has_failed { ExitCode::from(EXIT_REFUSED) } else { ExitCode::SUCCESS })
}

/// What a step found, or its problem with the fix.
type Outcome = Result<String, String>;

pub struct Diagnosis {
    cluster: StoredCluster,
    service: kube::Result<Option<Service>>,
    secret: kube::Result<Option<Secret>>,
}

impl Diagnosis {
    pub async fn of(name: &str, connection: &Connection) -> anyhow::Result<Self> {
        let client = connection.client().await?;
        let what =
            format!("Cluster {} in namespace {}", quoted(name), quoted(client.default_namespace()));
        let cluster = Api::<StoredCluster>::default_namespaced(client.clone()).get_opt(name).await;
        let cluster = cluster.map_err(explain).with_context(|| format!("cannot read {what}"))?;
        let cluster = cluster.with_context(|| format!("there is no {what}"))?;
        let service = names::derived(name, names::SERVICE);
        Ok(Self {
            service: Api::default_namespaced(client.clone()).get_opt(&service).await,
            secret: Api::default_namespaced(client)
                .get_opt(&registration::secret_name(&cluster))
                .await,
            cluster,
        })
    }

    /// The join command, unless there is none or its token has expired.
    pub fn command(&self) -> anyhow::Result<Option<&str>> {
        if let Err(error) = &self.secret {
            let name = registration::secret_name(&self.cluster);
            anyhow::bail!("cannot read Secret {name}: {}", crate::guest::deadline::brief(error));
        }
        Ok(self.registration().ok().map(|(command, _)| command))
    }

    pub fn first_problem(&self) -> Option<(&'static str, String)> {
        let mut steps = self.steps().into_iter();
        steps.find_map(|(step, outcome)| {
            Some((step, escaped(&outcome.err()?, LINE_LIMIT).to_string()))
        })
    }

    fn steps(&self) -> [(&'static str, Outcome); 8] {
        let passed = |text: &str| Ok(text.to_owned());
        [
            ("Cluster", self.mode()),
            ("Reconciler", self.reconciled()),
            ("Service", self.service()),
            (
                "Address",
                self.unless(&[NO_EXTERNAL_ENDPOINT]).and(passed("exposed outside the host")),
            ),
            ("Guest", self.unless(&GUEST_REASONS).and(passed("its API server is ready"))),
            ("Endpoints", self.outcome_of(ENDPOINTS_PUBLISHED)),
            (
                "Certificate",
                self.unless(&[MISSING_SAN]).and(passed("covers the URL and each address")),
            ),
            ("Token", self.token()),
        ]
    }

    fn mode(&self) -> Outcome {
        match (self.cluster.is_hcp(), self.cluster.is_terminating()) {
            (_, true) => Err("it is being deleted".into()),
            (false, _) => Err("only a Cluster with spec.mode hcp takes outside workers".into()),
            (true, _) => Ok(format!("hcp, phase {}", self.cluster.status.phase)),
        }
    }

    fn reconciled(&self) -> Outcome {
        let generation = self.cluster.metadata.generation;
        let is_current =
            |kind| self.condition(kind).is_some_and(|c| c.observed_generation == generation);
        match is_current(ENDPOINTS_PUBLISHED) && is_current(REGISTRATION_READY) {
            true => Ok("has seen the current spec".into()),
            false => {
                Err("k3k-gate has not acted on the current spec; check its pods and their log"
                    .into())
            }
        }
    }

    fn service(&self) -> Outcome {
        let name = names::derived(self.cluster.name(), names::SERVICE);
        match &self.service {
            Ok(Some(service)) => {
                let kind = service.spec.as_ref().and_then(|spec| spec.type_.as_deref());
                let port = server_port(service).and_then(|port| port.node_port);
                let port = port.map(|port| format!(", node port {port}")).unwrap_or_default();
                Ok(format!("{name} is a {}{port}", kind.unwrap_or("ClusterIP")))
            }
            Ok(None) => Err(format!("k3k has not made {name}; see the Cluster's Ready condition")),
            Err(_) => Ok(format!("{name} was not checked: you cannot read it")),
        }
    }

    fn token(&self) -> Outcome {
        let message = self.outcome_of(REGISTRATION_READY)?;
        if self.secret.is_err() {
            return Ok(format!("{message}; you cannot read it"));
        }
        Ok(match self.registration()? {
            (_, Some(expires)) => format!("{message}, until {expires}"),
            (_, None) => message,
        })
    }

    fn registration(&self) -> Result<(&str, Option<Timestamp>), String> {
        let name = registration::secret_name(&self.cluster);
        let secret = self.secret.as_ref().ok().and_then(Option::as_ref);
        let read = secret.and_then(|secret| registration::read(secret, &self.cluster));
        match read.filter(|(command, _)| !command.contains(is_invisible)) {
            None => {
                Err(format!("Secret {name} has no command; k3k-gate writes one within 5 minutes"))
            }
            Some((_, Some(expires))) if expires <= Timestamp::now() => {
                Err(format!("the token expired at {expires}; check k3k-gate's pods and their log"))
            }
            Some(registration) => Ok(registration),
        }
    }

    /// Fails if either condition is False for one of `reasons`.
    fn unless(&self, reasons: &[&str]) -> Result<(), String> {
        let conditions = [ENDPOINTS_PUBLISHED, REGISTRATION_READY].map(|kind| self.condition(kind));
        let failed = conditions.into_iter().flatten().find(|c| reasons.contains(&&*c.reason));
        failed.map_or(Ok(()), |condition| Err(condition.message.clone()))
    }

    fn outcome_of(&self, kind: &str) -> Outcome {
        match self.condition(kind) {
            Some(condition) if condition.status == "True" => Ok(condition.message.clone()),
            // That has a step of its own, and is found only after the rest has been written.
            Some(condition) if condition.reason == MISSING_SAN => Ok("written".into()),
            Some(condition) => Err(condition.message.clone()),
            None => Err(format!("there is no condition {kind}")),
        }
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.cluster.status.conditions.iter().find(|condition| condition.type_ == kind)
    }
}

/// kube's own text for an API error repeats the whole status.
fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", escaped(&status.message, LINE_LIMIT)),
        error => anyhow::anyhow!(crate::guest::deadline::brief(&error)),
    }
}
