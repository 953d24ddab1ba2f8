//! The text of PMI-1, for both ends: lines of `name=value` fields with spaces between them.
//!
//! Servers differ in which fields they send and in what order, so fields are found by name.

/// No line of any known launcher comes near this, its newline included.
pub const LINE_MAX_BYTES: usize = 8192;

/// The field by which Keel's `mpiexec` says, in its first reply, that it is Keel's: it prints
/// abort messages, reads escaped spawn requests, and lets a process that has finalized join again.
pub const IS_KEELS: &str = "keel_messages";
/// A field of that reply, if Keel's `mpiexec` has more than one host to start jobs on.
pub const MANY_HOSTS: &str = "keel_many_hosts";
/// The request that a socket comes with, by which Keel's `mpiexec` can reach the rank at any time.
pub const LINE_REQUEST: &str = "cmd=keel_line";
/// The field of an `abort` request or of a refusal that holds the message, in hexadecimal.
const MESSAGE: &str = "keel_message";

/// A request or a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a>(&'a str);

impl<'a> Line<'a> {
    /// `bytes` is one line without its newline. It must be text that opens with a command.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        text.starts_with("cmd=").then_some(Self(text))
    }

    pub fn command(self) -> &'a str {
        self.field("cmd").unwrap_or_default()
    }

    pub fn field(self, name: &str) -> Option<&'a str> {
        self.0.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn number<T: std::str::FromStr>(self, name: &str) -> Option<T> {
        self.field(name)?.parse().ok()
    }

    /// The text in [`MESSAGE`].
    pub fn message(self) -> Option<String> {
        Some(String::from_utf8_lossy(&hex::decode(self.field(MESSAGE)?).ok()?).into_owned())
    }

    /// Several servers leave `rc` out of replies that cannot fail.
    pub fn succeeded(self) -> bool {
        self.field("rc").is_none_or(|rc| rc == "0")
    }
}

/// The field that [`Line::message`] reads, cut to fit a line.
pub fn message_field(message: &str) -> String {
    let shown = &message[..message.floor_char_boundary(LINE_MAX_BYTES / 2 - 64)];
    format!("{MESSAGE}={}", hex::encode(shown))
}

/// Any bytes as a value that every server takes, with `%XX` for those that some would not.
pub(crate) fn escape(bytes: &[u8]) -> String {
    let one = |&byte: &u8| match byte.is_ascii_graphic() && !b"%=;".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02x}"),
    };
    bytes.iter().map(one).collect()
}

pub(crate) fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    let mut parts = text.split(|&byte| byte == b'%');
    let mut bytes = parts.next()?.to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?.iter().chain(rest));
    }
    Some(bytes)
}

/// The start of what the other end sent, safe to show on a terminal.
pub fn excerpt(bytes: &[u8]) -> String {
    let shown = &bytes[..bytes.len().min(80)];
    format!("\"{}\"{}", shown.escape_ascii(), if shown.len() < bytes.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_matches_whole_and_a_value_may_hold_an_equals_sign() {
        let line = Line::parse(b"cmd=get_result  rcx=1 value=a=b;c d").unwrap();
        assert_eq!((line.command(), line.field("value")), ("get_result", Some("a=b;c")));
        assert!(line.succeeded());
        assert!(!Line::parse(b"cmd=get_result rc=-1 value=unknown").unwrap().succeeded());
    }

    proptest! {
        #[test]
        fn every_field_is_found_in_any_order(
            command in "[a-z_]{1,16}",
            fields in prop::collection::hash_map("[d-z_]{1,4}", "[!-~]{0,20}", 0..8),
        ) {
            let text: String = fields.iter().map(|(k, v)| format!(" {k}={v}")).collect();
            let text = format!("cmd={command}{text}");
            let line = Line::parse(text.as_bytes()).unwrap();
            prop_assert_eq!(line.command(), command);
            prop_assert_eq!(line.field("absent"), None);
            for (name, value) in &fields {
                prop_assert_eq!(line.field(name), Some(value.as_str()));
            }
        }

        #[test]
        fn any_bytes_are_refused_or_read_and_always_shown_harmlessly(
            start in "(cmd=)?",
            rest in prop::collection::vec(any::<u8>(), 0..200),
        ) {
            let bytes = [start.as_bytes(), &rest].concat();
            if let Some(line) = Line::parse(&bytes) {
                prop_assert!(bytes[4..].starts_with(line.command().as_bytes()));
            }
            prop_assert!(excerpt(&bytes).bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        }
    }
}
