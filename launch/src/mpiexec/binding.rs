//! Which processors each rank of a host may use.

use std::collections::BTreeMap;

/// The logical CPUs of each of `ranks` ranks, or `None` if they are better left unbound.
pub fn plan(ranks: usize) -> Option<Vec<Vec<usize>>> {
    let allowed = base::cores::allowed();
    (2..=allowed.len()).contains(&ranks).then(|| split(cores_of(&allowed), ranks))
}

/// Groups `cpus` by physical core, with the cores of a socket next to each other.
fn cores_of(cpus: &[usize]) -> Vec<Vec<usize>> {
    let first_number = |cpu: usize, file: &str| -> Option<usize> {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/{file}");
        std::fs::read_to_string(path).ok()?.split([',', '-', '\n']).next()?.parse().ok()
    };
    let mut cores = BTreeMap::<_, Vec<_>>::new();
    for &cpu in cpus {
        let socket = first_number(cpu, "physical_package_id");
        let core = first_number(cpu, "thread_siblings_list").unwrap_or(cpu);
        cores.entry((socket, core)).or_default().push(cpu);
    }
    cores.into_values().collect()
}

/// A core's hardware threads are parted only when there are more ranks than cores.
fn split(mut units: Vec<Vec<usize>>, ranks: usize) -> Vec<Vec<usize>> {
    if ranks > units.len() {
        units = units.concat().into_iter().map(|cpu| vec![cpu]).collect();
    }
    let start = |rank| rank * units.len() / ranks;
    (0..ranks).map(|rank| units[start(rank)..start(rank + 1)].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_stay_together_while_there_are_cores_enough() {
        let cores = || vec![vec![0, 3], vec![1, 4], vec![2, 5]];
        assert_eq!(split(cores(), 2), [vec![0, 3], vec![1, 4, 2, 5]]);
        assert_eq!(split(cores(), 3), cores());
        assert_eq!(split(cores(), 6), [[0], [3], [1], [4], [2], [5]]);
    }

    #[test]
    fn nothing_is_bound_when_ranks_outnumber_processors() {
        assert_eq!(plan(base::cores::allowed().len() + 1), None);
    }
}
