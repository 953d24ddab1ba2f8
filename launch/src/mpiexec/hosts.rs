//! Lists and files of hosts.

use std::net::Ipv6Addr;
use std::path::Path;

use base::{OsContext, Result, error, fail};

use super::args::RANKS_MAX;

/// That of a name in the DNS.
pub const NAME_MAX_BYTES: usize = 255;
/// Room for a line for each of a million slots.
const FILE_MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// In lower case, but for a user's name before an `@`.
    pub name: String,
    pub slots: Option<u32>,
}

pub fn count(text: &str) -> Result<u32> {
    let count = text.parse().ok().filter(|count| (1..=RANKS_MAX).contains(count));
    count.ok_or_else(|| error!(Arg, "give a number from 1 to {RANKS_MAX}, and not \"{text}\""))
}

/// A name goes on the command line of `ssh` and its like.
pub fn check_name(name: &str) -> Result<()> {
    if name.len() > NAME_MAX_BYTES {
        fail!(Arg, "a host's name has {} bytes, and {NAME_MAX_BYTES} is the most", name.len());
    }
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:%@".contains(c);
    if name.is_empty() || name.starts_with('-') || !name.chars().all(is_plain) {
        fail!(Arg, "{name:?} is no host name");
    }
    Ok(())
}

impl Entry {
    /// `host`, `host:4`, an IPv6 address, or one in brackets with or without its slots.
    fn parse(word: &str) -> Result<Self> {
        let (name, slots) = match word.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((address, "")) => (address, None),
            Some((address, rest)) => (address, Some(rest.strip_prefix(':').unwrap_or("?"))),
            None if word.parse::<Ipv6Addr>().is_ok() => (word, None),
            None => word.split_once(':').map_or((word, None), |(name, n)| (name, Some(n))),
        };
        check_name(name)?;
        let (user, host) = name.split_at(name.rfind('@').map_or(0, |at| at + 1));
        Ok(Self {
            name: user.to_owned() + &host.to_lowercase(),
            slots: slots.map(count).transpose()?,
        })
    }

    /// A host, and then fields of either dialect.
    fn parse_line(line: &str) -> Result<Option<Self>> {
        let line = line.split('#').next().unwrap_or_default();
        let joined = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let mut words = joined.split_whitespace();
        let Some(mut entry) = words.next().map(Self::parse).transpose()? else { return Ok(None) };
        for word in words {
            match word.to_lowercase().split_once('=') {
                Some(("slots" | "cpu" | "count", slots)) => entry.slots = Some(count(slots)?),
                Some(("max_slots" | "max-slots", slots)) => {
                    entry.slots = entry.slots.or(Some(count(slots)?))
                }
                Some(("ifhn" | "binding", _)) => {}
                _ => fail!(Arg, "{word:?} is not understood; write host, host:4 or host slots=4"),
            }
        }
        Ok(Some(entry))
    }
}

pub fn parse_list(text: &str) -> Result<Vec<Entry>> {
    text.split(',').map(|word| Entry::parse(word.trim())).collect()
}

pub fn read(file: &Path) -> Result<Vec<Entry>> {
    parse_file(&contents(file)?).map_err(|cause| cause.context(file.display()))
}

pub fn contents(file: &Path) -> Result<Vec<u8>> {
    crate::read_file(file, FILE_MAX_BYTES)
        .cannot(format_args!("read the hosts in {}", file.display()))
}

pub fn parse_file(bytes: &[u8]) -> Result<Vec<Entry>> {
    let wide = |pairs: &[u8], read: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(pairs.as_chunks().0.iter().copied().map(read)))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut entries = Vec::new();
    for (line, number) in text.split(['\n', '\r']).zip(1..) {
        entries
            .extend(Entry::parse_line(line).map_err(|why| why.context(format!("line {number}")))?);
    }
    if entries.is_empty() {
        fail!(Arg, "it names no host");
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let clean = parse_list("node1:4,node2:2,[fd00::1]:3,fd00::2").unwrap();
        let typed = "# Ours\n\n  NODE1\tslots = 4 max_slots=8\nnode2:2 # old\n[FD00::1]:3\nfd00::2";
        let wide = format!("\u{feff}{typed}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let others =
            [typed.replace('\n', "\r\n"), typed.replace('\n', "\r"), format!("\u{feff}{typed}\n")];
        for bytes in others.map(String::into_bytes).into_iter().chain([typed.into(), wide]) {
            assert_eq!(parse_file(&bytes).unwrap(), clean, "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn a_bad_line_is_named_by_its_number() {
        for line in ["b:0", "b slots=x", "b c", "-oProxyCommand", "b;reboot", "[fd00::1]4"] {
            let error = parse_file(format!("a\r\n\r\n{line}\r\n").as_bytes()).unwrap_err();
            assert!(error.message().starts_with("line 3: "), "{line}: {error}");
        }
        assert!(parse_file(b"# none\n").is_err());
    }

    #[test]
    fn a_name_or_a_file_past_the_longest_is_refused() {
        let name = "n".repeat(NAME_MAX_BYTES);
        assert!(parse_list(&name).is_ok() && parse_list(&format!("{name}n")).is_err());
        let sparse = tempfile::NamedTempFile::new().unwrap();
        sparse.as_file().set_len(FILE_MAX_BYTES + 1).unwrap();
        for file in [sparse.path(), Path::new("/dev/zero")] {
            let error = read(file).unwrap_err();
            assert!(error.message().contains("longer than 67108864 bytes"), "{error}");
        }
    }
}
