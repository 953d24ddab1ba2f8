//! What a job costs as it grows: `bench/scale.c` on hosts of 16 ranks each, started over `ssh`.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::supervise::Supervised;
use crate::{cluster, dist, root, table, target};

const ROUNDS: usize = 5;
const RANKS_A_HOST: usize = 16;

pub fn run() -> Result<()> {
    let (dist, program) = (dist::build_or_find()?, target().join("bench/scale"));
    dist.compile(&root().join("bench/scale.c"), &program)?;
    let heading = [
        "Ranks",
        "Hosts",
        "Start-up (ms)",
        "Of which MPI_Init",
        "Private memory (KiB)",
        "After an all-to-all",
        "Descriptors",
        "After an all-to-all",
    ];
    let mut rows = vec![Vec::from(heading.map(String::from))];
    for hosts in [1, 4, 16] {
        let script = format!(
            r#"start_sshd
            for _ in $(seq {ROUNDS}); do
                on a sh -c 'mpiexec -f /dev/stdin -ppn {RANKS_A_HOST} "$PROGRAM" "$(date +%s.%N)"' \
                    < <(printf '%s\n' "${{hosts[@]}}")
            done"#
        );
        let folder = tempfile::tempdir()?;
        let mut command = cluster::command(&dist, hosts, folder.path(), &script)?;
        command.env("PROGRAM", &program).stdin(Stdio::null());
        let outcome = Supervised::spawn(command, Duration::from_secs(600))?.finish()?;
        let numbers =
            |line: &str| Vec::from_iter(line.split(' ').filter_map(|it| it.parse::<u64>().ok()));
        let rounds = Vec::from_iter(outcome.stdout.lines().map(numbers));
        ensure!(outcome.code == 0 && rounds.len() == ROUNDS, "{outcome}");
        let median = |column: usize| {
            let mut values = Vec::from_iter(rounds.iter().map(|round| round[column]));
            values.sort_unstable();
            values[ROUNDS / 2].to_string()
        };
        let size = [hosts * RANKS_A_HOST, hosts].map(|count| count.to_string());
        rows.push(size.into_iter().chain((0..rounds[0].len()).map(median)).collect());
    }
    print!("Medians of {ROUNDS} rounds.\n\n{}", table::render(&rows));
    Ok(())
}
