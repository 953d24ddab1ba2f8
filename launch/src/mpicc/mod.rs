//! `mpicc` and its other names: a compiler, with the flags that find Keel where it is now installed.
//!
//! The name chooses the language, and with `_abi` in it the standard ABI. A `query` prints flags in
//! place of running the compiler, which is how build systems learn them.

mod language;
mod query;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use base::{OsContext, Result, fail};
use language::Language;
use query::Query;

use crate::manual;

pub(crate) const NAMES: [&str; 7] =
    ["mpicc", "mpicc_abi", "mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"];

const STOP_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// For the manual page.
pub(crate) fn description() -> clap::Command {
    manual::program("mpicc")
        .about("Compiles and links an MPI program")
        .override_usage("mpicc|mpicc_abi|mpicxx|mpifort [FLAG...] [THE COMPILER'S ARGUMENT...]")
        .args(query::descriptions())
        .long_about(format!(
            "Runs a compiler with the flags that find Keel. Programs get MPICH's ABI, or from \
             mpicc_abi the standard one. The flags below may have one dash or two.\n\n{}",
            language::choices()
        ))
}

/// Where one ABI's files are.
struct Target {
    headers: PathBuf,
    libraries: PathBuf,
    library: &'static str,
}

impl Target {
    fn new(prefix: &Path, is_standard: bool) -> Self {
        let (headers, library) =
            if is_standard { ("include/abi", "mpi_abi") } else { ("include", "mpi") };
        Self { headers: prefix.join(headers), libraries: prefix.join("lib"), library }
    }

    fn link_flags(&self) -> Vec<OsString> {
        let folder = &self.libraries;
        let mut flags = vec![joined("-L", folder)];
        if folder.as_os_str().as_bytes().contains(&b',') {
            flags.extend(["-Xlinker", "-rpath", "-Xlinker"].map(OsString::from));
            flags.push(folder.into());
        } else {
            flags.push(joined("-Wl,-rpath,", folder));
        }
        // The new tag yields to LD_LIBRARY_PATH, so the program can still be run on another MPI.
        flags.extend(["-Wl,--enable-new-dtags".into(), joined("-l", self.library)]);
        flags
    }
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([OsStr::new(flag), value.as_ref()])
}

fn is_this_program(command: &Path) -> bool {
    let file = crate::find_file(command).canonicalize();
    file.is_ok_and(|file| std::env::current_exe().is_ok_and(|own| own == file))
}

/// One use of a wrapper.
struct Call {
    target: Target,
    compiler: Vec<OsString>,
    compile_flags: Vec<OsString>,
    query: Option<Query>,
    /// The arguments that are the compiler's.
    passed: Vec<OsString>,
}

impl Call {
    fn new(
        prefix: &Path,
        name: &str,
        arguments: impl Iterator<Item = OsString>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let language = Language::of_wrapper(name);
        let (mut chosen, mut query, mut passed) = (None, None, Vec::new());
        for argument in arguments {
            let text = argument.to_str().unwrap_or_default();
            if let Some(compiler) = language.chosen_by(text) {
                chosen = Some(compiler.to_owned());
            } else if let Some(asked) = Query::find(text)? {
                query = Some(asked);
            } else {
                passed.push(argument);
            }
        }
        let target = Target::new(prefix, name.contains("_abi"));
        let compiler = language.compiler(chosen, variable);
        if let Some(word) = compiler.iter().find(|word| is_this_program(word.as_ref())) {
            fail!(
                Arg,
                "{name} would run itself without end, since its compiler is {}; unset the \
                 variable that says so, or name a plain compiler",
                word.display()
            );
        }
        let mut compile_flags = vec![joined("-I", &target.headers)];
        compile_flags.extend(language.flag_for(&compiler).map(OsString::from));
        Ok(Self { target, compiler, compile_flags, query, passed })
    }

    fn links(&self) -> bool {
        let Self { passed, query, .. } = self;
        // With nothing to work on, as in `mpicc -v`, a library would make the compiler try to link.
        let has_input = passed.iter().any(|word| word == "-" || !word.as_bytes().starts_with(b"-"));
        let stops = passed.iter().any(|word| STOP_BEFORE_LINKING.iter().any(|flag| word == flag));
        (query.is_some() || has_input) && !stops
    }

