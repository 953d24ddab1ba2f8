//! The command line. MPI's long flags have one dash and end at the program's name, which the
//! usual parsers cannot express.

use std::ffi::OsString;
use std::path::PathBuf;

use base::{Result, error, fail};

pub const USAGE: &str = "\
Usage: mpiexec [-n N] PROGRAM [ARGUMENT...] [: [-n N] PROGRAM [ARGUMENT...]]...

Runs an MPI job on this host. Programs separated by a colon share MPI_COMM_WORLD.

  -n, -np N      how many ranks run the program (default 1)
  -h, --help     show this text
  -V, --version  show the version

The allowed cores are split evenly among the ranks; with more ranks than cores, none is bound.
Standard input goes to rank 0. The first rank to fail ends the job and gives the exit code.
`keel info` lists the settings.
";

/// Linux has no more process ids than this.
pub const RANKS_MAX: u32 = 1 << 22;

#[derive(Clone, Copy)]
enum Flag {
    Ranks,
    Help,
    Version,
}

const FLAGS: [(&str, Flag); 6] = [
    ("n", Flag::Ranks),
    ("np", Flag::Ranks),
    ("h", Flag::Help),
    ("help", Flag::Help),
    ("V", Flag::Version),
    ("version", Flag::Version),
];

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Help,
    Version,
    Run(Vec<App>),
    /// From the library, in a process that has no launcher.
    Adopt,
}

/// One of the parts between colons, or of a spawn.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct App {
    pub ranks: u32,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: Option<PathBuf>,
    /// Added to `mpiexec`'s own.
    pub environment: Vec<(OsString, OsString)>,
}

pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Request> {
    let words: Vec<_> = words.collect();
    if words == [pmi::ADOPT_FLAG] {
        return Ok(Request::Adopt);
    }
    let mut apps = Vec::new();
    for part in words.split(|word| word == ":") {
        let mut words = part.iter();
        let mut ranks = 1;
        let program = loop {
            let Some(word) = words.next() else { break None };
            match word.to_str() {
                Some("--") => break words.next(),
                Some(text) if text.starts_with('-') => match flag(text)? {
                    Flag::Ranks => ranks = count(text, words.next())?,
                    Flag::Help => return Ok(Request::Help),
                    Flag::Version => return Ok(Request::Version),
                },
                _ => break Some(word),
            }
        };
        let Some(program) = program.cloned() else {
            fail!(Arg, "no program to run; see mpiexec --help");
        };
        apps.push(App { ranks, program, arguments: words.cloned().collect(), ..App::default() });
    }
    Ok(Request::Run(apps))
}

/// One dash or two, since scripts have both.
fn flag(text: &str) -> Result<Flag> {
    let name = text.strip_prefix("--").unwrap_or(&text[1..]);
    let distance = |known| strsim::damerau_levenshtein(known, name);
    match FLAGS.into_iter().min_by_key(|&(known, _)| distance(known)) {
        Some((known, flag)) if known == name => Ok(flag),
        Some((known, _)) if distance(known) <= 2 => {
            fail!(Arg, "mpiexec has no flag {text}; the nearest is -{known}")
        }
        _ => fail!(Arg, "mpiexec has no flag {text}; see mpiexec --help"),
    }
}

fn count(flag: &str, word: Option<&OsString>) -> Result<u32> {
    let word = word.ok_or_else(|| error!(Arg, "{flag} needs a number of ranks"))?.to_string_lossy();
    let ranks = word.parse().ok().filter(|ranks| (1..=RANKS_MAX).contains(ranks));
    ranks.ok_or_else(|| error!(Arg, "{flag} {word} is not allowed; give 1 to {RANKS_MAX} ranks"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Request> {
        parse(line.split_whitespace().map(OsString::from))
    }

    #[test]
    fn flags_end_at_the_program_and_start_again_after_a_colon() {
        let app = |ranks, program: &str, arguments: &[&str]| App {
            ranks,
            program: program.into(),
            arguments: arguments.iter().map(OsString::from).collect(),
            ..App::default()
        };
        assert_eq!(
            parsed("-n 2 a -n --help : b : --np 3 -- -c"),
            Ok(Request::Run(vec![
                app(2, "a", &["-n", "--help"]),
                app(1, "b", &[]),
                app(3, "-c", &[])
            ]))
        );
    }

    #[test]
    fn a_mistake_is_quoted() {
        for (line, expected) in [
            ("", "no program"),
            ("a :", "no program"),
            ("-n", "-n needs a number"),
            ("-np 0 a", "-np 0 is not allowed"),
            ("-n a", "-n a is not allowed"),
            ("--verison", "no flag --verison; the nearest is -version"),
            ("--frobnicate a", "no flag --frobnicate; see"),
        ] {
            let error = parsed(line).unwrap_err();
            assert!(error.message().contains(expected), "{line}: {error}");
        }
    }
}
