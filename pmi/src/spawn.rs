//! PMI-1's request to start another job, for both ends.
//!
//! Each program is a block of `name=value` lines from `mcmd=spawn` to `endcmd`, and one reply
//! follows the last. So a value must fit a line and hold no newline. Between Keel's ends a block
//! says [`ESCAPED`]: values are then escaped, and a name that is repeated adds to its value.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use base::{Result, fail};

use crate::wire::{LINE_MAX_BYTES, escape, unescape};

/// Where a spawned job finds the port at which its parents wait.
pub const PARENT_PORT: &str = "PARENT_ROOT_PORT_NAME";
/// The info key for the working directory of the parent that asks.
pub const PARENT_DIRECTORY: &str = "keel_directory";

const BEGIN: &str = "mcmd=spawn";
const END: &str = "endcmd";
const ESCAPED: &str = "keel_escaped";
/// Escaped, it fits a line.
const PIECE_BYTES: usize = LINE_MAX_BYTES / 4;
/// A whole request. Linux starts no program whose arguments and variables pass 6 MiB.
const REQUEST_MAX_BYTES: usize = 32 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub ranks: u32,
    pub command: OsString,
    pub arguments: Vec<OsString>,
    pub info: Vec<(String, OsString)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spawn {
    pub programs: Vec<Program>,
    /// What the new job's store starts with.
    pub store: Vec<(String, OsString)>,
}

impl Program {
    pub fn hint(&self, key: &str) -> Option<&OsStr> {
        self.info.iter().find(|pair| pair.0 == key).map(|pair| &*pair.1)
    }
}

impl Spawn {
    /// A block for each program, without its last newline.
    pub(crate) fn encode(&self, escaped: bool) -> Result<Vec<String>> {
        let block = |(at, program)| {
            let mut text = format!("{BEGIN}\n");
            for (name, value) in self.fields(at, program, escaped) {
                if escaped {
                    let pieces = value
                        .as_bytes()
                        .chunks(PIECE_BYTES)
                        .chain(value.is_empty().then_some(&[][..]));
                    text.extend(pieces.map(|piece| format!("{name}={}\n", escape(piece))));
                } else if let Some(value) = value.to_str().filter(|value| !value.contains('\n')) {
                    text += &format!("{name}={value}\n");
                } else {
                    fail!(Spawn, "only Keel's mpiexec can pass on {value:?}");
                }
            }
            Ok(text + END)
        };
        let blocks = self.programs.iter().enumerate().map(block).collect::<Result<Vec<_>>>()?;
        let len: usize = blocks.iter().map(|block| block.len() + 1).sum();
        if len > REQUEST_MAX_BYTES {
            fail!(Spawn, "the request has {len} bytes, and {REQUEST_MAX_BYTES} is the most");
        }
        Ok(blocks)
    }

    fn fields(&self, at: usize, program: &Program, escaped: bool) -> Vec<(String, OsString)> {
        let number = |name: &str, number: usize| (name.to_owned(), number.to_string().into());
        let mut fields = vec![
            number("nprocs", program.ranks as usize),
            ("execname".to_owned(), program.command.clone()),
            number("totspawns", self.programs.len()),
            number("spawnssofar", at + 1),
        ];
        fields.extend((1..).map(|n| format!("arg{n}")).zip(program.arguments.iter().cloned()));
        fields.push(number("argcnt", program.arguments.len()));
        for (list, pairs) in [("preput", &self.store), ("info", &program.info)] {
            fields.push(number(&format!("{list}_num"), pairs.len()));
            for (n, (key, value)) in pairs.iter().enumerate() {
                fields.push((format!("{list}_key_{n}"), key.into()));
                fields.push((format!("{list}_val_{n}"), value.clone()));
            }
        }
        fields.extend(escaped.then(|| number(ESCAPED, 1)));
        fields
    }
}

/// A request that is arriving, line by line.
#[derive(Debug, Default)]
pub struct Reader {
    spawn: Spawn,
    block: Option<Block>,
    read_bytes: usize,
}

#[derive(Debug, Default)]
struct Block(HashMap<String, Vec<u8>>);

impl Reader {
    /// Whether `line` is one for [`read`](Self::read).
    pub fn wants(&self, line: &[u8]) -> bool {
        self.block.is_some() || line == BEGIN.as_bytes()
    }

