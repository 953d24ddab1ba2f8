//! A request to start another job, as PMIx takes it.

use std::ffi::{CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;

use base::{Result, error};

use super::layouts::{App, Info, Value};
use super::library::Library;
use crate::spawn::{Program, Spawn};

/// The variable in which a spawned job finds the port at which its parents wait.
pub const PARENT_PORT: &str = "KEEL_PARENT_PORT";

/// Strings, and the list of them that C takes.
struct List {
    _strings: Vec<CString>,
    pointers: Vec<*const c_char>,
}

fn text(bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).map_err(|_| error!(Spawn, "\"{}\" holds a zero byte", bytes.escape_ascii()))
}

impl List {
    fn of(items: impl Iterator<Item = Vec<u8>>) -> Result<Self> {
        let strings = items.map(|item| text(&item)).collect::<Result<Vec<_>>>()?;
        let pointers = strings.iter().map(|string| string.as_ptr()).chain([null()]).collect();
        Ok(Self { _strings: strings, pointers })
    }
}

/// What an [`App`] points to.
struct Parts {
    words: List,
    environment: List,
    directory: CString,
    _host: Option<CString>,
    info: Vec<Info>,
}

fn parts(program: &Program, spawn: &Spawn) -> Result<Parts> {
    let hint = |key| program.hint(key).map(OsStr::as_bytes);
    let assignment =
        |name: &OsStr, value: &OsStr| [name.as_bytes(), b"=", value.as_bytes()].concat();
    // The launcher starts from its own environment, which need not lead to Keel.
    let inherited = std::env::vars_os().filter(|(name, _)| {
        let is_keels = name.as_bytes().starts_with(b"KEEL_") && name != PARENT_PORT;
        is_keels || name == "LD_LIBRARY_PATH" || name == "LD_AUDIT"
    });
    let port = spawn.store.iter().filter(|entry| entry.0 == crate::spawn::PARENT_PORT);
    let given = hint("env").unwrap_or_default().split(|&byte| byte == b'\n');
    let environment = (inherited.map(|(name, value)| assignment(&name, &value)))
        .chain(port.map(|entry| assignment(PARENT_PORT.as_ref(), &entry.1)))
        .chain(given.filter(|line| !line.is_empty()).map(Vec::from));
    let words = [&program.command].into_iter().chain(&program.arguments);
    let host = hint("host").map(text).transpose()?;
    Ok(Parts {
        words: List::of(words.map(|word| word.as_bytes().to_vec()))?,
        environment: List::of(environment)?,
        directory: text(hint("wdir").unwrap_or(b"."))?,
        info: host.iter().map(|host| Info::new("pmix.host", Value::of_text(host))).collect(),
        _host: host,
    })
}

pub fn start(library: &Library, spawn: &Spawn) -> Result<()> {
    let all = spawn.programs.iter().map(|program| parts(program, spawn));
    let all = all.collect::<Result<Vec<_>>>()?;
    let app = |(parts, program): (&Parts, &Program)| App {
        command: parts.words.pointers[0],
        arguments: parts.words.pointers.as_ptr(),
        environment: parts.environment.pointers.as_ptr(),
        directory: parts.directory.as_ptr(),
        ranks: program.ranks as i32,
        info: if parts.info.is_empty() { null() } else { parts.info.as_ptr() },
        info_count: parts.info.len(),
    };
    let (apps, mut job) = (all.iter().zip(&spawn.programs).map(app).collect::<Vec<_>>(), [0; 256]);
    // SAFETY: all that the list points to is in `all`, and `job` has room for a job's name.
    library
        .check(unsafe { (library.spawn)(null(), 0, apps.as_ptr(), apps.len(), job.as_mut_ptr()) })
}
