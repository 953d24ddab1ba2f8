//! `mpicc` and its other names: a compiler, with the flags that find Keel where it is now installed.
//!
//! For C the compiler is the first of `-cc=COMMAND`, `MPICH_CC`, `OMPI_CC` and `cc`, and the other
//! languages have their like. `-show` prints the command in place of running it, which is how
//! build systems learn the flags. A name that ends in `_abi` compiles for the standard ABI.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use base::{OsContext, Result};

const STOP_BEFORE_LINKING: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// What selects an ABI.
struct Target {
    headers: &'static str,
    library: &'static str,
}

const MPICH: Target = Target { headers: "include", library: "-lmpi" };
const STANDARD: Target = Target { headers: "include/abi", library: "-lmpi_abi" };

struct Language {
    /// In the flag and the variables that choose a compiler.
    key: &'static str,
    compiler: &'static str,
}

const C: Language = Language { key: "cc", compiler: "cc" };
const CXX: Language = Language { key: "cxx", compiler: "c++" };
/// Under `mpif.h`, each call to one procedure may pass a buffer of another type.
const FORTRAN: Language = Language { key: "fc", compiler: "gfortran -fallow-argument-mismatch" };

pub fn main() -> Result<u8> {
    let mut arguments = std::env::args_os();
    let own = PathBuf::from(arguments.next().unwrap_or_default());
    let own = own.file_name().unwrap_or_default().to_string_lossy();
    let language = match own {
        _ if own.starts_with("mpif") => &FORTRAN,
        _ if own.starts_with("mpicxx") => &CXX,
        _ => &C,
    };
    let target = if own.ends_with("_abi") { &STANDARD } else { &MPICH };
    let chosen = ["MPICH", "OMPI"].iter().find_map(|vendor| {
        let variable = format!("{vendor}_{}", language.key.to_uppercase());
        std::env::var(variable).ok().filter(|text| !text.trim().is_empty())
    });
    let arguments: Vec<_> = arguments.collect();
    let words = command(&crate::prefix()?, target, language, chosen.as_deref(), &arguments);
    if arguments.iter().any(|argument| argument == "-show") {
        let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
        return crate::print(&(words.join(" ") + "\n"));
    }
    Err(Command::new(&words[0]).args(&words[1..]).exec())
        .cannot(format_args!("run the compiler {}", words[0].display()))
}

fn command<'a>(
    prefix: &Path,
    target: &Target,
    language: &Language,
    chosen: Option<&'a str>,
    arguments: &'a [OsString],
) -> Vec<OsString> {
    let (mut show, mut passed) = (false, Vec::new());
    let (mut compiler, flag) = (chosen.unwrap_or(language.compiler), format!("-{}=", language.key));
    for argument in arguments {
        match argument.to_str().and_then(|text| text.strip_prefix(&flag)) {
            Some(chosen) if !chosen.trim().is_empty() => compiler = chosen,
            _ if argument == "-show" => show = true,
            _ => passed.push(argument.clone()),
        }
    }
    // With nothing to work on, as in `mpicc -v`, a library would make the compiler try to link.
    let has_input = passed.iter().any(|word| word == "-" || !word.as_bytes().starts_with(b"-"));
    let stops = passed.iter().any(|word| STOP_BEFORE_LINKING.iter().any(|flag| word == flag));
    let with_folder = |flag: &str, folder: &str| {
        OsString::from_iter([OsStr::new(flag), prefix.join(folder).as_os_str()])
    };

    let mut words: Vec<_> = compiler.split_whitespace().map(OsString::from).collect();
    words.push(with_folder("-I", target.headers));
    words.extend(passed);
    if (show || has_input) && !stops {
        // The new tag yields to LD_LIBRARY_PATH, so the program can still be run on another MPI.
        let new_tag = "-Wl,--enable-new-dtags".into();
        words.extend([with_folder("-L", "lib"), with_folder("-Wl,-rpath,", "lib"), new_tag]);
        words.push(target.library.into());
    }
    words
}

fn quote(word: &OsStr) -> String {
    let word = word.to_string_lossy();
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_./,=+:@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.into_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(arguments: &[&str]) -> String {
        let arguments: Vec<_> = arguments.iter().map(OsString::from).collect();
        let words = command(Path::new("/k"), &MPICH, &C, None, &arguments);
        words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_library_comes_last_and_only_when_linking() {
        let link = "-L/k/lib -Wl,-rpath,/k/lib -Wl,--enable-new-dtags -lmpi";
        assert_eq!(shown(&["a.c"]), format!("cc -I/k/include a.c {link}"));
        assert_eq!(shown(&["-show"]), format!("cc -I/k/include {link}"));
        assert_eq!(shown(&["-c", "a.c"]), "cc -I/k/include -c a.c");
        assert_eq!(shown(&["-v"]), "cc -I/k/include -v");
    }

    #[test]
    fn the_compiler_may_be_several_words_and_odd_words_are_quoted() {
        assert_eq!(
            shown(&["-cc=ccache gcc", "-c", "it's.c"]),
            r"ccache gcc -I/k/include -c 'it'\''s.c'"
        );
    }
}
