//! Which Machines a pool creates and deletes next.

use std::cmp::Reverse;

/// A Machine, as far as planning goes.
#[derive(Clone, Debug, Default)]
pub struct Member {
    pub name: String,
    pub domain: Option<String>,
    /// It needs no replacing.
    pub is_current: bool,
    pub is_ready: bool,
    /// It is known to serve nobody.
    pub is_idle: bool,
    pub is_deleting: bool,
    /// A user has chosen it to be the first to go.
    pub is_marked: bool,
}

/// A failure domain, and the hash of the configuration that a Machine there should have.
#[derive(Debug)]
pub struct Place {
    pub domain: Option<String>,
    pub hash: String,
}

#[derive(Debug)]
pub enum Step<'a> {
    Create(String, &'a Place),
    Delete(String),
}

/// The steps that need not wait for anything. `members` has the oldest first.
///
/// A roll-out adds one Machine, waits until it is ready, deletes a stale one, and waits until that
/// has gone.
pub fn steps<'a>(
    pool: &str,
    replicas: usize,
    places: &'a [Place],
    mut members: Vec<Member>,
) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    while let Some(step) = next_step(pool, replicas, places, &members) {
        match &step {
            Step::Create(name, place) => members.push(Member {
                name: name.clone(),
                domain: place.domain.clone(),
                is_current: true,
                ..Member::default()
            }),
            Step::Delete(name) => {
                members.iter_mut().filter(|m| m.name == *name).for_each(|m| m.is_deleting = true);
            }
        }
        steps.push(step);
    }
    steps
}

fn next_step<'a>(
    pool: &str,
    replicas: usize,
    places: &'a [Place],
    members: &[Member],
) -> Option<Step<'a>> {
    let active: Vec<_> = members.iter().filter(|member| !member.is_deleting).collect();
    let (current, stale): (Vec<&Member>, Vec<_>) = active.iter().partition(|m| m.is_current);
    let is_settled = active.len() == members.len() && current.iter().all(|m| m.is_ready);
    let count_in = |members: &[&Member], domain: &Option<String>| {
        members.iter().filter(|member| member.domain == *domain).count()
    };

    if active.len() < replicas || (active.len() == replicas && !stale.is_empty() && is_settled) {
        let place = (places.iter())
            .min_by_key(|at| (count_in(&current, &at.domain), count_in(&active, &at.domain)))?;
        let mut names =
            (0..=members.len()).map(|index| format!("{pool}-{:.6}-{index}", place.hash));
        let name = names.find(|name| members.iter().all(|member| member.name != *name))?;
        return Some(Step::Create(name, place));
    }
    let candidates = match active.len() - replicas {
        0 => return None,
        // The extra one is a roll-out's. Until it is ready, only what serves nobody may go.
        1 if !stale.is_empty() && !current.is_empty() => {
            stale.into_iter().filter(|member| is_settled || member.is_idle).collect()
        }
        _ => active.clone(),
    };
    let first_to_go = candidates.into_iter().rev().min_by_key(|member| {
        let crowding = Reverse(count_in(&active, &member.domain));
        (!member.is_marked, !member.is_idle, member.is_ready, member.is_current, crowding)
    });
    first_to_go.map(|member| Step::Delete(member.name.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A member is `name:domain:flags`, with flags from Stale, Unready, Deleting and Marked,
    /// and `?` for a readiness that is unknown.
    fn plan(replicas: usize, members: &str) -> String {
        let places = ["a", "b"].map(|d| Place { domain: Some(d.into()), hash: d.into() });
        let members = members.split_whitespace().map(|text| {
            let parts: Vec<_> = text.split(':').collect();
            let has = |flag| parts.get(2).is_some_and(|flags| flags.contains(flag));
            Member {
                name: parts[0].into(),
                domain: Some(parts[1].into()),
                is_current: !has('S'),
                is_ready: !has('U') && !has('?'),
                is_idle: has('U'),
                is_deleting: has('D'),
                is_marked: has('M'),
            }
        });
        let shown =
            steps("p", replicas, &places, members.collect()).into_iter().map(|step| match step {
                Step::Create(name, _) => format!("+{name}"),
                Step::Delete(name) => format!("-{name}"),
            });
        shown.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn scales_evenly_and_under_names_that_are_free() {
        assert_eq!(plan(3, ""), "+p-a-0 +p-b-0 +p-a-1");
        assert_eq!(plan(2, "p-a-0:a:D x:b"), "+p-a-1");
        assert_eq!(plan(2, "x:a y:b:U"), "");
        assert_eq!(plan(2, "x:a y:a z:b"), "-y");
        assert_eq!(plan(0, "x:a:S y:b:S"), "-y -x");
    }

    #[test]
    fn deletes_the_marked_then_the_unready_then_the_stale() {
        assert_eq!(plan(0, "w:a:S x:a:U y:b:M z:b"), "-y -x -w -z");
    }

    #[test]
    fn replaces_one_at_a_time() {
        assert_eq!(plan(2, "x:a:S y:b:S"), "+p-a-0");
        assert_eq!(plan(2, "x:a:S y:b:S new:a:U"), "");
        assert_eq!(plan(2, "x:a:S y:b:S new:a"), "-x");
        assert_eq!(plan(2, "x:a:SD y:b:S new:a"), "");
        assert_eq!(plan(2, "y:b:S new:a"), "+p-b-0");
    }

    #[test]
    fn a_bad_configuration_costs_no_working_machine_and_can_be_corrected() {
        assert_eq!(plan(2, "x:a:S y:b:S bad:a:SU"), "-bad");
        assert_eq!(plan(2, "x:a y:b bad:a:SU"), "-bad");
        assert_eq!(plan(2, "x:a:SU y:b:SU"), "+p-a-0 -x");
        assert_eq!(plan(2, "x:a:S? y:b:S?"), "+p-a-0");
        assert_eq!(plan(2, "y:b:SU new:a:U"), "");
    }
}
