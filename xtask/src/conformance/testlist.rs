//! The lists that say how MPICH's tests are run.
//!
//! A line names a folder to descend into, or a program, its rank count and `key=value` settings.

use std::path::Path;

use anyhow::{Context, Result};

/// The tests of ULFM. They go beyond the standard, and MPICH itself passes few of them.
pub const FAULT_TOLERANCE: &str = "ft";

/// Fortran and fault tolerance, which are read apart, C++, and what tests MPICH's own extensions
/// or only measures.
const LEFT_OUT: [&str; 8] = ["f77", "f90", "f08", "cxx", "impls", "ckpoint", "ft", "perf"];

/// How a job must end, by the line's `resultTest`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Expected {
    /// With status zero, having said "No Errors" once and nothing else.
    #[default]
    Success,
    /// With another status, whatever it said.
    Failure,
    /// With another status, having said "No Errors" and nothing else.
    CleanFailure,
    /// Under `--keep-going`, having said "No Errors" once beside Keel's word of each death. Some
    /// survivors exit with the error that they expected, so the status says nothing.
    Survival,
}

impl Expected {
    /// The verdict of the suite's own driver, `runtests`, on a job's status and all of its output.
    pub fn is_met(self, code: i32, output: &str) -> bool {
        let said = output.lines().map(str::trim).filter(|line| *line != "Test Passed");
        let (good, bad): (Vec<_>, _) =
            said.partition(|line| matches!(*line, "No Errors" | "No errors"));
        match self {
            Self::Success => code == 0 && good.len() == 1 && bad.is_empty(),
            Self::Failure => code != 0,
            Self::CleanFailure => code != 0 && !good.is_empty() && bad.is_empty(),
            Self::Survival => good.len() == 1 && bad.iter().all(|line| line.starts_with("keel: ")),
        }
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Line {
    pub folder: String,
    pub program: String,
    pub ranks: u32,
    pub arguments: Vec<String>,
    pub variables: Vec<(String, String)>,
    pub seconds: Option<u64>,
    pub expected: Expected,
    /// MPICH itself does not pass it.
    pub xfail: bool,
}

impl Line {
    pub fn name(&self) -> String {
        let arguments: String =
            self.arguments.iter().map(|argument| format!(" {argument}")).collect();
        format!("{}/{} {}{arguments}", self.folder, self.program, self.ranks)
    }

    /// `None` for a test that goes beyond the standard.
    fn parse(folder: &str, text: &str) -> Option<Self> {
        let mut words = text.split_whitespace().peekable();
        let program = words.next()?.to_owned();
        let ranks = words.next_if(|word| !word.contains('=')).and_then(|word| word.parse().ok());
        let mut line = Self {
            folder: folder.to_owned(),
            program,
            ranks: ranks.unwrap_or(2),
            ..Self::default()
        };
        let is_of_ulfm = folder == FAULT_TOLERANCE;
        for (key, value) in words.filter_map(|word| word.split_once('=')) {
            match key {
                "strict" | "xfail" if is_of_ulfm => {}
                "resultTest" if is_of_ulfm && value == "TestStatusNoErrors" => {
                    line.expected = Expected::Survival;
                }
                "strict" if value.eq_ignore_ascii_case("false") => return None,
                "arg" => line.arguments.push(value.to_owned()),
                "env" => {
                    line.variables.extend(value.split_once('=').map(|(k, v)| (k.into(), v.into())))
                }
                "timeLimit" => line.seconds = value.parse().ok(),
                "resultTest" if value == "TestStatusNoErrors" => {
                    line.expected = Expected::CleanFailure;
                }
                "resultTest" => line.expected = Expected::Failure,
                "xfail" => line.xfail = true,
                _ => {}
            }
        }
        Some(line)
    }
}

/// The lines of `folder`, which is relative to `top`, and of the folders that it lists.
pub fn read(top: &Path, folder: &str) -> Result<Vec<Line>> {
    let here = top.join(folder);
    let mut text = std::fs::read_to_string(here.join("testlist"))
        .with_context(|| format!("no list in {folder}"))?;
    text += "\n";
    text += &std::fs::read_to_string(here.join("testlist.dtp")).unwrap_or_default();
    let mut lines = Vec::new();
    for entry in text
        .lines()
        .filter_map(|line| line.split('#').next())
        .map(str::trim)
        .filter(|line| !line.is_empty())
    {
        if !here.join(entry).is_dir() {
            lines.extend(Line::parse(folder, entry));
        } else if !LEFT_OUT.contains(&entry) {
            lines.extend(read(top, format!("{folder}/{entry}").trim_start_matches('/'))?);
        }
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn success_is_one_no_errors_alone_and_status_zero() {
        assert!(Expected::Success.is_met(0, " No Errors\n"));
        for (code, output) in [
            (1, " No Errors\n"),
            (0, ""),
            (0, " No Errors\n No Errors\n"),
            (0, " No Errors\nwarning\n"),
        ] {
            assert!(!Expected::Success.is_met(code, output), "{code} {output}");
        }
        assert!(Expected::Failure.is_met(1, "why") && !Expected::Failure.is_met(0, "why"));
    }

    #[test]
    fn a_line_gives_its_settings_and_one_beyond_the_standard_is_left_out() {
        let line =
            Line::parse("rma", "put 4 arg=-count=3 env=A=b timeLimit=9 xfail=ticket1").unwrap();
        assert_eq!(
            (line.name().as_str(), line.seconds, line.xfail),
            ("rma/put 4 -count=3", Some(9), true)
        );
        assert_eq!(line.variables, [("A".into(), "b".into())]);
        assert_eq!(Line::parse("rma", "put 4 strict=FALSE"), None);
    }
}
