//! `${NAME}` in parsed strings, where a value can never become YAML.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::bundle::BUNDLE_INVALID;
use crate::controllers::endpoint::Endpoint;
use crate::controllers::status::Failure;
use crate::k3k::{Cluster, Ranges};
use crate::k3s::args::{Args, Flag};

const VARIABLE_UNAVAILABLE: &str = "VariableUnavailable";
/// How much text the variables may add to one add-on's manifests.
const BUDGET_MIB: usize = 4;

pub struct Variables {
    /// Each value, or why there is none. That matters only to a bundle that uses it.
    values: HashMap<String, Result<String, String>>,
    bytes_left: usize,
}

impl Variables {
    pub fn new(
        cluster: &Cluster,
        endpoint: Result<Endpoint, Failure>,
        own: &BTreeMap<String, String>,
    ) -> Self {
        let args = Args::of_server(&cluster.spec);
        // K3s adds a flag's values to those in k3k's config file.
        let with_flags = |configured: &str, flag| {
            let parts = args.named(flag).filter_map(Flag::text);
            let parts = std::iter::once(configured).chain(parts).filter(|part| !part.is_empty());
            parts.collect::<Vec<_>>().join(",")
        };
        let ranges = |configured: Option<&str>, flag| {
            let text = with_flags(configured.ok_or("k3k has not chosen the range yet")?, flag);
            let ranges = Ranges::parse(&text).map(Ranges::masked);
            ranges.map_err(|error| format!("in the Cluster, {error}"))
        };
        let pods = ranges(Some(cluster.pod_cidr()), "cluster-cidr");
        let services = ranges(cluster.service_cidr(), "service-cidr");
        let dns = match with_flags(&cluster.spec.cluster_dns, "cluster-dns").split(',').next() {
            Some("") | None => services.clone().map(Ranges::default_dns),
            Some(given) => Ok(given.parse().ok()),
        };
        let dns = dns.and_then(|ip| ip.ok_or("the Cluster has no valid DNS address".into()));
        let endpoint = endpoint.map_err(|absent| absent.to_string());
        let built_in = [
            ("POD_CIDR", pods.map(|ranges| ranges.to_string())),
            ("SERVICE_CIDR", services.map(|ranges| ranges.to_string())),
            ("CLUSTER_DNS", dns.map(|ip| ip.to_string())),
            ("API_HOST", endpoint.clone().map(|endpoint| endpoint.host)),
            ("API_PORT", endpoint.map(|endpoint| endpoint.port.to_string())),
            ("CLUSTER_NAME", Ok(cluster.name().into())),
        ];
        let own = own.iter().map(|(name, value)| (name.clone(), Ok(value.clone())));
        let values = own.chain(built_in.map(|(name, value)| (name.into(), value))).collect();
        Self { values, bytes_left: BUDGET_MIB << 20 }
    }

    /// Keys are left alone.
    pub fn substitute(&mut self, value: &mut Value) -> Result<(), Failure> {
        match value {
            Value::String(text) if text.contains("${") => *text = self.expand(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.substitute(item))?,
            Value::Object(fields) => fields.values_mut().try_for_each(|v| self.substitute(v))?,
            _ => {}
        }
        Ok(())
    }

    /// One pass, so what a value holds is never expanded. `$${NAME}` gives `${NAME}`.
    fn expand(&mut self, text: &str) -> Result<String, Failure> {
        let mut pieces = text.split("${");
        let mut before = pieces.next().unwrap_or_default();
        let mut expanded = before.to_owned();
        for piece in pieces {
            let known = piece.split_once('}');
            match known.and_then(|(name, rest)| Some((name, self.values.get(name)?, rest))) {
                None => expanded.extend(["${", piece]),
                Some(_) if before.ends_with('$') => expanded.extend(["{", piece]),
                Some((name, Err(cause), _)) => {
                    let message = format!("${{{name}}} has no value: {cause}");
                    return Err(Failure::problem(VARIABLE_UNAVAILABLE, message));
                }
                Some((_, Ok(value), rest)) => {
                    self.bytes_left =
                        self.bytes_left.checked_sub(value.len()).ok_or_else(|| {
                            let message = format!("the variables expand to over {BUDGET_MIB} MiB");
                            Failure::problem(BUNDLE_INVALID, message)
                        })?;
                    expanded.extend([value, rest]);
                }
            }
            before = piece;
        }
        Ok(expanded)
    }
}

#[cfg(test)]
impl Variables {
    /// For a Cluster that is not exposed.
    pub fn for_spec(spec: &str, own: &[(&str, &str)]) -> Self {
        let own = own.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Self::new(&Cluster::with_spec(spec), Err(Failure::problem("", "not exposed")), &own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replaces_known_names_and_nothing_else() {
        let mut variables = Variables::for_spec("{}", &[("A", "${B}$"), ("B", "b")]);
        for (text, expected) in [
            ("x${B}y${B}", "xbyb"),
            ("${A}${B}", "${B}$b"),
            ("$${B} $${HOME}", "${B} $${HOME}"),
            ("${HOME:-${B}}", "${HOME:-b}"),
        ] {
            assert_eq!(variables.expand(text).unwrap(), expected);
        }
        for intact in ["${HOME}/$B $(B) ${B:-x} ${#B} ${b}", "${", "${B", "${}", "é${é}$"] {
            assert_eq!(variables.expand(intact).unwrap(), intact);
        }
    }

    #[test]
    fn gives_the_ranges_that_k3s_uses() {
        for (spec, expected) in [
            ("{mode: hcp}", "10.52.0.0/16 10.53.0.0/16 10.53.0.10"),
            (
                "{mode: hcp, clusterCIDR: 10.1.2.3/16, serviceCIDR: 10.2.0.0/16, clusterDNS: 10.2.0.53}",
                "10.1.0.0/16 10.2.0.0/16 10.2.0.53",
            ),
            (
                "{mode: hcp, serverArgs: ['--cluster-cidr=fd00::/56', --cluster-dns=10.53.0.9]}",
                "10.52.0.0/16,fd00::/56 10.53.0.0/16 10.53.0.9",
            ),
        ] {
            let text = "${POD_CIDR} ${SERVICE_CIDR} ${CLUSTER_DNS}";
            assert_eq!(Variables::for_spec(spec, &[]).expand(text).unwrap(), expected);
        }
    }

    #[test]
    fn fails_for_a_value_that_is_missing_or_too_much() {
        let mut variables = Variables::for_spec("{}", &[("A", &"a".repeat(4096))]);
        let missing = variables.expand("${API_HOST}").unwrap_err();
        assert_eq!(missing.to_string(), "${API_HOST} has no value: not exposed");
        assert!(variables.expand(&"${A}".repeat(2000)).unwrap_err().is(BUNDLE_INVALID));
    }
}
