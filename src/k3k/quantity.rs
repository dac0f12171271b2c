//! Kubernetes quantities, compared exactly: `2Gi` is more than `2G`, and `1000m` is `1`.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer};

const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// A quantity as typed. Equality is by value, since k3k rewrites the spelling.
#[derive(Clone, Debug)]
pub struct Quantity(String);

impl Quantity {
    pub const ONE_MEBIBYTE: i128 = (1 << 20) * NANOS_PER_UNIT;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The value in billionths, rounded away from zero as Kubernetes does. `None` if it does not
    /// parse. Saturates far above anything that Kubernetes can hold.
    pub fn nanos(&self) -> Option<i128> {
        let (sign, unsigned) = match self.0.strip_prefix('-') {
            Some(rest) => (-1, rest),
            None => (1, self.0.strip_prefix('+').unwrap_or(&self.0)),
        };
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, suffix) = unsigned.split_at_checked(end.unwrap_or(unsigned.len()))?;
        let (digits, number_exponent) = significant_digits(number)?;
        let (binary_shift, suffix_exponent) = scale(suffix)?;

        let value = digits.saturating_mul(1 << binary_shift);
        let exponent = number_exponent + suffix_exponent + 9;
        let power = 10_u128.saturating_pow(u32::try_from(exponent.abs()).unwrap_or(u32::MAX));
        let nanos = if exponent < 0 { value.div_ceil(power) } else { value.saturating_mul(power) };
        Some(sign * i128::try_from(nanos).unwrap_or(i128::MAX))
    }
}

/// A decimal number as `digits * 10^exponent`, with few enough digits to be multiplied by `Ei`.
fn significant_digits(number: &str) -> Option<(u128, i64)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let mut digits = 0_u128;
    let mut exponent = -i64::try_from(fraction.len()).ok()?;
    for digit in whole.chars().chain(fraction.chars()) {
        if digits < 10_u128.pow(19) {
            digits = digits * 10 + u128::from(digit.to_digit(10)?);
        } else {
            exponent += 1;
        }
    }
    Some((digits, exponent))
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..);
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut named = (binary.map(|(name, step)| (name, (10 * step, 0))))
        .chain(decimal.map(|(name, step)| (name, (0, 3 * step))));
    if let Some((_, scale)) = named.find(|(name, _)| *name == suffix) {
        return Some(scale);
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((0, exponent.into()))
}

impl From<&str> for Quantity {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.nanos().is_some_and(|nanos| other.nanos() == Some(nanos))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct IntOrString;

        impl de::Visitor<'_> for IntOrString {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity, as an integer or a string")
            }
            fn visit_str<E>(self, text: &str) -> Result<Quantity, E> {
                Ok(text.into())
            }
            fn visit_i64<E>(self, number: i64) -> Result<Quantity, E> {
                Ok(Quantity(number.to_string()))
            }
            fn visit_u64<E>(self, number: u64) -> Result<Quantity, E> {
                Ok(Quantity(number.to_string()))
            }
        }

        deserializer.deserialize_any(IntOrString)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nanos(text: &str) -> Option<i128> {
        Quantity::from(text).nanos()
    }

    #[test]
    fn reads_every_notation_exactly() {
        assert_eq!(nanos("500m"), Some(500_000_000));
        assert_eq!(nanos("-1.5Ki"), Some(-1536 * NANOS_PER_UNIT));
        assert_eq!(nanos("2e3"), nanos("2k"));
        assert_eq!(nanos("1E"), nanos("1E18"));
        assert_eq!(nanos(".1n"), Some(1));
        assert_eq!(nanos("9007199254740993"), Some(9_007_199_254_740_993 * NANOS_PER_UNIT));
        assert_eq!(Quantity::from("2048Mi"), Quantity::from("2Gi"));
    }

    #[test]
    fn saturates_instead_of_overflowing() {
        assert_eq!(nanos("1e2147483647"), Some(i128::MAX));
        assert_eq!(nanos("1e-2147483648"), Some(1));
        assert_eq!(nanos(&format!("-{}Ei", "9".repeat(500))), Some(-i128::MAX));
    }

    #[test]
    fn refuses_what_is_no_quantity() {
        for text in ["", ".", "2GB", "2gi", "1.2.3", "G", "1 G", "1e", "--1"] {
            assert_eq!(nanos(text), None, "{text:?}");
        }
    }
}
