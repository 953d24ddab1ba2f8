//! `keel status`: who waits for whom in a running job.

use base::{Result, fail};

use crate::office::{self, Status};

pub fn show(pid: Option<u32>, json: bool) -> Result<u8> {
    let (mut jobs, mut exit_status) = (Vec::new(), 0);
    let answers = office::visit(pid)?;
    if let Some(pid) = pid.filter(|_| answers.is_empty()) {
        fail!(Arg, "process {pid} is no mpiexec of Keel's that you run on this host");
    }
    for answer in answers {
        exit_status |= u8::from(answer.is_err());
        jobs.extend(answer.inspect_err(|error| base::say(error)));
    }
    let describe = |Status { pid, command, view }: &Status| format!("job {pid}: {command}{view}\n");
    crate::print(&match &jobs[..] {
        _ if json => format!("{:#}\n", serde_json::json!({ "jobs": jobs })),
        [] if exit_status == 0 => "You run no mpiexec of Keel's on this host.\n".to_owned(),
        jobs => jobs.iter().map(describe).collect(),
    })?;
    Ok(exit_status)
}
