//! The types that a setting can have.

use std::num::NonZeroU32;
use std::time::Duration;

pub trait Value: Sized {
    /// Completes "give ...".
    const ALLOWED: &str;

    fn parse(text: &str) -> Option<Self>;

    /// `text` is what it was parsed from.
    fn typed(self, text: &str) -> Typed {
        Typed::Text(text.to_owned())
    }
}

/// A value as a tool reads and writes it. It displays as text that parses to the same.
#[derive(Clone, Debug, PartialEq)]
pub enum Typed {
    /// As in C, any but zero is true.
    Flag(i32),
    Seconds(f64),
    Bytes(u64),
    Text(String),
}

impl std::fmt::Display for Typed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Flag(flag) => u8::from(*flag != 0).fmt(f),
            Self::Seconds(seconds) => seconds.fmt(f),
            Self::Bytes(bytes) => bytes.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Value for bool {
    const ALLOWED: &str = "0, 1, off, on, no, yes, false or true";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "0" | "off" | "no" | "false" => Some(false),
            "1" | "on" | "yes" | "true" => Some(true),
            _ => None,
        }
    }

    fn typed(self, _: &str) -> Typed {
        Typed::Flag(self.into())
    }
}

impl Value for Duration {
    const ALLOWED: &str = "a number of seconds above 0 and at most 1e9";

    fn parse(text: &str) -> Option<Self> {
        let seconds: f64 = text.parse().ok()?;
        (seconds > 0.0 && seconds <= 1e9).then(|| Duration::from_secs_f64(seconds))
    }

    fn typed(self, _: &str) -> Typed {
        Typed::Seconds(self.as_secs_f64())
    }
}

impl Value for String {
    const ALLOWED: &str = "any text";

    fn parse(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

impl Value for u32 {
    const ALLOWED: &str = "a whole number";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Value for NonZeroU32 {
    const ALLOWED: &str = "a whole number above 0";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Value for u8 {
    const ALLOWED: &str = "a whole number from 0 to 255";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Value for Option<u8> {
    const ALLOWED: &str = "auto, or a whole number from 0 to 255";

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("auto") { Some(None) } else { u8::parse(text).map(Some) }
    }
}

impl Value for Option<bool> {
    const ALLOWED: &str = "auto, 0, 1, off, on, no, yes, false or true";

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("auto") { Some(None) } else { bool::parse(text).map(Some) }
    }
}

/// What starts a process on another host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Auto,
    Ssh,
    Slurm,
    GridEngine,
    Pbs,
}

impl Value for Agent {
    const ALLOWED: &str = "auto, ssh, slurm, sge or pbs";

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            // The second names are those of Hydra's `-launcher`.
            "auto" | "fork" => Some(Self::Auto),
            "ssh" | "rsh" => Some(Self::Ssh),
            "slurm" => Some(Self::Slurm),
            "sge" => Some(Self::GridEngine),
            "pbs" | "pbsdsh" => Some(Self::Pbs),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub usize);

impl Value for Bytes {
    const ALLOWED: &str = "a whole number of bytes, or of K, M or G (powers of 1024)";

    fn parse(text: &str) -> Option<Self> {
        let digits = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
        let shift = match text[digits..].trim().to_ascii_lowercase().as_str() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            _ => return None,
        };
        text[..digits].parse::<usize>().ok()?.checked_mul(1 << shift).map(Self)
    }

    fn typed(self, _: &str) -> Typed {
        Typed::Bytes(self.0 as u64)
    }
}

/// Some of a set of names. Whoever owns the set checks the names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub names: Vec<String>,
    /// Whether `names` are the ones left out.
    pub exclude: bool,
}

impl Value for Selection {
    const ALLOWED: &str = "names separated by commas, with one leading ^ to exclude them";

    fn parse(text: &str) -> Option<Self> {
        let list = text.strip_prefix('^').unwrap_or(text);
        let names: Vec<_> = list
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let well_formed = !list.contains('^') && (text.is_empty() || !names.is_empty());
        well_formed.then_some(Self { names, exclude: text.is_empty() || text.starts_with('^') })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units_and_refuse_overflow() {
        assert_eq!(Bytes::parse("64M"), Some(Bytes(64 << 20)));
        assert_eq!(Bytes::parse("3 KiB"), Some(Bytes(3072)));
        for bad in ["M", "-1", "1.5G", "99999999999999G", "1T"] {
            assert_eq!(Bytes::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn seconds_are_positive_and_finite() {
        assert_eq!(Duration::parse("0.25"), Some(Duration::from_millis(250)));
        for bad in ["0", "-1", "nan", "inf", "5s"] {
            assert_eq!(Duration::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_selection_includes_or_excludes_but_not_both() {
        let parsed = |text| Selection::parse(text).map(|s| (s.exclude, s.names.join("+")));
        assert_eq!(parsed(""), Some((true, String::new())));
        assert_eq!(parsed("sm, tcp"), Some((false, "sm+tcp".into())));
        assert_eq!(parsed("^sm"), Some((true, "sm".into())));
        assert_eq!(parsed("sm,^tcp"), None);
        assert_eq!(parsed("^"), None);
    }
}
