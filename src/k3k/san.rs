//! An entry of `tlsSANs`: what a K3s serving certificate can hold.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum San<'a> {
    Ip(IpAddr),
    Name(&'a str),
    /// A name with a leading `*.`, which is included.
    Wildcard(&'a str),
}

/// Why a value is no SAN. Reads as the end of a sentence that starts with the value.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SanError {
    #[error("is empty")]
    Empty,
    #[error("is a URL, and a certificate holds only names and IPs")]
    Url,
    #[error("has a port, and a certificate holds only names and IPs")]
    Port,
    #[error("is a range, and a certificate holds only single IPs")]
    Cidr,
    #[error("is a placeholder that was never filled in")]
    Placeholder,
    #[error("contains white space")]
    Space,
    #[error("is not ASCII, and a certificate holds such names as punycode")]
    NonAscii,
    #[error("is too long for DNS, which allows 63 characters per label and 253 in all")]
    TooLong,
    #[error("looks like an IP address but is not a valid one")]
    MalformedIp,
    #[error("is neither an IP address nor a DNS name")]
    Malformed,
}

impl<'a> San<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SanError> {
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Ok(Self::Ip(ip.to_canonical()));
        }
        match text.strip_prefix("*.") {
            Some(domain) if is_name(domain) => Ok(Self::Wildcard(text)),
            None if is_name(text) => Ok(Self::Name(text)),
            _ => Err(diagnose(text)),
        }
    }

    /// Whether another machine could connect to it.
    pub fn is_dialable(self) -> bool {
        match self {
            Self::Ip(ip) => is_dialable(ip),
            Self::Name(name) => {
                let top_label = name.rsplit('.').next().unwrap_or(name);
                !["localhost", "localdomain"].iter().any(|own| top_label.eq_ignore_ascii_case(own))
            }
            Self::Wildcard(_) => false,
        }
    }
}

impl fmt::Display for San<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ip(ip) => ip.fmt(f),
            Self::Name(name) | Self::Wildcard(name) => f.write_str(name),
        }
    }
}

/// Whether another machine could connect to `ip`, and Kubernetes would take it as an endpoint.
pub fn is_dialable(ip: IpAddr) -> bool {
    let ip = ip.to_canonical();
    let is_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !(is_local || ip.is_loopback() || ip.is_unspecified() || ip.is_multicast())
}

/// As lenient as K3s, which also takes upper case and underscores.
fn is_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'_'))
    };
    text.len() <= 253
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.ends_with(|c: char| c.is_ascii_alphanumeric())
        && text.split('.').all(is_label)
        && !is_dotted_number(text)
}

fn is_dotted_number(text: &str) -> bool {
    text.contains('.') && text.bytes().all(|c| c.is_ascii_digit() || c == b'.')
}

fn diagnose(text: &str) -> SanError {
    let has_port = text.parse::<SocketAddr>().is_ok()
        || (text.split_once(':'))
            .is_some_and(|(host, port)| is_name(host) && port.parse::<u16>().is_ok());
    let is_cidr = text.split_once('/').is_some_and(|(ip, _)| ip.parse::<IpAddr>().is_ok());
    if text.trim().is_empty() {
        SanError::Empty
    } else if text.contains(['<', '>', '{', '}', '$']) {
        SanError::Placeholder
    } else if text.contains("://") {
        SanError::Url
    } else if text.contains(char::is_whitespace) {
        SanError::Space
    } else if is_cidr {
        SanError::Cidr
    } else if has_port {
        SanError::Port
    } else if !text.is_ascii() {
        SanError::NonAscii
    } else if is_dotted_number(text) || text.matches(':').count() > 1 {
        SanError::MalformedIp
    } else if text.len() > 253 || text.split('.').any(|label| label.len() > 63) {
        SanError::TooLong
    } else {
        SanError::Malformed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_what_k3s_puts_in_a_certificate() {
        for text in
            ["api", "API.example.com", "my_host.lan", "10.0.0.1.nip.io", "*.example.com", "::1"]
        {
            assert_eq!(San::parse(text).map(|san| san.to_string()).as_deref(), Ok(text));
        }
    }

    #[test]
    fn names_the_mistake() {
        let long_label = format!("{}.com", "a".repeat(64));
        for (text, error) in [
            ("", SanError::Empty),
            ("https://api.example.com", SanError::Url),
            ("api.example.com:6443", SanError::Port),
            ("[2001:db8::1]:6443", SanError::Port),
            ("10.0.0.0/24", SanError::Cidr),
            ("<node-ip>", SanError::Placeholder),
            ("${HOST}", SanError::Placeholder),
            ("a\nb", SanError::Space),
            ("bücher.example", SanError::NonAscii),
            (&long_label, SanError::TooLong),
            ("10.0.0.256", SanError::MalformedIp),
            ("010.0.0.1", SanError::MalformedIp),
            ("2001:db8:::1", SanError::MalformedIp),
            ("a..b", SanError::Malformed),
            ("a.*.b", SanError::Malformed),
        ] {
            assert_eq!(San::parse(text), Err(error), "{text:?}");
        }
    }

    #[test]
    fn knows_what_another_machine_cannot_dial() {
        let dialable = |text| San::parse(text).unwrap().is_dialable();
        let local = [
            "LocalHost",
            "a.localhost",
            "127.0.0.2",
            "::ffff:127.0.0.1",
            "::",
            "169.254.1.1",
            "fe80::1",
            "*.a.b",
        ];
        assert!(!local.into_iter().any(dialable));
        assert!(["10.0.0.1", "fd00::1", "localhost.example.com"].into_iter().all(dialable));
    }
}
