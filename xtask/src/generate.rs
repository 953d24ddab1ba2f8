//! The pages of `docs/` that come from declarations in the code.

use std::fmt::Write;

use anyhow::{Result, ensure};
use base::settings::DECLARATIONS;

fn pages() -> Result<[(&'static str, String); 2]> {
    Ok([("docs/settings.md", settings()?), ("docs/coverage.md", mpi_table::coverage_page())])
}

pub fn write() -> Result<()> {
    for (name, text) in pages()? {
        std::fs::write(crate::root().join(name), text)?;
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for (name, text) in pages()? {
        let written = std::fs::read_to_string(crate::root().join(name)).unwrap_or_default();
        ensure!(written == text, "{name} is out of date; run `cargo xtask generate`");
    }
    Ok(())
}

fn settings() -> Result<String> {
    let mut page = String::from(
        "<!-- @generated from base/src/settings by `cargo xtask generate` -->\n\
         # Settings\n\n\
         Each setting is an environment variable, and a blank one counts as unset. A bad value is\n\
         an error that lists what is allowed. `keel info` shows the values in force.\n",
    );
    for each in DECLARATIONS {
        writeln!(page, "\n## `{}`\n\n{}\n\n- Values: {}", each.name, each.help(), each.allowed)?;
        match each.default {
            "" => writeln!(page, "- Default: unset")?,
            default => writeln!(page, "- Default: `{default}`")?,
        }
        if let Some(fallback) = each.fallback {
            writeln!(page, "- When it is unset, `{fallback}` is read.")?;
        }
    }
    Ok(page)
}