    fn command(&self, links: bool) -> Vec<OsString> {
        let link_flags = if links { self.target.link_flags() } else { Vec::new() };
        [&self.compiler[..], &self.compile_flags, &self.passed, &link_flags].concat()
    }
}

pub fn main() -> Result<u8> {
    let mut arguments = std::env::args_os();
    let own = PathBuf::from(arguments.next().unwrap_or_default());
    let name = own.file_name().unwrap_or_default().to_string_lossy();
    let call = Call::new(&crate::prefix()?, &name, arguments, |name| std::env::var(name).ok())?;
    if let Some(query) = call.query {
        return crate::print(&(query.answer(&call) + "\n"));
    }
    let words = call.command(call.links());
    Err(Command::new(&words[0]).args(&words[1..]).exec())
        .cannot(format_args!("run the compiler {}", words[0].display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINK: &str = "-L/k/lib -Wl,-rpath,/k/lib -Wl,--enable-new-dtags -lmpi";

    /// What the wrapper prints, or else what it runs.
    fn shown_in(prefix: &str, words: &[&str], variables: &[(&str, &str)]) -> Result<String> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let call =
            Call::new(prefix.as_ref(), words[0], words[1..].iter().map(Into::into), variable)?;
        Ok(call.query.unwrap_or(Query::Command).answer(&call))
    }

    fn shown(line: &str) -> String {
        shown_in("/k", &line.split(' ').collect::<Vec<_>>(), &[]).unwrap()
    }

    #[test]
    fn the_library_comes_last_and_only_when_linking() {
        assert_eq!(shown("mpicc a.c"), format!("cc -I/k/include a.c {LINK}"));
        assert_eq!(shown("mpicc -show"), format!("cc -I/k/include {LINK}"));
        assert_eq!(shown("mpicc -c a.c"), "cc -I/k/include -c a.c");
        assert_eq!(shown("mpicc -v"), "cc -I/k/include -v");
    }

    #[test]
    fn both_vendors_queries_are_answered() {
        assert_eq!(shown("mpicc -showme:compile"), "-I/k/include");
        assert_eq!(shown("mpicxx --showme:link"), LINK);
        assert_eq!(shown("mpic++.keel -compile_info"), "c++ -I/k/include");
        assert_eq!(shown("mpicc_abi.keel --showme:libs"), "mpi_abi");
        let mistake = shown_in("/k", &["mpicc", "-showme:lnk"], &[]).unwrap_err();
        assert!(mistake.message().contains("showme:link"), "{mistake}");
    }

    #[test]
    fn a_flag_outranks_the_variables_and_a_blank_one_is_unset() {
        let variables = [("MPICH_CC", " "), ("OMPI_CC", "ccache gcc"), ("I_MPI_CC", "icx")];
        let compiler = |flag| shown_in("/k", &["mpicc", flag, "-showme:command"], &variables);
        assert_eq!(compiler("-g").unwrap(), "ccache gcc");
        assert_eq!(compiler("-cc=clang").unwrap(), "clang");
        assert_eq!(shown("mpif90 -f90=no-such-fc -show -c"), "no-such-fc -I/k/include -c");
    }

    #[test]
    fn a_wrapper_refuses_to_be_its_own_compiler() {
        let own = format!("no-such-ccache {}", std::env::current_exe().unwrap().display());
        let refusal = shown_in("/k", &["mpifort", "a.f90"], &[("OMPI_FC", &own)]).unwrap_err();
        assert!(refusal.message().contains("would run itself"), "{refusal}");
    }

    #[test]
    fn odd_words_are_quoted_after_their_flag() {
        assert_eq!(
            shown_in("/a b,c", &["mpicc", "$it's.c"], &[]).unwrap(),
            r#"cc -I"/a b,c/include" "\$it's.c" -L"/a b,c/lib" -Xlinker -rpath -Xlinker "/a b,c/lib" -Wl,--enable-new-dtags -lmpi"#
        );
    }
}
