//! The command line. MPI's long flags have one dash and end at the program's name, which the
//! usual parsers cannot express.

mod flags;

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use base::settings::{DECLARATIONS, Value};
use base::{Result, error, fail};
use flags::Flag;
pub use flags::description;
pub use pmi::RANKS_MAX;
use serde::{Deserialize, Serialize};

use super::binding::Policy;
use super::hosts::{self, Entry};
use super::output::Label;

/// Makes `mpiexec` the helper of another, on the host that the next word names.
pub const SERVE_FLAG: &str = "--serve-host";

pub type Variables = Vec<(OsString, OsString)>;

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    Help,
    Version,
    Run(Box<Options>),
    /// From the library, in a process that has no launcher.
    Adopt,
    /// The host's name, and the file with the ticket if that is not on standard input.
    Serve(String, Option<PathBuf>),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub apps: Vec<App>,
    pub hosts: Vec<Entry>,
    pub per_host: Option<u32>,
    pub style: Style,
    pub time_limit: Option<Duration>,
    pub keeps_going: bool,
    /// Keys of `-mca` that mean nothing here.
    pub unknown_keys: Vec<String>,
}

/// What holds for every rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Style {
    pub policy: Policy,
    pub reports_bindings: bool,
    pub label: Label,
    /// Added to `mpiexec`'s own.
    pub environment: Variables,
}

/// One of the parts between colons, or of a spawn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct App {
    /// `None` is one for each slot.
    pub ranks: Option<u32>,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: Option<PathBuf>,
    /// Added to everyone's.
    pub environment: Variables,
    /// If there are none, the job's.
    #[serde(skip)]
    pub hosts: Vec<Entry>,
}

pub fn parse(words: impl Iterator<Item = OsString>) -> Result<Request> {
    let words: Vec<_> = words.collect();
    match &words[..] {
        [flag] if flag == pmi::ADOPT_FLAG => return Ok(Request::Adopt),
        [flag, name, file @ ..] if flag == SERVE_FLAG => {
            return Ok(Request::Serve(name.display().to_string(), file.first().map(PathBuf::from)));
        }
        _ => {}
    }
    let mut options = Options::default();
    for part in words.split(|word| word == ":") {
        let mut reader = Reader { words: part.iter().cloned().collect(), flag: String::new() };
        let mut app = App::default();
        while let Some(flag) = reader.next_flag()? {
            match flag {
                Flag::Help => return Ok(Request::Help),
                Flag::Version => return Ok(Request::Version),
                _ => reader.apply(flag, &mut app, &mut options)?,
            }
        }
        let Some(program) = reader.words.pop_front() else {
            fail!(Arg, "no program to run; see mpiexec --help");
        };
        options.apps.push(App { program, arguments: reader.words.into(), ..app });
    }
    if options.hosts.is_empty() && options.apps[1..].iter().all(|app| app.hosts.is_empty()) {
        options.hosts = std::mem::take(&mut options.apps[0].hosts);
    }
    Ok(Request::Run(Box::new(options)))
}

/// What is left of one part.
struct Reader {
    words: VecDeque<OsString>,
    /// The latest, as it was spelled.
    flag: String,
}

/// At the first `=`.
fn split(word: &OsStr) -> Option<(OsString, OsString)> {
    let (name, rest) = word.as_bytes().split_at(word.as_bytes().iter().position(|&b| b == b'=')?);
    Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&rest[1..]).into()))
}

impl Reader {
    /// `None` at the program.
    fn next_flag(&mut self) -> Result<Option<Flag>> {
        let flag = self.words.pop_front_if(|word| word.as_bytes().starts_with(b"-"));
        let Some(mut flag) = flag.filter(|word| word != "--") else { return Ok(None) };
        if let Some((name, value)) = split(&flag) {
            self.words.push_front(value);
            flag = name;
        }
        self.flag = flag.display().to_string();
        flags::find(&self.flag).map(Some)
    }

    fn word(&mut self, what: &str) -> Result<OsString> {
        self.words.pop_front().ok_or_else(|| error!(Arg, "{} needs {what}", self.flag))
    }

    /// An error quotes the flag and the word.
    fn read<T>(&mut self, what: &str, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let word = self.word(what)?.display().to_string();
        read(&word).map_err(|why| error!(Arg, "{} {word} is not allowed; {why}", self.flag))
    }

