//! Blind changes to valid inputs, with a taste for lengths and counts.

use fastrand::Rng;

/// A seed with a few changes.
pub fn one_of(seeds: &[Vec<u8>], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = seeds[rng.usize(..seeds.len())].clone();
    for _ in 0..1 << rng.u32(..4) {
        let at = rng.usize(..=bytes.len());
        let (removed, added) = change(&bytes[at..], &seeds[rng.usize(..seeds.len())], rng);
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
    bytes
}

/// How many bytes to remove from the front of `rest`, and what to put there.
fn change(rest: &[u8], other: &[u8], rng: &mut Rng) -> (usize, Vec<u8>) {
    match rng.u8(..11) {
        0 => (1, Vec::from_iter(rest.first().map(|byte| byte ^ 1 << rng.u8(..8)))),
        1 => (1, vec![rng.u8(..)]),
        2 => (1, vec![rng.u8(..12)]),
        3 => (rng.usize(1..16), Vec::new()),
        4 => (rest.len(), (0..rng.usize(..32)).map(|_| rng.u8(..)).collect()),
        5 => {
            let width = 1 << rng.u8(1..4);
            (width, edge(rng).to_le_bytes()[..width].to_vec())
        }
        6 | 7 => {
            let before = rest.iter().take_while(|byte| !byte.is_ascii_digit()).count();
            let digits = rest[before..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (before + digits, [&rest[..before], edge(rng).to_string().as_bytes()].concat())
        }
        8 => (0, rest[..rest.len().min(rng.usize(1..24))].repeat(1 << rng.u8(..10))),
        _ => {
            let other = &other[rng.usize(..=other.len())..];
            (rng.usize(..4), other[..other.len().min(rng.usize(1..64))].to_vec())
        }
    }
}

/// A power of two, or a neighbour of one.
fn edge(rng: &mut Rng) -> u64 {
    let bits = if rng.bool() { rng.u32(..=64) } else { [0, 16, 31, 32, 64][rng.usize(..5)] };
    1u64.unbounded_shl(bits).wrapping_add_signed(rng.i64(-1..=1))
}
