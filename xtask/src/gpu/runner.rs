//! `cargo xtask gpu`: runs the jobs on the machine's CUDA driver if it has a GPU, or else on the
//! stand-in.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::{ENDINGS, PROGRAMS, ROUTES, compile, stand_in};
use crate::dist::{self, Dist};
use crate::supervise::{Outcome, Supervised};
use crate::table;

#[derive(clap::Args)]
pub struct Options {
    /// Uses the stand-in even where there is a GPU
    #[arg(long)]
    stand_in: bool,
}

struct Runner {
    dist: Dist,
    /// `LD_LIBRARY_PATH`
    libraries: std::ffi::OsString,
}

impl Runner {
    fn run(
        &self,
        ranks: usize,
        program: &Path,
        words: &[&str],
        env: &[(&str, &str)],
    ) -> Result<Outcome> {
        let (mut command, folder) = (self.dist.mpiexec(), tempfile::tempdir()?);
        command.args(["-n", &ranks.to_string()]).arg(program).args(words).envs(env.iter().copied());
        command.env("LD_LIBRARY_PATH", &self.libraries).stdin(Stdio::null());
        command.current_dir(&folder).env("PWD", folder.path());
        Supervised::spawn(command, Duration::from_secs(900))?.finish()
    }

    /// Says whether it did, and shows why not.
    fn passes(&self, ranks: usize, name: &str, words: &[&str], route: usize) -> Result<bool> {
        let (program, (route, env)) = (compile(&self.dist, name)?, ROUTES[route]);
        let complaint = match self.run(ranks, &program, words, env) {
            Ok(outcome) if outcome.code == 0 && outcome.stdout == "passed\n" => None,
            Ok(outcome) => Some(outcome.to_string()),
            Err(error) => Some(format!("{error:#}")),
        };
        let verdict = complaint.as_ref().map_or("passed".into(), |why| format!("FAILED: {why}"));
        println!("{}, {route}: {verdict}", [&[name], words].concat().join(" "));
        Ok(complaint.is_none())
    }

    /// The jobs would pass even if every message were staged.
    fn uses_ipc(&self) -> Result<bool> {
        let env = [ROUTES[0].1, &[("CASE", "repetition"), ("KEEL_VERBOSE", "1")]].concat();
        let outcome = self.run(2, &compile(&self.dist, "messages")?, &[], &env)?;
        let is_used = outcome.code == 0 && outcome.stderr.matches(" staged_bytes=0 ").count() == 2;
        println!(
            "nothing is staged with IPC: {}",
            if is_used { "passed".into() } else { format!("FAILED: {outcome}") }
        );
        Ok(is_used)
    }

    fn measure(&self) -> Result<()> {
        let program = compile(&self.dist, "speed")?;
        let heading = [
            "Route",
            "Bytes",
            "Latency (µs)",
            "Copy (µs)",
            "Bandwidth (GB/s)",
            "Copy (GB/s)",
            "Share",
        ];
        let (mut rows, mut device) = (vec![Vec::from(heading.map(String::from))], String::new());
        for (route, env) in ROUTES {
            let outcome = self.run(2, &program, &[], env)?;
            ensure!(outcome.code == 0, "{outcome}");
            let mut lines = outcome.stdout.lines();
            device = lines.next().unwrap_or_default().to_owned();
            for line in lines {
                let numbers =
                    Vec::from_iter(line.split(' ').filter_map(|it| it.parse::<f64>().ok()));
                let [bytes, latency, streamed, copied, copied_in_stream] = numbers[..] else {
                    bail!("cannot read {line:?} from {outcome}");
                };
                let [rate, copy_rate] = [streamed, copied_in_stream].map(|time| bytes / time / 1e3);
                let figures = [latency, copied, rate, copy_rate].map(|it| format!("{it:.2}"));
                let share = format!("{:.0}%", 100.0 * rate / copy_rate);
                rows.push(
                    [&[route.to_owned(), bytes.to_string()], &figures[..], &[share]].concat(),
                );
            }
        }
        print!("\nTwo ranks on {device}, beside a copy within it.\n\n{}", table::render(&rows));
        Ok(())
    }
}

pub fn run(options: &Options) -> Result<()> {
    let dist = dist::build_or_find()?;
    let probe = compile(&dist, "probe")?;
    let mut runner =
        Runner { dist, libraries: std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default() };
    let is_real = !options.stand_in && runner.run(1, &probe, &[], &[])?.code == 0;
    let has_gpu = Path::new("/dev/nvidiactl").exists();
    ensure!(
        is_real || options.stand_in || !has_gpu,
        "this machine has a GPU, but its driver does not start"
    );
    if !is_real {
        runner.libraries = stand_in()?.into();
    }
    let driver = if is_real { "this machine's CUDA driver" } else { "the stand-in, and no GPU" };
    println!("The jobs run on {driver}.\n");

    let mut verdicts = Vec::new();
    for route in 0..ROUTES.len() {
        for (name, ranks) in PROGRAMS {
            verdicts.push(runner.passes(ranks, name, &[], route)?);
        }
    }
    for ending in ENDINGS {
        verdicts.push(runner.passes(2, "endings", &[ending], 0)?);
    }
    verdicts.push(runner.uses_ipc()?);
    runner.measure()?;
    if !is_real {
        println!(
            "\nThe stand-in copies with the processor, so these figures say nothing of a GPU."
        );
    }
    let failures = verdicts.iter().filter(|&&passed| !passed).count();
    ensure!(failures == 0, "{failures} of {} jobs failed on {driver}", verdicts.len());
    Ok(())
}