    fn count(&mut self) -> Result<u32> {
        self.read("a number of ranks", hosts::count)
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<(OsString, OsString)> {
        let name = self.word("a name and a value")?;
        split(&name).map_or_else(|| Ok((name, self.word("a value after the name")?)), Ok)
    }

    fn apply(&mut self, flag: Flag, app: &mut App, options: &mut Options) -> Result<()> {
        let Options { style, apps, .. } = options;
        match flag {
            Flag::Ranks => app.ranks = Some(self.count()?),
            Flag::OwnHosts => app.hosts.extend(self.read("hosts", hosts::parse_list)?),
            Flag::Directory => app.directory = Some(self.word("a folder")?.into()),
            Flag::OwnVariable => app.environment.push(self.variable()?),
            Flag::Hosts => options.hosts.extend(self.read("hosts", hosts::parse_list)?),
            Flag::HostFile => options.hosts.extend(hosts::read(self.word("a file")?.as_ref())?),
            Flag::PerHost => options.per_host = Some(self.count()?),
            Flag::PerSocket => style.policy.map_by(&format!("ppr:{}:socket", self.count()?))?,
            Flag::MapBy => self.read("a policy", |text| style.policy.map_by(text))?,
            Flag::BindTo => self.read("a policy", |text| style.policy.bind_to(text))?,
            Flag::ReportBindings => style.reports_bindings = true,
            Flag::Export => {
                let list =
                    if apps.is_empty() { &mut style.environment } else { &mut app.environment };
                list.extend(split(&self.word("a variable")?));
            }
            Flag::Variable => style.environment.push(self.variable()?),
            Flag::Mca => {
                let (key, value) = (self.word("a key and a value")?, self.word("a value")?);
                let name = format!("OMPI_MCA_{}", key.display());
                match DECLARATIONS.iter().find(|each| each.variables().any(|it| it == name)) {
                    // The variables that would be read first are blanked, which unsets them.
                    Some(setting) => {
                        let blanks = setting.variables().map(|each| (each.into(), OsString::new()));
                        style.environment.extend(blanks.chain([(name.into(), value)]));
                    }
                    None => options.unknown_keys.push(key.display().to_string()),
                }
            }
            Flag::Setting(name) => style.environment.push((name.into(), self.word("a value")?)),
            Flag::Label => style.label = Label::Rank,
            Flag::Tag => style.label = Label::Tag,
            Flag::KeepGoing => options.keeps_going = true,
            Flag::WithFaultTolerance => options.keeps_going = self.word("ulfm, mpi or no")? != "no",
            Flag::Timeout => options.time_limit = self.read("seconds", time_limit)?,
            Flag::Short(flag, value) => {
                [value, flag].into_iter().for_each(|word| self.words.push_front(word.into()));
            }
            Flag::Needless(words) => (0..words).try_for_each(|_| self.word("a value").map(drop))?,
            Flag::Help | Flag::Version => {}
        }
        Ok(())
    }
}

/// As on the other launchers, zero or less is no limit.
pub fn time_limit(text: &str) -> Result<Option<Duration>> {
    if text.is_empty() || text.parse::<i64>().is_ok_and(|seconds| seconds <= 0) {
        return Ok(None);
    }
    Duration::parse(text).map(Some).ok_or_else(|| error!(Arg, "give {}", Duration::ALLOWED))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Options> {
        match parse(line.split_whitespace().map(OsString::from))? {
            Request::Run(options) => Ok(*options),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn flags_end_at_the_program_and_start_again_after_a_colon() {
        let app = |ranks, program: &str, arguments: &[&str]| App {
            ranks,
            program: program.into(),
            arguments: arguments.iter().map(OsString::from).collect(),
            ..App::default()
        };
        assert_eq!(
            parsed("-n 2 a -n --help : b : --np=3 -- -c").unwrap().apps,
            [app(Some(2), "a", &["-n", "--help"]), app(None, "b", &[]), app(Some(3), "-c", &[])]
        );
    }

    #[test]
    fn both_dialects_say_the_same() {
        for (hydra, open_mpi) in [
            ("-npersocket 2 --display-map p", "--map-by ppr:2:socket:HWTCPUS --report-bindings p"),
            ("-hosts a:2,b -ppn 3 p", "--oversubscribe -H a:2,b --npernode 3 p"),
            ("-genv A b=c -wdir d p", "--allow-run-as-root -x A=b=c -x HOME --wd d p"),
            ("p : -env A 1 q", "p : -x A=1 q"),
            ("-rr -bind-to core:2 p", "--map-by node:PE=2 --bind-to core p"),
        ] {
            assert_eq!(parsed(hydra), parsed(open_mpi), "{hydra}");
        }
    }

    #[test]
    fn hosts_are_one_programs_own_if_a_later_one_has_some() {
        let counts = |line| {
            let options = parsed(line).unwrap();
            [&options.hosts, &options.apps[0].hosts, &options.apps[1].hosts].map(Vec::len)
        };
        assert_eq!(counts("-host a,b p : q"), [2, 0, 0]);
        assert_eq!(counts("-host a,b p : -host c q"), [0, 2, 1]);
    }

    #[test]
    fn an_mca_key_outranks_the_environment_or_is_noted() {
        let options = parsed("--mca btl self,tcp --mca pml ob1 p").unwrap();
        let last = |name| options.style.environment.iter().rfind(|each| each.0 == name).unwrap();
        assert!(last("KEEL_BTL").1.is_empty() && last("OMPI_MCA_btl").1 == "self,tcp");
        assert_eq!(options.unknown_keys, ["pml"]);
    }

    #[test]
    fn a_mistake_is_quoted() {
        for (line, expected) in [
            ("", "no program"),
            ("a :", "no program"),
            ("-n", "-n needs a number"),
            ("-np 0 a", "-np 0 is not allowed"),
            ("-n a", "-n a is not allowed"),
            ("-genv A", "-genv needs a value"),
            ("-H a:x p", "-H a:x is not allowed"),
            ("--map-by rack p", "--map-by rack is not allowed; choose from"),
            ("--timeout soon p", "--timeout soon is not allowed"),
            ("-f /no/such p", "/no/such"),
            ("--verison", "no flag --verison; the nearest is -version"),
            ("--frobnicate a", "no flag --frobnicate; see"),
        ] {
            let error = parsed(line).unwrap_err();
            assert!(error.message().contains(expected), "{line}: {error}");
        }
    }
}
