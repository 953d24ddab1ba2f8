//! How much processor this process may use.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

/// The numbers of the logical CPUs in this thread's affinity mask, ascending.
pub fn allowed() -> Vec<usize> {
    let Ok(mask) = sched_getaffinity(Pid::from_raw(0)) else {
        // More CPUs than a `CpuSet` holds.
        return (0..std::thread::available_parallelism().map_or(1, usize::from)).collect();
    };
    (0..CpuSet::count()).filter(|&cpu| mask.is_set(cpu) == Ok(true)).collect()
}

/// The CPU that this thread runs on, as a hint. It takes no system call.
#[inline]
pub fn current() -> usize {
    sched_getcpu().unwrap_or(0)
}

/// Whether a [`spin_loop`](std::hint::spin_loop) takes less time than a rank needs to answer a short
/// message. Processors differ tenfold in that.
pub fn has_short_pauses() -> bool {
    const PAUSES: u32 = 64;
    const ANSWER: Duration = Duration::from_nanos(30);
    static ARE_SHORT: LazyLock<bool> = LazyLock::new(|| {
        (0..3).any(|_| {
            let began = Instant::now();
            (0..PAUSES).for_each(|_| std::hint::spin_loop());
            began.elapsed() < PAUSES * ANSWER
        })
    });
    *ARE_SHORT
}

/// Moves this thread to a CPU, and leaves the kernel as free to move it again as it was.
pub fn move_to(cpu: usize) -> nix::Result<()> {
    let (me, mut only) = (Pid::from_raw(0), CpuSet::new());
    if sched_getcpu()? != cpu {
        let mask = sched_getaffinity(me)?;
        only.set(cpu)?;
        sched_setaffinity(me, &only)?;
        sched_setaffinity(me, &mask)?;
    }
    Ok(())
}

/// The tightest CPU quota of this process's control groups, in whole cores and at least one.
pub fn quota() -> Option<usize> {
    quota_under(Path::new("/sys/fs/cgroup"), &std::fs::read_to_string("/proc/self/cgroup").ok()?)
}

fn quota_under(root: &Path, memberships: &str) -> Option<usize> {
    let read = |path: &Path, file: &str| std::fs::read_to_string(path.join(file)).ok();
    // "max" and "-1", which mean no quota, fail to parse.
    let cores = |quota: &str, period: &str| {
        quota.trim().parse::<usize>().ok()?.checked_div(period.trim().parse().ok()?)
    };
    let limit = |controllers: &str, group: &Path| {
        if controllers.is_empty() {
            let both = read(&root.join(group), "cpu.max")?;
            both.split_once(' ').and_then(|(quota, period)| cores(quota, period))
        } else {
            let folder = root.join("cpu").join(group);
            cores(&read(&folder, "cpu.cfs_quota_us")?, &read(&folder, "cpu.cfs_period_us")?)
        }
    };
    memberships
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"))
        .filter(|(controllers, _)| controllers.split(',').any(|name| matches!(name, "" | "cpu")))
        .flat_map(|(controllers, group)| {
            Path::new(group).ancestors().filter_map(move |group| limit(controllers, group))
        })
        .min()
        .map(|cores| cores.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quota_with(files: &[(&str, &str)], memberships: &str) -> Option<usize> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        quota_under(root.path(), memberships)
    }

    #[test]
    fn a_move_leaves_the_mask_as_it_was() {
        let before = allowed();
        before.iter().for_each(|&cpu| move_to(cpu).unwrap());
        assert_eq!(allowed(), before);
    }

    #[test]
    fn a_parent_group_limits_its_children() {
        let files = [("job/cpu.max", "350000 100000\n"), ("job/step/cpu.max", "max 100000\n")];
        assert_eq!(quota_with(&files, "0::/job/step\n"), Some(3));
        assert_eq!(quota_with(&files, "0::/other\n"), None);
    }

    #[test]
    fn version_one_groups_are_read_too() {
        let files = [("cpu/cpu.cfs_quota_us", "50000\n"), ("cpu/cpu.cfs_period_us", "100000\n")];
        assert_eq!(quota_with(&files, "4:memory:/x\n3:cpu,cpuacct:/docker/1\n"), Some(1));
    }
}
