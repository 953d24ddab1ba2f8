//! What build systems ask a wrapper, in MPICH's words and in Open MPI's.

use std::ffi::OsString;

use base::{Result, fail};

use super::Call;
use crate::manual;

#[derive(Clone, Copy)]
pub enum Query {
    Command,
    CompileCommand,
    LinkCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    HeaderFolder,
    LibraryFolder,
    Library,
    Version,
}

const QUERIES: [(&str, Query, &str); 10] = [
    ("show showme", Query::Command, "Print the command, and do not run it"),
    ("compile-info compile_info", Query::CompileCommand, "Print the command for compiling"),
    ("link-info link_info", Query::LinkCommand, "Print the command for linking"),
    ("showme:command", Query::Compiler, "Print the compiler"),
    ("showme:compile", Query::CompileFlags, "Print the flags for compiling"),
    ("showme:link", Query::LinkFlags, "Print the flags for linking"),
    ("showme:incdirs", Query::HeaderFolder, "Print the folder of the headers"),
    ("showme:libdirs", Query::LibraryFolder, "Print the folder of the library"),
    ("showme:libs", Query::Library, "Print the name of the library"),
    ("showme:version", Query::Version, "Print Keel's version"),
];

pub fn descriptions() -> [clap::Arg; QUERIES.len()] {
    QUERIES.map(|(names, _, help)| manual::flag(names, "", help))
}

impl Query {
    /// `None` if `argument` is the compiler's.
    pub fn find(argument: &str) -> Result<Option<Self>> {
        let Some(name) = argument.strip_prefix("--").or(argument.strip_prefix('-')) else {
            return Ok(None);
        };
        let found = QUERIES.iter().find(|(names, ..)| names.split(' ').any(|known| known == name));
        if found.is_none() && name.starts_with("showme:") {
            let known = QUERIES.iter().map(|each| each.0).filter(|it| it.starts_with("showme:"));
            fail!(Arg, "{argument} is no query; choose from {}", Vec::from_iter(known).join(", "));
        }
        Ok(found.map(|&(_, query, _)| query))
    }

    pub fn answer(self, call: &Call) -> String {
        let words = match self {
            Self::Command => call.command(call.links()),
            Self::CompileCommand => call.command(false),
            Self::LinkCommand => call.command(true),
            Self::Compiler => call.compiler.clone(),
            Self::CompileFlags => call.compile_flags.clone(),
            Self::LinkFlags => call.target.link_flags(),
            Self::HeaderFolder => vec![call.target.headers.clone().into()],
            Self::LibraryFolder => vec![call.target.libraries.clone().into()],
            Self::Library => vec![call.target.library.into()],
            Self::Version => return format!("Keel MPI {}", base::VERSION),
        };
        words.iter().map(quote).collect::<Vec<_>>().join(" ")
    }
}

/// For a shell, and for CMake, which knows only double quotes that follow the flag.
fn quote(word: &OsString) -> String {
    let word = word.to_string_lossy();
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./,=+:@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.into_owned();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or("");
    let escape = |text: String, special: char| text.replace(special, &format!("\\{special}"));
    let rest = ['\\', '"', '$', '`'].into_iter().fold(word[flag.len()..].to_owned(), escape);
    format!("{flag}\"{rest}\"")
}
