//! Every setting, declared once. The declarations feed the environment parser, `keel info`,
//! MPI_T and the manual.

mod process;
mod value;

use std::time::Duration;

pub use value::{Bytes, Selection, Typed, Value};

use crate::{Error, Result, error};

/// What is known about a setting without reading it.
#[derive(Debug)]
pub struct Declaration {
    pub name: &'static str,
    /// Another MPI's variable, read when `name` is unset.
    pub fallback: Option<&'static str>,
    pub default: &'static str,
    /// The values that it takes, in words.
    pub allowed: &'static str,
    help: &'static str,
    typed: fn(&str) -> Option<Typed>,
}

/// The text that a setting was read from.
#[derive(Clone, Debug)]
pub struct Source {
    pub declaration: &'static Declaration,
    /// The variable that was set, or `None` for the default.
    pub variable: Option<&'static str>,
    pub text: String,
}

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal, $name:literal $(or $fallback:literal)?;)*) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)*
            sources: Vec<Source>,
        }

        pub static DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: $name,
            fallback: [$(Some($fallback),)? None][0],
            default: $default,
            allowed: <$type as Value>::ALLOWED,
            help: concat!($($help),+),
            typed: |text| Some(<$type as Value>::parse(text)?.typed(text)),
        },)*];

        impl Settings {
            fn from_sources(sources: Vec<Source>) -> Result<Self> {
                let mut next = sources.iter();
                Ok(Self {
                    $($field: next.next().expect("a source for each setting").parse()?,)*
                    sources,
                })
            }
        }
    };
}

settings! {
    /// The transports that may be used. Each peer gets the best one that reaches it.
    btl: Selection = "", "KEEL_BTL" or "OMPI_MCA_btl";

    /// How long silence is borne from a launcher or in a handshake.
    timeout: Duration = "120", "KEEL_TIMEOUT";

    /// How long the slowest rank may take to reach `MPI_Init`.
    start_timeout: Duration = "900", "KEEL_START_TIMEOUT";

    /// Whether a process runs as a job of one rank, whatever launcher its environment speaks of.
    singleton: bool = "0", "KEEL_SINGLETON";

    /// How much a rank buffers of messages that it has not yet asked to receive. It is shared
    /// evenly among the senders, each of which gets between 128K and 4M and then waits.
    buffer: Bytes = "64M", "KEEL_BUFFER";

    /// How much more a rank buffers, in all, when it is blocked and senders are waiting for it.
    buffer_max: Bytes = "512M", "KEEL_BUFFER_MAX";

    /// Whether each rank reports what it chose at start-up and what it counted by the end.
    verbose: bool = "0", "KEEL_VERBOSE";
}

impl Declaration {
    pub fn help(&self) -> &'static str {
        self.help.trim_start()
    }

    /// A variable that is set but blank counts as unset, as scripts expect.
    fn read(&'static self, lookup: &impl Fn(&str) -> Option<String>) -> Source {
        let found = [Some(self.name), self.fallback].into_iter().flatten().find_map(|name| {
            let text = lookup(name)?.trim().to_owned();
            (!text.is_empty()).then_some((Some(name), text))
        });
        let (variable, text) = found.unwrap_or_else(|| (None, self.default.to_owned()));
        Source { declaration: self, variable, text }
    }
}

impl Source {
    fn parse<T: Value>(&self) -> Result<T> {
        T::parse(&self.text).ok_or_else(|| self.refusal())
    }

    fn refusal(&self) -> Error {
        error!(Arg, "{self} is not allowed; give {}", self.declaration.allowed)
    }
}

/// `NAME=text`, as the user wrote it.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.variable.unwrap_or(self.declaration.name), self.text)
    }
}

fn from_environment(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned())
}

impl Settings {
    /// Reads the settings from the variables that `lookup` knows.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Self::from_sources(DECLARATIONS.iter().map(|each| each.read(&lookup)).collect())
    }

    pub fn from_env() -> Result<Self> {
        Self::from_lookup(from_environment)
    }

    /// Where each setting came from, in the order of [`DECLARATIONS`].
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// # Panics
    /// If no setting is declared as `name`.
    pub fn source(&self, name: &str) -> &Source {
        let found = self.sources.iter().find(|source| source.declaration.name == name);
        found.expect("a declared setting")
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_lookup(|_| None).expect("every default parses")
    }
}

/// A warning for each `KEEL_*` variable of the environment that is no setting.
pub fn unknown_in_env() -> Vec<String> {
    std::env::vars_os().filter_map(|(name, _)| warn_if_unknown(name.to_str()?)).collect()
}

fn warn_if_unknown(name: &str) -> Option<String> {
    let names = || DECLARATIONS.iter().map(|declaration| declaration.name);
    if !name.starts_with("KEEL_") || names().any(|known| known == name) {
        return None;
    }
    let nearest = names().min_by_key(|known| strsim::damerau_levenshtein(known, name))?;
    Some(format!("warning: {name} is not a setting and is ignored; the nearest is {nearest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::from_lookup(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn a_bad_value_is_quoted_with_what_is_allowed() {
        let error = with(&[("KEEL_VERBOSE", "loud")]).unwrap_err();
        assert_eq!(
            error.message(),
            "KEEL_VERBOSE=loud is not allowed; give 0, 1, off, on, no, yes, false or true"
        );
    }

    #[test]
    fn the_fallback_is_read_only_when_the_name_is_unset_or_blank() {
        let source = |ours| {
            let settings = with(&[("KEEL_BTL", ours), ("OMPI_MCA_btl", "tcp")]).unwrap();
            settings.source("KEEL_BTL").to_string()
        };
        assert_eq!(source("sm"), "KEEL_BTL=sm");
        assert_eq!(source(" "), "OMPI_MCA_btl=tcp");
    }

    #[test]
    fn a_misspelt_name_is_given_the_nearest() {
        assert!(warn_if_unknown("KEEL_TIMOUT").unwrap().ends_with("the nearest is KEEL_TIMEOUT"));
        assert_eq!(warn_if_unknown("KEEL_TIMEOUT"), None);
        assert_eq!(warn_if_unknown("PATH"), None);
    }

    #[test]
    fn defaults_parse() {
        assert_eq!(Settings::default().timeout, Duration::from_secs(120));
    }
}
