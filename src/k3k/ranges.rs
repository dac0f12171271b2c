//! A K3s CIDR list: one range, or one of each IP family.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::text::quoted;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

/// Spelled as an EndpointSlice's `addressType`.
impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::V4 => "IPv4",
            Self::V6 => "IPv6",
        })
    }
}

/// The ranges as typed, host bits included. The first sets the primary family.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Ranges {
    primary: IpNet,
    secondary: Option<IpNet>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RangesError<'a> {
    #[error("{0} has no prefix length")]
    NoPrefix(IpAddr),
    #[error("{} is not a CIDR", quoted(.0))]
    Syntax(&'a str),
    #[error("{} has more than two ranges", quoted(.0))]
    TooMany(&'a str),
    #[error("{} has two {} ranges", quoted(.0), .1)]
    SameFamily(&'a str, Family),
}

impl RangesError<'_> {
    pub fn fix(&self) -> String {
        match self {
            Self::NoPrefix(ip) => {
                let example = IpNet::new_assert(*ip, if ip.is_ipv4() { 16 } else { 56 });
                format!("write a range such as {}", example.trunc())
            }
            Self::Syntax(_) => "write an address and a prefix length, such as 10.60.0.0/16".into(),
            Self::TooMany(_) | Self::SameFamily(..) => "keep one, or one IPv4 and one IPv6".into(),
        }
    }
}

impl Ranges {
    /// Parses as K3s does: split at commas, with no trimming.
    pub fn parse(text: &str) -> Result<Self, RangesError<'_>> {
        let mut ranges = text.split(',').map(parse_range);
        let primary = ranges.next().unwrap_or(Err(RangesError::Syntax(text)))?;
        let secondary = ranges.next().transpose()?;
        if ranges.next().transpose()?.is_some() {
            return Err(RangesError::TooMany(text));
        }
        let family = Family::of(primary.addr());
        if secondary.is_some_and(|range| Family::of(range.addr()) == family) {
            return Err(RangesError::SameFamily(text, family));
        }
        Ok(Self { primary, secondary })
    }

    pub fn primary(self) -> IpNet {
        self.primary
    }

    pub fn iter(self) -> impl Iterator<Item = IpNet> {
        std::iter::once(self.primary).chain(self.secondary)
    }

    pub fn of_family(self, family: Family) -> Option<IpNet> {
        self.iter().find(|range| Family::of(range.addr()) == family)
    }

    /// The ranges that K3s really uses: host bits are masked off.
    pub fn masked(self) -> Self {
        Self { primary: self.primary.trunc(), secondary: self.secondary.map(|range| range.trunc()) }
    }

    /// The address that K3s gives to the cluster DNS by default: the eleventh of the first range.
    pub fn default_dns(self) -> Option<IpAddr> {
        Self::nth_address(self.primary, 10)
    }

    /// The address `n` above the network address of `range`, if the range reaches that far.
    pub fn nth_address(range: IpNet, n: u8) -> Option<IpAddr> {
        let ip = match range.network() {
            IpAddr::V4(network) => IpAddr::V4(network.to_bits().checked_add(n.into())?.into()),
            IpAddr::V6(network) => IpAddr::V6(network.to_bits().checked_add(n.into())?.into()),
        };
        range.contains(&ip).then_some(ip)
    }
}

impl From<IpNet> for Ranges {
    fn from(primary: IpNet) -> Self {
        Self { primary, secondary: None }
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.primary)?;
        self.secondary.map_or(Ok(()), |range| write!(f, ",{range}"))
    }
}

/// `IpNet`'s own parser takes leading zeros in an address, which Go's refuses.
fn parse_range(text: &str) -> Result<IpNet, RangesError<'_>> {
    let Some((address, prefix)) = text.split_once('/') else {
        return Err(text.parse().map_or(RangesError::Syntax(text), RangesError::NoPrefix));
    };
    let range = || {
        let prefix = Some(prefix).filter(|digits| !digits.starts_with('+'))?;
        IpNet::new(address.parse().ok()?, prefix.parse().ok()?).ok()
    };
    range().ok_or(RangesError::Syntax(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_one_range_of_each_family() {
        let ranges = Ranges::parse("fd00:60::1/56,10.60.1.0/16").unwrap();
        assert_eq!(ranges.masked().to_string(), "fd00:60::/56,10.60.0.0/16");
        assert_eq!(ranges.default_dns(), "fd00:60::a".parse().ok());
    }

    #[test]
    fn refuses_what_go_refuses() {
        for text in ["", "010.0.0.0/8", "10.0.0.0/33", "10.0.0.0/+8", "10.0.0.0/8,", " 10.0.0.0/8"]
        {
            assert!(matches!(Ranges::parse(text), Err(RangesError::Syntax(_))), "{text:?}");
        }
    }

    #[test]
    fn a_tiny_range_has_no_default_dns() {
        assert_eq!(Ranges::parse("10.0.0.0/29").unwrap().default_dns(), None);
        assert_eq!(Ranges::parse("255.255.255.255/32").unwrap().default_dns(), None);
    }
}
