//! Writes the manual pages and shell completions from the declarations of the flags and settings.
//! `cargo xtask dist` runs it, and does not install it.

use std::io::Write;
use std::path::Path;

use base::settings::DECLARATIONS;
use base::{OsContext, Result, error};
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

use crate::{keel, mpicc, mpiexec};

/// The one argument is the folder that becomes `share/`.
pub fn main() -> Result<u8> {
    let share = std::env::args_os().nth(1).ok_or_else(|| error!(Arg, "give a folder to fill"))?;
    write_all(share.as_ref()).cannot(format_args!("write into {}", share.display()))?;
    Ok(0)
}

/// The start of the description of a program that parses its own flags.
pub(crate) fn program(name: &'static str) -> Command {
    Command::new(name).disable_help_flag(true).disable_version_flag(true)
}

/// `names` and `values` are words with spaces between.
pub(crate) fn flag(names: &'static str, values: &'static str, help: &'static str) -> Arg {
    let named =
        names.split(' ').fold(Arg::new(names).help(help), |arg, name| match name.parse::<char>() {
            Ok(letter) if arg.get_short().is_none() => arg.short(letter),
            Ok(letter) => arg.visible_short_alias(letter),
            Err(_) if arg.get_long().is_none() => arg.long(name),
            Err(_) => arg.visible_alias(name),
        });
    let hint = match values {
        "" => return named.action(ArgAction::SetTrue),
        "FILE" => ValueHint::FilePath,
        "FOLDER" => ValueHint::DirPath,
        "LIST" => ValueHint::Hostname,
        _ => ValueHint::Other,
    };
    named.value_names(values.split(' ')).value_hint(hint)
}

fn write_all(share: &Path) -> std::io::Result<()> {
    let create = |name: &str| {
        let path = share.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(share))?;
        std::fs::File::create(path)
    };
    let launchers = ["mpiexec", "mpirun"].map(|name| mpiexec::description().name(name));
    let completed = launchers.into_iter().chain([keel::description()]);
    for mut command in completed.clone() {
        let name = command.get_name().to_owned();
        for (shell, file) in [
            (Shell::Bash, format!("bash-completion/completions/{name}")),
            (Shell::Zsh, format!("zsh/site-functions/_{name}")),
            (Shell::Fish, format!("fish/vendor_completions.d/{name}.fish")),
        ] {
            clap_complete::generate(shell, &mut command, &name, &mut create(&file)?);
        }
    }

    let wrappers = mpicc::NAMES.map(|name| mpicc::description().name(name));
    let mut commands: Vec<_> = completed.chain(wrappers).collect();
    while let Some(command) = commands.pop() {
        let mut command = command.disable_help_subcommand(true).mut_args(with_aliases_in_help);
        command.build();
        commands.extend(command.get_subcommands().cloned());
        let page = Man::new(command).source(source()).manual(MANUAL);
        let mut file = create(&format!("man/man1/{}", page.get_filename()))?;
        page.render(&mut file)?;
        let see_also = "mpiexec(1), mpicc(1), keel(1), keel-settings(7), and the manual in \
                        share/doc/keel of the installation";
        Roff::new().control("SH", ["SEE ALSO"]).text([roman(see_also)]).to_writer(&mut file)?;
    }
    create("man/man7/keel-settings.7")?.write_all(settings_page().as_bytes())
}

const MANUAL: &str = "Keel MPI manual";

fn source() -> String {
    format!("Keel MPI {}", base::VERSION)
}

/// A page would leave them out.
fn with_aliases_in_help(arg: Arg) -> Arg {
    let letters = arg.get_visible_short_aliases().into_iter().flatten().map(|it| format!("-{it}"));
    let words = arg.get_visible_aliases().into_iter().flatten().map(|it| format!("--{it}"));
    let aliases = letters.chain(words).collect::<Vec<_>>().join(", ");
    match arg.get_help().map(|help| format!("{help}. Also {aliases}")) {
        Some(help) if !aliases.is_empty() => arg.help(help),
        _ => arg,
    }
}

fn settings_page() -> String {
    let mut page = Roff::new();
    page.control("TH", ["keel-settings", "7", "\"\"", &source(), MANUAL]);
    page.control("SH", ["NAME"]).text([roman("keel-settings - the variables that Keel MPI reads")]);
    page.control("SH", ["ENVIRONMENT"]);
    page.text([roman("A blank one counts as unset. `keel info` shows the values in force.")]);
    for each in DECLARATIONS {
        let default = if each.default.is_empty() { "unset" } else { each.default };
        let fallback = each.fallback.map(|name| format!(" When it is unset, {name} is read."));
        let values = format!("Give {}. Default: {default}.", each.allowed);
        page.control("TP", []).text([bold(each.name)]).text([roman(each.help())]);
        page.text([roman(values + &fallback.unwrap_or_default())]);
    }
    page.render()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_share_a_name() {
        for command in [keel::description(), mpicc::description(), mpiexec::description()] {
            command.debug_assert();
        }
    }
}
