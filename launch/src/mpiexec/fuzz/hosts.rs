//! Lists and files of hosts, from the user and from schedulers.

use base::Result;
use fuzzing::{Input, Subject, pieces};

use crate::mpiexec::aliases::{Index, are_alike};
use crate::mpiexec::args::RANKS_MAX;
use crate::mpiexec::hosts::{self, Entry, NAME_MAX_BYTES};
use crate::mpiexec::scheduler;

pub const HOST_FILES: Subject =
    Subject { name: "files", seeds: file_seeds, body: file, fixed_bytes: 8 << 10 };

pub const HOST_LISTS: Subject =
    Subject { name: "lists", seeds: list_seeds, body: list, fixed_bytes: 8 << 10 };

pub const SCHEDULERS: Subject = Subject {
    name: "schedulers",
    seeds: scheduler_seeds,
    body: allocation,
    fixed_bytes: MOST_HOSTS * 8 * NAME_MAX_BYTES,
};

/// In place of Slurm's real limit, at which one input would take a second.
const MOST_HOSTS: usize = 200;

/// Whatever is accepted is safe on a command line, and means the same when written out.
fn check(entries: &[Entry]) {
    for Entry { name, slots } in entries {
        assert!((1..=NAME_MAX_BYTES).contains(&name.len()) && !name.starts_with('-'));
        assert!(name.bytes().all(|it| it.is_ascii_alphanumeric() || b"._-:%@".contains(&it)));
        assert!(slots.is_none_or(|slots| (1..=RANKS_MAX).contains(&slots)));
        let count = slots.map(|slots| format!(":{slots}")).unwrap_or_default();
        let again = hosts::parse_list(&format!("[{name}]{count}")).unwrap();
        assert!(again[0].name.eq_ignore_ascii_case(name) && again[0].slots == *slots);
    }
    let (mut index, names) = (Index::default(), entries.iter().take(16).map(|entry| &entry.name));
    for (number, name) in names.clone().enumerate() {
        let alike = names.clone().take(number).position(|known| are_alike(known, name));
        assert_eq!(index.find(name), alike);
        index.insert(name, number);
    }
}

fn check_some(entries: Result<Vec<Entry>>) {
    entries.iter().for_each(|entries| assert!(!entries.is_empty()));
    check(&entries.unwrap_or_default());
}

fn file_seeds() -> Vec<Vec<u8>> {
    let text =
        "\u{feff}# Ours\r\n\n N1\tslots = 4 max_slots=8\rme@n2:2 ifhn=a # old\n[fd00::1]:3\n";
    let wide = |write: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(write).collect();
    vec![text.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes), "a cpu=2\na\nfd00::2".into()]
}

fn file(Input(bytes): Input) {
    check_some(hosts::parse_file(bytes));
}

fn list_seeds() -> Vec<Vec<u8>> {
    ["a.example:4, A,a.other,Me@b:2", "[fe80::1%lo]:3,fd00::2,192.0.2.1,192"].map(Vec::from).into()
}

fn list(Input(bytes): Input) {
    check_some(hosts::parse_list(&String::from_utf8_lossy(bytes)));
}

fn scheduler_seeds() -> Vec<Vec<u8>> {
    vec![
        pieces(["n[01-03]"]),
        pieces(["n[09-10,7],M,r[1-2]c[1]x", "2(x3),1,8(x2)"]),
        pieces(["a 2 all.q@a UNDEFINED\nb.example 1 all.q@b 0,0:0,1\n\n"]),
    ]
}

fn allocation(mut input: Input) {
    let [list, counts] = [input.piece(), input.piece()].map(String::from_utf8_lossy);
    check(&scheduler::grid_engine(&list).unwrap_or_default());
    let counts = Some(&*counts).filter(|counts| !counts.is_empty());
    let entries = scheduler::slurm(&list, counts, MOST_HOSTS);
    if let Ok(entries) = &entries {
        assert!(entries.len() <= MOST_HOSTS);
        assert!(entries.iter().all(|entry| entry.slots.is_some() == counts.is_some()));
        let spelled = Vec::from_iter(entries.iter().map(|entry| &*entry.name)).join(",");
        assert_eq!(scheduler::slurm(&spelled, counts, MOST_HOSTS).as_ref(), Ok(entries));
    }
    check_some(entries);
}

#[test]
fn any_hosts_are_refused_or_are_few_and_safe_on_a_command_line() {
    [HOST_FILES, HOST_LISTS, SCHEDULERS].iter().for_each(|each| each.check_mutations(20_000));
}
