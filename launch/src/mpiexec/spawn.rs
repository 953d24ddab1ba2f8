//! What the reserved info keys of `MPI_Comm_spawn` make of a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use base::{Result, error, fail};
use pmi::spawn::{PARENT_DIRECTORY, Program};

use super::args::App;
use super::hosts;

pub fn app(program: &Program) -> Result<App> {
    let hosts = program.hint("host").map(|list| {
        let list = list.to_string_lossy();
        hosts::parse_list(&list).map_err(|why| error!(Spawn, "host={list} is not allowed; {why}"))
    });
    let parents = Path::new(program.hint(PARENT_DIRECTORY).unwrap_or(".".as_ref()));
    let directory = program.hint("wdir").map_or(parents.to_owned(), |wdir| parents.join(wdir));
    if !directory.is_dir() {
        fail!(Spawn, "wdir={} is no directory", directory.display());
    }
    Ok(App {
        ranks: Some(program.ranks),
        program: locate(program, parents, &directory),
        arguments: program.arguments.clone(),
        environment: variables(program.hint("env").unwrap_or_default())?,
        directory: Some(directory),
        hosts: hosts.transpose()?.unwrap_or_default(),
    })
}

/// Looks along `path`, then along `PATH` for a bare name, then in the new working directory, and
/// last in the parent's.
fn locate(program: &Program, parents: &Path, directory: &Path) -> OsString {
    let command = &program.command;
    let is_bare = !command.as_bytes().contains(&b'/');
    let lists =
        [program.hint("path").map(OsString::from), std::env::var_os("PATH").filter(|_| is_bare)];
    let folders = lists.iter().flatten().flat_map(std::env::split_paths);
    let folders =
        folders.map(|folder| parents.join(folder)).chain([directory, parents].map(PathBuf::from));
    let found = folders.map(|folder| folder.join(command)).find(|path| path.is_file());
    found.and_then(|path| std::path::absolute(path).ok()).map_or(command.clone(), OsString::from)
}

/// A `NAME=value` on each line.
fn variables(text: &OsStr) -> Result<Vec<(OsString, OsString)>> {
    let variable = |line: &[u8]| {
        let at = line.iter().position(|&byte| byte == b'=').filter(|&at| at > 0);
        let at = at
            .ok_or_else(|| error!(Spawn, "\"{}\" in env is not NAME=value", line.escape_ascii()))?;
        Ok((OsStr::from_bytes(&line[..at]).into(), OsStr::from_bytes(&line[at + 1..]).into()))
    };
    text.as_bytes()
        .split(|&byte| byte == b'\n')
        .filter(|line| !line.is_empty())
        .map(variable)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(command: &str, info: &[(&str, &str)]) -> Result<App> {
        let info = info.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        app(&Program { ranks: 1, command: command.into(), arguments: Vec::new(), info })
    }

    #[test]
    fn relative_folders_start_at_the_parents() {
        let root = env!("CARGO_MANIFEST_DIR");
        let found = |command, key, value| {
            let app = with(command, &[(PARENT_DIRECTORY, root), (key, value)]).unwrap();
            app.program.to_str().unwrap().replace(root, "")
        };
        assert_eq!(found("spawn.rs", "path", "none:src/mpiexec"), "/src/mpiexec/spawn.rs");
        assert_eq!(found("./lib.rs", "wdir", "src"), "/src/lib.rs");
        assert_eq!(found("Cargo.toml", "wdir", "src"), "/Cargo.toml");
        assert_eq!(found("none", "wdir", "src"), "none");
    }

    #[test]
    fn a_bad_value_is_quoted() {
        for (key, value) in [("wdir", "/no/such"), ("host", "a b"), ("env", "=x")] {
            assert!(with("a", &[(key, value)]).unwrap_err().message().contains(value));
        }
    }
}
