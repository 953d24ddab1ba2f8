//! `keel doctor`: asks the dynamic loader what it would do with a binary, with and without Keel.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use base::{OsContext, Result, fail};
use serde_json::json;

/// What the loader says of a binary.
struct Trace {
    /// Each library that is asked for, and its file if there is one.
    libraries: Vec<(String, Option<String>)>,
    undefined: BTreeSet<String>,
}

impl Trace {
    fn of(binary: &Path, ldd: &mut Command) -> Result<Self> {
        let output = ldd.arg("-r").arg(binary).env("LC_ALL", "C").output().cannot("run ldd")?;
        let text = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .concat();
        let trace = Self::parse(&text);
        if trace.libraries.is_empty() {
            fail!(
                Other,
                "{} is not a dynamically linked binary for this machine ({})",
                binary.display(),
                text.trim()
            );
        }
        Ok(trace)
    }

    fn parse(text: &str) -> Self {
        let library = |line: &str| {
            let line = line.strip_prefix('\t')?;
            if let Some(name) = line.strip_suffix(" => not found") {
                return Some((name.to_owned(), None));
            }
            let line = line.rsplit_once(" (0x")?.0;
            let (name, file) = line.split_once(" => ").unwrap_or((line, line));
            Some((name.to_owned(), Some(file.to_owned())))
        };
        let undefined = |line: &str| {
            Some(line.strip_prefix("undefined symbol: ")?.split(['\t', ',']).next()?.to_owned())
        };
        Self {
            libraries: text.lines().filter_map(library).collect(),
            undefined: text.lines().filter_map(undefined).collect(),
        }
    }

    /// The MPI libraries among them, each with the library of Keel's that stands for it.
    fn mpis(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        self.libraries.iter().filter_map(|(name, file)| {
            Some((audit::replacement(name.as_bytes())?, file.as_deref()))
        })
    }
}

fn abi_of(library: &str) -> &'static str {
    match library {
        "libmpi.so.12" => "MPICH",
        "libmpi.so.40" => "Open MPI",
        _ => "MPI-5",
    }
}

/// The status is 0 if the binary is fit to run on Keel.
pub fn examine(binary: &Path, as_json: bool) -> Result<u8> {
    let found = crate::find_file(binary).canonicalize();
    let binary = found.cannot(format_args!("find {}", binary.display()))?;
    let plain = Trace::of(&binary, &mut Command::new("ldd"))?;
    let with_keel = Trace::of(&binary, Command::new("ldd").envs(crate::drop_in::environment()?))?;

    let abis = Vec::from_iter(BTreeSet::from_iter(with_keel.mpis().map(|(ours, _)| abi_of(ours))));
    let [by_itself, under_keel] =
        [&plain, &with_keel].map(|trace| Vec::from_iter(trace.mpis().filter_map(|(_, file)| file)));
    // A Python module, for one, lacks many symbols that are none of Keel's business.
    let is_mpi = |name: &&String| name.to_lowercase().contains("mpi");
    let symbols: Vec<_> = with_keel.undefined.iter().filter(is_mpi).map(String::as_str).collect();
    let absent = with_keel.libraries.iter().filter(|(_, file)| file.is_none());
    let libraries: Vec<_> = absent.map(|(name, _)| name.as_str()).collect();
    let problem = match abis.len() {
        _ if !libraries.is_empty() => Some("it needs libraries that cannot be found"),
        0 => Some("it is linked to no MPI whose ABI Keel has, though it may open one later"),
        1 if symbols.is_empty() => None,
        1 => Some("it needs symbols that Keel lacks, and fails if it uses them"),
        _ => Some("it needs two ABIs, which cannot share a process; rebuild one of its parts"),
    };

    let text = if as_json {
        let report = json!({
            "binary": binary.to_string_lossy(),
            "abis": abis,
            "loads_by_itself": by_itself,
            "loads_under_keel": under_keel,
            "missing_libraries": libraries,
            "missing_symbols": symbols,
            "problem": problem,
        });
        format!("{report:#}\n")
    } else {
        let rows = [
            ("ABI", &abis),
            ("Loads by itself", &by_itself),
            ("Loads under Keel", &under_keel),
            ("Missing libraries", &libraries),
            ("Missing symbols", &symbols),
        ];
        let row = |(title, list): (&str, &Vec<&str>)| {
            format!(
                "{title:<18} {}\n",
                if list.is_empty() { "none".into() } else { list.join(", ") }
            )
        };
        let verdict = problem.unwrap_or("ready for Keel's mpiexec, or for `keel run`");
        format!("{}{}: {verdict}\n", rows.map(row).concat(), binary.display())
    };
    crate::print(&text)?;
    Ok(problem.is_some().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_the_loaders_lines_is_read() {
        let trace = Trace::parse(
            "\tlibmpi.so.40 => not found\n\tlibmpich.so.12 => /a b/libmpich.so.12 (0x7f00)\n\
             \t/k/libmpi_abi.so.1 (0x7f10)\n\tlibc.so.6 => /lib/libc.so.6 (0x7f20)\n\
             undefined symbol: MPIX_Odd\t(./app)\n",
        );
        let expected = [
            ("libmpi.so.40", None),
            ("libmpi.so.12", Some("/a b/libmpich.so.12")),
            ("libmpi_abi.so.1", Some("/k/libmpi_abi.so.1")),
        ];
        assert!(trace.mpis().eq(expected));
        assert_eq!(Vec::from_iter(trace.undefined), ["MPIX_Odd"]);
    }
}
