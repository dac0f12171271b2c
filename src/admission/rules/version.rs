//! The K3s version, and upgrades.

use super::{Subject, Update};
use crate::admission::facts::MidRollout;
use crate::admission::{Findings, Rule, repairs};
use crate::k3k::names;
use crate::k3s::K3sVersion;
use crate::text::quoted;

const FIELD: &str = "spec.version";

pub fn syntax(subject: &Subject<'_>, found: &mut Findings) {
    match subject.spec.version.as_str() {
        "" => {}
        "latest" => {
            let problem = "\"latest\" lets any restart of a server become an upgrade";
            found.add(Rule::VersionUnpinned, FIELD, problem, "name a release such as v1.33.1-k3s1");
        }
        typed if K3sVersion::from_image_tag(typed).is_none() => {
            let guess =
                repairs::version(typed).or_else(|| repairs::version(&format!("{typed}-k3s1")));
            let fix = match guess {
                Some(tag) => format!("write {}", quoted(&tag)),
                None => "write one such as v1.33.1-k3s1, or leave it out to follow the host".into(),
            };
            found.add(
                Rule::VersionInvalid,
                FIELD,
                format!("{} is not the tag of a K3s image", quoted(typed)),
                fix,
            );
        }
        _ => {}
    }
}

pub fn step(update: &Update<'_>, found: &mut Findings) {
    let (Some(old), Some(new)) = (update.old.cluster.version(), update.new.cluster.version())
    else {
        return;
    };
    let is_unsettled = !update.old.cluster.is_ready();
    let next_series = (old.major, old.minor.saturating_add(1));
    if new < old {
        let problem = format!("{new} is older than {old}, and may not read what that has stored");
        let fix = format!("keep {old}, unless you are undoing an upgrade that failed");
        let is_patch = new.series() == old.series();
        found
            .add(Rule::VersionDowngrade, FIELD, problem, fix)
            .warn_if(is_patch || is_unsettled || is_mid_rollout(&update.old));
    } else if new.series() > next_series {
        let problem =
            format!("{new} skips a minor version from {old}, which Kubernetes does not support");
        let fix = format!("upgrade to v{}.{} first", next_series.0, next_series.1);
        found.add(Rule::VersionSkip, FIELD, problem, fix).warn_if(is_unsettled);
    }
}

fn is_mid_rollout(subject: &Subject<'_>) -> bool {
    let key = subject.key(&names::derived(subject.cluster.name(), names::SERVER));
    let servers = subject.host.server_sets.as_ref().and_then(|sets| sets.get(&key));
    servers.is_some_and(|facts| facts.contains(&MidRollout))
}