    /// Gives the request with its last line. `None` if it is malformed or too long.
    pub fn read(&mut self, line: &[u8]) -> Option<Option<Spawn>> {
        self.read_bytes += line.len() + 1;
        (self.read_bytes <= REQUEST_MAX_BYTES).then_some(())?;
        match &mut self.block {
            None => self.block = Some(Block::default()),
            Some(block) if line != END.as_bytes() => {
                let (name, value) = line.split_at(line.iter().position(|&byte| byte == b'=')?);
                block
                    .0
                    .entry(str::from_utf8(name).ok()?.to_owned())
                    .or_default()
                    .extend(&value[1..]);
            }
            Some(_) => {
                let block = self.block.take()?;
                self.spawn.programs.push(block.program()?);
                self.spawn.store = block.pairs("preput")?;
                if self.spawn.programs.len() >= block.number("totspawns")? as usize {
                    return Some(Some(std::mem::take(self).spawn));
                }
            }
        }
        Some(None)
    }
}

impl Block {
    fn value(&self, name: &str) -> Option<OsString> {
        let value = self.0.get(name)?;
        let value = if self.0.contains_key(ESCAPED) { unescape(value)? } else { value.clone() };
        Some(OsString::from_vec(value))
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.value(name)?.to_str()?.parse().ok()
    }

    fn pairs(&self, list: &str) -> Option<Vec<(String, OsString)>> {
        let pair = |n| {
            let key = self.value(&format!("{list}_key_{n}"))?.into_string().ok()?;
            Some((key, self.value(&format!("{list}_val_{n}"))?))
        };
        (0..self.number(&format!("{list}_num"))?).map(pair).collect()
    }

    fn program(&self) -> Option<Program> {
        let arguments = (1..=self.number("argcnt")?).map(|n| self.value(&format!("arg{n}")));
        Some(Program {
            ranks: self.number("nprocs")?,
            command: self.value("execname")?,
            arguments: arguments.collect::<Option<_>>()?,
            info: self.pairs("info")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spawn(arguments: Vec<OsString>) -> Spawn {
        let info = vec![("wdir".into(), "/a b".into())];
        let first = Program { ranks: 2, command: "x=%41".into(), arguments, info };
        let second = Program { ranks: 1, command: "y".into(), ..Program::default() };
        Spawn { programs: vec![first, second], store: vec![(PARENT_PORT.into(), "p".into())] }
    }

    fn read_back(spawn: &Spawn, escaped: bool) -> Option<Spawn> {
        let (text, mut reader) = (spawn.encode(escaped).unwrap().join("\n"), Reader::default());
        let read = |line: &str| {
            assert!(line.len() < LINE_MAX_BYTES && reader.wants(line.as_bytes()));
            reader.read(line.as_bytes()).unwrap()
        };
        text.split('\n').find_map(read)
    }

    #[test]
    fn the_plain_form_carries_all_but_newlines() {
        let plain = spawn(vec!["a b".into(), "".into()]);
        assert_eq!(read_back(&plain, false), Some(plain));
        assert!(spawn(vec!["a\nb".into()]).encode(false).is_err());
    }

    #[test]
    fn a_block_that_lacks_an_argument_is_refused() {
        let (text, mut reader) = (spawn(vec!["a".into()]).encode(true).unwrap(), Reader::default());
        let mut lines = text[0].split('\n').filter(|line| !line.starts_with("arg1="));
        assert_eq!(lines.find(|line| reader.read(line.as_bytes()).is_none()), Some(END));
    }

    #[test]
    fn neither_end_takes_a_request_past_the_longest() {
        let long = spawn(vec!["a".repeat(REQUEST_MAX_BYTES).into()]);
        assert!(long.encode(false).unwrap_err().message().ends_with("33554432 is the most"));
        let (mut reader, line) = (Reader::default(), format!("arg1={}", "a".repeat(4090)));
        reader.read(BEGIN.as_bytes());
        let refused = (0..10_000).position(|_| reader.read(line.as_bytes()).is_none());
        assert_eq!(refused, Some(REQUEST_MAX_BYTES / 4096 - 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(32))]

        #[test]
        fn any_arguments_arrive_unchanged(
            arguments in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..9000), 0..4),
        ) {
            let spawn = spawn(arguments.into_iter().map(OsString::from_vec).collect());
            prop_assert_eq!(read_back(&spawn, true), Some(spawn));
        }
    }
}
