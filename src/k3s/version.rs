//! K3s versions, which have one spelling as an image tag and another as a release.

use std::fmt;

/// Ordered as K3s releases them: a candidate comes before its final release.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct K3sVersion {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    stage: Stage,
    revision: u32,
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
enum Stage {
    Candidate(u32),
    Final,
}

impl K3sVersion {
    /// Parses `vX.Y.Z[-rcN]-k3sN`, ignoring a suffix such as `-arm64` and a digest that pins the image.
    pub fn from_image_tag(tag: &str) -> Option<Self> {
        let is_digest = |hex: &str| {
            hex.len() == 64 && hex.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
        };
        let tag = tag
            .split_once("@sha256:")
            .filter(|(_, hex)| is_digest(hex))
            .map_or(tag, |(tag, _)| tag);
        let is_tag_char = |c: u8| c.is_ascii_alphanumeric() || matches!(c, b'.' | b'-' | b'_');
        if tag.len() > 128 || !tag.bytes().all(is_tag_char) {
            return None;
        }
        let (kubernetes, k3s) = tag.strip_prefix('v')?.split_once("-k3s")?;
        let revision = match k3s.split_once('-') {
            Some((_, "")) => return None,
            Some((revision, _)) => revision,
            None => k3s,
        };
        let (numbers, stage) = match kubernetes.split_once("-rc") {
            Some((numbers, candidate)) => (numbers, Stage::Candidate(number(candidate)?)),
            None => (kubernetes, Stage::Final),
        };
        let mut numbers = numbers.splitn(3, '.').map(number);
        Some(Self {
            major: numbers.next()??,
            minor: numbers.next()??,
            patch: numbers.next()??,
            stage,
            revision: number(revision)?,
        })
    }

    /// The version that k3k runs for `status.hostVersion`, which k3k v1.0.0 stored as a whole tag.
    pub fn from_host_version(version: &str) -> Option<Self> {
        Self::from_image_tag(version).or_else(|| Self::from_image_tag(&format!("{version}-k3s1")))
    }

    /// The Kubernetes minor release, for comparing with one such as `(1, 34)`.
    pub fn series(self) -> (u32, u32) {
        (self.major, self.minor)
    }

    /// The spelling of the release and of `INSTALL_K3S_VERSION`: `v1.33.1+k3s1`.
    pub fn release(self) -> String {
        self.to_string().replace("-k3s", "+k3s")
    }
}

/// The image tag: `v1.33.1-k3s1`.
impl fmt::Display for K3sVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor, self.patch)?;
        if let Stage::Candidate(candidate) = self.stage {
            write!(f, "-rc{candidate}")?;
        }
        write!(f, "-k3s{}", self.revision)
    }
}

fn number(digits: &str) -> Option<u32> {
    let has_leading_zero = digits.len() > 1 && digits.starts_with('0');
    digits.parse().ok().filter(|_| !has_leading_zero)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(text: &str) -> K3sVersion {
        K3sVersion::from_image_tag(text).unwrap()
    }

    #[test]
    fn spells_the_release() {
        assert_eq!(tag("v1.33.1-k3s1").release(), "v1.33.1+k3s1");
        assert_eq!(
            tag(&format!("v1.33.1-k3s1@sha256:{}", "a".repeat(64))).release(),
            "v1.33.1+k3s1"
        );
        assert_eq!(tag("v1.32.4-rc1-k3s2-arm64").release(), "v1.32.4-rc1+k3s2");
    }

    #[test]
    fn orders_as_released() {
        let tags = [
            "v1.9.0-k3s1",
            "v1.33.0-rc2-k3s1",
            "v1.33.0-rc10-k3s1",
            "v1.33.0-k3s1",
            "v1.33.0-k3s2",
        ];
        assert!(tags.map(tag).is_sorted());
    }

    #[test]
    fn reads_both_forms_of_the_host_version() {
        for stored in ["v1.33.1", "v1.33.1-k3s1"] {
            assert_eq!(K3sVersion::from_host_version(stored), Some(tag("v1.33.1-k3s1")));
        }
        assert_eq!(K3sVersion::from_host_version(""), None);
    }

    #[test]
    fn refuses_other_spellings() {
        for text in [
            "v1.33.1",
            "v1.33-k3s1",
            "1.33.1-k3s1",
            "v1.33.1+k3s1",
            "v1.33.1-k3s",
            "v1.033.1-k3s1",
            "v1.33.1.2-k3s1",
            "v1.33.1-k3s1-",
            "latest",
        ] {
            assert_eq!(K3sVersion::from_image_tag(text), None, "{text}");
        }
    }
}
