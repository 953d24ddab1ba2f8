//! The programs in an installation's `bin/`, and the one that writes their manual pages. Each
//! public module's `main` is one of them.

mod drop_in;
pub mod keel;
pub mod manual;
pub mod mpicc;
pub mod mpiexec;
mod office;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::{OsContext, Result, error};

/// The installation that this program is part of. Nothing records it, so it can be moved.
fn prefix() -> Result<PathBuf> {
    let program = std::env::current_exe().cannot("find Keel's installation")?;
    let prefix = program.ancestors().nth(2).map(Path::to_owned);
    prefix.ok_or_else(|| error!(Other, "{} is not in a bin folder", program.display()))
}

fn find_on_path(program: &OsStr) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

fn is_on_path(program: &OsStr) -> bool {
    find_on_path(program).is_some()
}

/// The file that a command names: a bare name is looked for on `PATH` first.
fn find_file(command: &Path) -> PathBuf {
    let is_bare = command.components().count() == 1;
    is_bare.then(|| find_on_path(command.as_ref())).flatten().unwrap_or_else(|| command.into())
}

/// What a shell would exit with.
fn status_of_failed_start(cause: &std::io::Error) -> u8 {
    if cause.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
}

/// As with other MPIs, a bare name that is not on `PATH` may be in the working directory. A program
/// that is to run in another `folder` is looked for there first.
fn locate(program: &OsStr, folder: Option<&Path>) -> OsString {
    let is_bare = !program.as_encoded_bytes().contains(&b'/');
    let places = folder.into_iter().chain([Path::new(".")]).map(|folder| folder.join(program));
    let found = places.filter(|_| !is_bare || !is_on_path(program)).find(|path| path.is_file());
    match found {
        Some(path) if folder.is_some() => std::path::absolute(&path).unwrap_or(path).into(),
        Some(path) if is_bare => path.into(),
        _ => program.into(),
    }
}

/// All of a file. A longer one is refused by its size, or if it has none, once that much has come.
fn read_file(file: &Path, most_bytes: u64) -> std::io::Result<Vec<u8>> {
    use std::io::Read;
    let (file, mut bytes) = (std::fs::File::open(file)?, Vec::new());
    if file.metadata()?.len() > most_bytes
        || file.take(most_bytes + 1).read_to_end(&mut bytes)? as u64 > most_bytes
    {
        return Err(std::io::Error::other(format!("it is longer than {most_bytes} bytes")));
    }
    Ok(bytes)
}

/// The exit code of a program that ended with `outcome`, whose error is printed.
pub fn conclude(outcome: Result<u8>) -> ExitCode {
    ExitCode::from(outcome.unwrap_or_else(|error| {
        base::say(error);
        1
    }))
}

/// Like `print!`, but a reader that has left is no reason to panic.
fn print(text: &str) -> Result<u8> {
    use std::io::{ErrorKind, Write};
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).cannot("print"),
        _ => Ok(0),
    }
}
