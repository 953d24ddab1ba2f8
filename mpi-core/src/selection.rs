//! Which transports `KEEL_BTL` allows.

use base::{Result, Settings, error, fail};

use crate::registry::NAMES;

/// The transport that a name in a selection stands for. Open MPI's names are understood.
fn meaning(name: &str) -> &str {
    if name == "vader" { "sm" } else { name }
}

/// Checks that `KEEL_BTL` names only transports that exist. Open MPI's variable is often set
/// site-wide and may name any of its own, so it only has to leave something to use.
pub fn check(settings: &Settings) -> Result<()> {
    let (source, selection) = (settings.source("KEEL_BTL"), &settings.btl);
    let known = |name: &&String| *name == "self" || NAMES.contains(&meaning(name));
    let usable = NAMES.iter().any(|name| allow(name, settings).is_ok());
    let strict = source.variable == Some("KEEL_BTL") || !usable;
    let unknown = selection.names.iter().find(|name| !known(name));
    match unknown.filter(|_| strict) {
        None => Ok(()),
        Some(_) if selection.names.len() == 1 => {
            fail!(Arg, "{source} names no transport; choose from {}", NAMES.join(", "))
        }
        Some(name) => {
            fail!(Arg, "{source}: {name} is no transport; choose from {}", NAMES.join(", "))
        }
    }
}

pub(crate) fn allow(transport: &str, settings: &Settings) -> Result<()> {
    let named = settings.btl.names.iter().any(|name| meaning(name) == transport);
    if named == settings.btl.exclude {
        return Err(error!(Other, "{} leaves it out", settings.source("KEEL_BTL")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::survey;

    fn usable(variable: &str, text: &str) -> Result<String> {
        let settings = Settings::from_lookup(|name| (name == variable).then(|| text.to_owned()))?;
        let findings = survey(&settings)?.into_iter().filter(|finding| finding.verdict.is_ok());
        Ok(findings.map(|finding| finding.name).collect::<Vec<_>>().join(","))
    }

    #[test]
    fn a_selection_includes_or_excludes() {
        assert_eq!(usable("KEEL_BTL", "").unwrap(), "sm,tcp");
        assert_eq!(usable("KEEL_BTL", "tcp,self").unwrap(), "tcp");
        assert_eq!(usable("KEEL_BTL", "^tcp").unwrap(), "sm");
    }

    #[test]
    fn a_misspelt_transport_lists_the_real_ones() {
        let error = usable("KEEL_BTL", "tpc").unwrap_err();
        assert_eq!(error.message(), "KEEL_BTL=tpc names no transport; choose from sm, openib, tcp");
        assert!(
            usable("KEEL_BTL", "sm,tpc").unwrap_err().message().contains(": tpc is no transport")
        );
    }

    #[test]
    fn open_mpis_variable_may_name_transports_that_only_it_has() {
        assert_eq!(usable("OMPI_MCA_btl", "self,vader,uct").unwrap(), "sm");
        assert_eq!(usable("OMPI_MCA_btl", "^ofi,usnic").unwrap(), "sm,tcp");
        assert!(usable("OMPI_MCA_btl", "self,uct").is_err());
    }
}
