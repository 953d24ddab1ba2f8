//! Error codes: the numbers that stand for errors in C.
//!
//! A code that Keel returns is the number of its class plus a serial number, under which the
//! error's message is remembered for a while. Open MPI's ABI has no room for serial numbers, and
//! its programs compare codes with classes; there a class leads to its latest message. The
//! program's own classes and codes come after `MPI_ERR_LASTCODE`.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use base::{Class, Error, Result, error, fail};
use parking_lot::Mutex;

use crate::abi::constants::{MPI_ERR_LASTCODE, MPI_MAX_ERROR_STRING, MPI_SUCCESS, named};
use crate::abi::{Abi, Target};

const REMEMBERED: usize = 256;

const NUMBERS: [c_int; Class::ALL.len()] = {
    let (mut numbers, mut index) = ([0; _], 0);
    while index < Class::ALL.len() {
        numbers[index] = named(Class::ALL[index].name()) as c_int;
        index += 1;
    }
    numbers
};

/// Codes and their messages, the newest last.
static RECENT: Mutex<VecDeque<(c_int, String)>> = Mutex::new(VecDeque::new());
static ADDED: Mutex<Vec<Option<Added>>> = Mutex::new(Vec::new());
/// The value of the attribute `MPI_LASTUSEDCODE`, which the program reads in place.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

/// One of the program's codes. A class is its own class.
struct Added {
    class: c_int,
    text: Option<String>,
}

/// The code to return for `error`. `message` is what `MPI_Error_string` is to say of it.
pub fn code_for(error: &Error, message: String) -> c_int {
    let number = NUMBERS[error.class() as usize];
    match error.callback_code() {
        Some(code) => code,
        // Programs compare the result with this class itself.
        None if error.class() == Class::InStatus => number,
        None => {
            let mut recent = RECENT.lock();
            let last = recent.back().map_or(0, |(code, _)| code / Target::CLASS_LIMIT);
            let serials = MPI_ERR_LASTCODE / Target::CLASS_LIMIT;
            let serial = last.checked_rem(serials).map_or(0, |serial| serial + 1);
            if recent.len() == REMEMBERED {
                recent.pop_front();
            }
            let code = serial * Target::CLASS_LIMIT + number;
            recent.push_back((code, message));
            code
        }
    }
}

/// The tool interface returns bare classes, and only its own.
#[cold]
pub fn code_for_tool(error: &Error) -> c_int {
    let is_own = error.class().name().starts_with("MPI_T_");
    NUMBERS[if is_own { error.class() } else { Class::ToolInvalid } as usize]
}

fn position(code: c_int) -> Option<usize> {
    usize::try_from(i64::from(code) - i64::from(MPI_ERR_LASTCODE) - 1).ok()
}

fn with_added<R>(code: c_int, action: impl FnOnce(&mut Added) -> R) -> Result<R> {
    let result = position(code).and_then(|at| ADDED.lock().get_mut(at)?.as_mut().map(action));
    result.ok_or_else(|| error!(Arg, "{code} is not an error code that the program has added"))
}

/// The standard's classes, including those that no [`Error`] has.
fn standard_class(code: c_int) -> Result<(c_int, &'static str)> {
    let number = code % Target::CLASS_LIMIT;
    if let Some(at) = NUMBERS.iter().position(|&each| each == number) {
        return Ok((number, Class::ALL[at].meaning()));
    }
    let is_class = |name: &str| name.starts_with("MPI_ERR_") || name.starts_with("MPI_T_ERR_");
    match crate::abi::constants::ALL
        .iter()
        .find(|(name, value)| is_class(name) && *value == code.into())
    {
        Some((name, _)) => Ok((code, name)),
        None if code == MPI_SUCCESS => Ok((code, "no error")),
        None => fail!(Arg, "{code} is not an error code"),
    }
}

pub fn class_of(code: c_int) -> Result<c_int> {
    match position(code) {
        Some(_) => with_added(code, |added| added.class),
        None => Ok(standard_class(code)?.0),
    }
}

pub fn text_of(code: c_int) -> Result<String> {
    if position(code).is_some() {
        return with_added(code, |added| added.text.clone().unwrap_or_default());
    }
    let meaning = standard_class(code)?.1;
    Ok(match RECENT.lock().iter().rfind(|(each, _)| *each == code) {
        Some((_, message)) => format!("{meaning}: {message}"),
        None => meaning.to_owned(),
    })
}

/// A new code in `class`, or a new class.
pub fn add(class: Option<c_int>) -> Result<c_int> {
    if let Some(class) = class.filter(|&class| class == MPI_SUCCESS || class_of(class) != Ok(class))
    {
        fail!(Arg, "{class} is not an error class");
    }
    let mut added = ADDED.lock();
    let code = MPI_ERR_LASTCODE + 1 + added.len() as c_int;
    added.push(Some(Added { class: class.unwrap_or(code), text: None }));
    LAST_USED.store(code, Relaxed);
    Ok(code)
}

pub fn set_text(code: c_int, text: String) -> Result<()> {
    if text.len() >= MPI_MAX_ERROR_STRING as usize {
        fail!(
            Arg,
            "the string has {} bytes; MPI_MAX_ERROR_STRING is {MPI_MAX_ERROR_STRING}",
            text.len()
        );
    }
    with_added(code, |added| added.text = Some(text))
}

pub fn remove_text(code: c_int) -> Result<()> {
    with_added(code, |added| added.text.take())?
        .map(drop)
        .ok_or_else(|| error!(Arg, "error code {code} has no string"))
}

/// Its string goes first, and a class's codes before the class.
pub fn remove(code: c_int, as_class: bool) -> Result<()> {
    let (is_class, has_text) =
        with_added(code, |added| (added.class == code, added.text.is_some()))?;
    let mut added = ADDED.lock();
    if is_class != as_class {
        fail!(Arg, "{code} is {}", if is_class { "a class" } else { "not a class" });
    }
    if has_text || added.iter().flatten().filter(|each| each.class == code).count() > 1 {
        fail!(Arg, "{code} still has {}", if has_text { "a string" } else { "error codes" });
    }
    position(code).inspect(|&at| added[at] = None);
    while added.pop_if(|last| last.is_none()).is_some() {}
    LAST_USED.store(MPI_ERR_LASTCODE + added.len() as c_int, Relaxed);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_keeps_its_class_after_its_message_is_forgotten() {
        let error = error!(Tag, "unused");
        let code = code_for(&error, "tag -7".into());
        assert_eq!(text_of(code).unwrap(), "invalid tag: tag -7");
        for _ in 0..REMEMBERED {
            code_for(&error!(Rank, "unused"), String::new());
        }
        assert_eq!(
            (class_of(code), text_of(code).unwrap().as_str()),
            (Ok(crate::abi::constants::MPI_ERR_TAG), "invalid tag")
        );
        assert!(class_of(-3).is_err() && class_of(91).is_err());
    }

    #[test]
    fn a_class_is_removed_only_after_its_codes() {
        let class = add(None).unwrap();
        let code = add(Some(class)).unwrap();
        assert_eq!(class_of(code), Ok(class));
        assert!(add(Some(code)).is_err() && remove(class, true).is_err());
        assert_eq!((remove(code, false), remove(class, true)), (Ok(()), Ok(())));
        assert!(class_of(class).is_err());
    }
}
