//! The executor and the cache on real data. A unit is two `u32`, laid out differently on each rank.

use std::ptr::NonNull;

use base::{Class, Rank};
use datatype::{Basic, Buffer, Datatype, Kernel, Op};

use super::case::{Block, Case, Value, forms, values};
use super::network::{Network, View, bytes_of};
use crate::seat::Board;
use crate::select::Row;
use crate::shape::{Family, Shape};
use crate::{Cache, Call, Collective, Form, Members, Operation, Root, UserReduction};

type Unit = [u32; 2];
const BLANK: u32 = 0xb1a2_b1a2;

fn add([a, b]: Unit, [c, d]: Unit) -> Unit {
    [a.wrapping_add(c), b.wrapping_add(d)]
}

/// Composes two maps `x -> ax + b`, which is associative and not commutative.
fn compose([a, b]: Unit, [c, d]: Unit) -> Unit {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn concrete(value: Value, op: fn(Unit, Unit) -> Unit) -> Unit {
    let datum = |process: u16| {
        let seed =
            u64::from(process) << 32 | u64::from(value.block) << 16 | u64::from(value.offset);
        let mut rng = fastrand::Rng::with_seed(seed);
        [rng.u32(..) | 1, rng.u32(..)]
    };
    (value.first..value.first + value.count).map(datum).reduce(op).unwrap_or([BLANK; 2])
}

/// The words of a unit and the stride between units: dense, dense but displaced, with gaps, and
/// running backwards.
const LAYOUTS: [([isize; 2], isize); 4] = [([0, 1], 2), ([1, 2], 2), ([0, 3], 5), ([1, -1], -3)];

/// Memory with one of the [`LAYOUTS`], addressed without the help of the datatype.
#[derive(Clone, PartialEq, Debug)]
struct Array {
    words: Vec<u32>,
    layout: usize,
    len: usize,
}

fn datatype(layout: usize) -> Datatype {
    let (words, stride) = LAYOUTS[layout];
    let pair = Datatype::indexed_block(1, words, &Datatype::basic(Basic::Uint32)).unwrap();
    Datatype::resized(&pair, 0, 4 * stride).unwrap()
}

fn words_of(layout: usize, base: *mut u32, index: usize) -> [*mut u32; 2] {
    let (words, stride) = LAYOUTS[layout];
    words.map(|word| base.wrapping_offset(index as isize * stride + word))
}

impl Array {
    fn new(layout: usize, blocks: &[Block]) -> Array {
        let len = values(blocks).count();
        let mut array = Array { words: vec![BLANK; 10 * len + 10], layout, len };
        array.fill(blocks, add);
        array
    }

    fn base(&mut self) -> *mut u32 {
        self.words.as_mut_ptr().wrapping_add(4 * self.len + 4)
    }

    fn fill(&mut self, blocks: &[Block], op: fn(Unit, Unit) -> Unit) {
        for (index, value) in values(blocks).enumerate() {
            for (place, word) in
                words_of(self.layout, self.base(), index).into_iter().zip(concrete(value, op))
            {
                // SAFETY: `words` has room for `len` units on either side of the base.
                unsafe { place.write(word) };
            }
        }
    }

    fn buffer(&mut self) -> Buffer {
        // SAFETY: as in `fill`; each test keeps its arrays until its collectives are done.
        unsafe { Buffer::new(self.base().cast(), self.len, &datatype(self.layout)) }
    }
}

fn user_function(layout: usize, UserReduction { input, inout, count }: UserReduction) {
    for index in 0..count {
        let (left, right) = (
            words_of(layout, input.cast_mut().cast(), index),
            words_of(layout, inout.cast(), index),
        );
        // SAFETY: the executor promises `count` aligned items of the datatype at both.
        unsafe {
            let [a, b] = compose(left.map(|word| word.read()), right.map(|word| word.read()));
            right[0].write(a);
            right[1].write(b);
        }
    }
}

/// Runs a case twice, restarting it in between, with collectives that `prepare` makes.
fn execute(
    case: Case,
    seed: usize,
    mut prepare: impl FnMut(usize, Call) -> Collective,
) -> Vec<Collective> {
    let user = seed % 2 == 1;
    let layout = |me: usize| (me + seed / 2) % LAYOUTS.len();
    let roles: Vec<_> = (0..case.processes()).map(|me| case.role(me)).collect();
    let mut arrays = Vec::new();
    let mut collectives = Vec::new();
    for (me, role) in roles.iter().enumerate() {
        let (mut input, mut output) =
            (Array::new(layout(me), &role.input), Array::new(layout(me), &role.before));
        let (datatype, sum) =
            (datatype(layout(me)), Kernel::select(Op::Sum, Basic::Uint32).unwrap());
        let op = if user { Operation::User(&datatype) } else { Operation::Predefined(sum) };
        collectives.push(
            case.call(me, role, (input.buffer(), output.buffer(), 8), op, |call| prepare(me, call)),
        );
        arrays.push((input, output));
    }
    let mut network = Network::new(case, seed as u64);
    // Only blocking collectives use the board, and they are not restarted.
    for _ in 0..if collectives[0].has_seat() { 1 } else { 2 } {
        let outcomes =
            network.run(&mut collectives, |me, arguments| user_function(layout(me), arguments));
        for (me, ((input, output), role)) in arrays.iter_mut().zip(&roles).enumerate() {
            let mut wanted = Array::new(layout(me), &role.before);
            wanted.fill(&role.after, if user { compose } else { add });
            assert_eq!(outcomes[me], Ok(()));
            assert!(*output == wanted, "wrong output on process {me} with seed {seed} in {case:?}");
            assert!(*input == Array::new(layout(me), &role.input), "input changed in {case:?}");
            output.fill(&role.before, add);
        }
        collectives.iter_mut().for_each(Collective::restart);
    }
    collectives
}

const HALF_BYTES: usize = 16 << 10;

fn blank_board() -> Vec<u64> {
    vec![0; Board::bytes(HALF_BYTES) / 8]
}

fn forced(row: &Row, case: &Case, me: usize, call: Call, board: &mut Vec<u64>) -> Collective {
    let (members, mut list) = (case.members(me), Vec::new());
    let (key, operands) = call.split(members, &mut list);
    let hosts = case.placement();
    let (hosts, site, slab_bytes) = (hosts.as_ref(), case.site, 8 * case.slab());
    let plan = row.plan(&Shape { members, key, list: &list, hosts, site, slab_bytes });
    let mut collective = Collective::new(key, &list, plan);
    // SAFETY: the caller keeps it until the collective is done.
    let board = unsafe {
        Board::new(NonNull::new(board.as_mut_ptr().cast()).unwrap(), HALF_BYTES, members)
    };
    if case.has_board {
        let plain = Shape { members, key, list: &list, hosts, site, slab_bytes };
        collective.take_seat(board, crate::select::select(&plain).unwrap().plan(&plain));
    }
    collective.bind(operands).unwrap();
    collective.bind_board(board);
    collective
}

#[test]
fn every_algorithm_moves_real_data_between_unlike_datatypes() {
    let groups = [1, 2, 3, 4, 5, 8, 13].map(|size| (size, None));
    for (size, second_size) in groups.into_iter().chain([(1, Some(1)), (3, Some(4)), (5, Some(2))])
    {
        for (row, case) in forms(size, second_size) {
            for seed in 0..24 {
                let case =
                    Case { root: seed % case.processes(), count: [0, 3, 29][seed / 8], ..case };
                let board = &mut blank_board();
                execute(case, seed, |me, call| forced(row, &case, me, call, board));
            }
        }
    }
}

#[test]
fn one_cache_serves_any_sequence_of_calls() {
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [2, 6] {
        let forms = forms(size, None);
        let mut caches: Vec<_> = (0..size).map(|me| Cache::new(forms[0].1.members(me))).collect();
        let mut recent = Vec::new();
        for seed in 0..600 {
            let (_, case) = forms[rng.usize(..forms.len())];
            let long = if case.is_vector() { 30_000 } else { 4200 };
            let count = if seed % 40 == 0 { long } else { rng.usize(..3) };
            let fresh = Case { root: rng.usize(..size), count, ..case };
            recent.push(if seed > 0 && rng.bool() {
                recent[rng.usize(seed.max(4) - 4..seed)]
            } else {
                fresh
            });
            let done = execute(recent[seed], seed, |me, call| caches[me].prepare(call).unwrap());
            caches.iter_mut().zip(done).for_each(|(cache, collective)| cache.recycle(collective));
        }
    }
}

#[test]
fn the_executor_goes_on_from_wherever_a_dash_has_stopped() {
    let sum = Operation::Predefined(Kernel::select(Op::Sum, Basic::Uint32).unwrap());
    let (mut rng, mut whole_dashes) = (fastrand::Rng::with_seed(1), 0);
    for (_, case) in [2, 3, 4, 7].into_iter().flat_map(|size| forms(size, None)) {
        let case = Case { root: rng.usize(..case.size), count: 3, ..case };
        let mut caches = Vec::from_iter((0..case.size).map(|me| Cache::new(case.members(me))));
        let mut board = vec![0u64; crate::board_bytes(case.size as u32) / 8];
        for cache in caches.iter_mut().filter(|_| case.has_board) {
            // SAFETY: it outlives their use.
            unsafe { cache.take_board(NonNull::new(board.as_mut_ptr().cast()).unwrap()) };
        }
        for seed in 0..20 {
            let (mut network, mut order) = (Network::new(case, seed), Vec::from_iter(0..case.size));
            rng.shuffle(&mut order);
            let mut ranks = Vec::from_iter(order.into_iter().map(|me| {
                let role = case.role(me);
                let mut arrays = [&role.input, &role.before].map(|blocks| Array::new(0, blocks));
                let buffers = (arrays[0].buffer(), arrays[1].buffer(), 8);
                let rest = case.call(me, &role, buffers, sum, |call| {
                    let (site, view) = (|| (case.site, None), View(&mut network, me));
                    caches[me].begin(call, Form::Blocking, site, Some(view)).unwrap()
                });
                (me, arrays, rest.is_some(), rest)
            }));
            ranks.sort_by_key(|&(me, ..)| me);
            let nothing = || {
                Cache::new(Members { rank: Rank(0), size: 1, remote_size: None })
                    .prepare(Call::Barrier)
                    .unwrap()
            };
            let rests = ranks.iter_mut().map(|(.., rest)| rest.take().unwrap_or_else(nothing));
            let mut rests = Vec::from_iter(rests);
            assert!(network.run(&mut rests, |_, _| unreachable!()).iter().all(Result::is_ok));
            for ((me, [_, output], has_stopped, _), rest) in ranks.into_iter().zip(rests) {
                let mut wanted = Array::new(0, &case.role(me).before);
                wanted.fill(&case.role(me).after, add);
                assert!(
                    output == wanted,
                    "wrong output on process {me} with seed {seed} in {case:?}"
                );
                if has_stopped { caches[me].recycle(rest) } else { whole_dashes += 1 }
            }
        }
    }
    assert!(whole_dashes > 1000, "only {whole_dashes} came to the end");
}

pub(super) fn form(family: Family, size: usize) -> Vec<(&'static Row, Case)> {
    forms(size, None)
        .into_iter()
        .filter(|(row, case)| row.family == family && !case.in_place)
        .collect()
}

pub(super) fn buffer_of<T>(data: &mut [T]) -> Buffer {
    // SAFETY: each test keeps its data until its collectives are done.
    unsafe { Buffer::contiguous(data.as_mut_ptr().cast(), size_of_val(data)) }
}

#[test]
fn a_floating_point_allreduce_gives_every_rank_the_same_bits() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut number = || match rng.u8(..20) {
        0 => f64::from_bits(f64::NAN.to_bits() | rng.u64(..1000)),
        1..8 => 0.0f64.copysign(rng.f64() - 0.5),
        _ => (rng.f64() - 0.5) * 10f64.powi(rng.i32(-12..12)),
    };
    for (row, case) in (2..12).flat_map(|size| form(Family::Allreduce, size)) {
        for op in [Op::Sum, Op::Prod, Op::Max] {
            let op = Operation::Predefined(Kernel::select(op, Basic::Double).unwrap());
            let mut data: Vec<Vec<f64>> =
                (0..case.size).map(|_| (0..333).map(|_| number()).collect()).collect();
            let buffers: Vec<_> = data.iter_mut().map(|data| buffer_of(data)).collect();
            let call = |me: usize| Call::Allreduce { send: None, receive: buffers[me].clone(), op };
            let board = &mut blank_board();
            let mut collectives: Vec<_> =
                (0..case.size).map(|me| forced(row, &case, me, call(me), board)).collect();
            Network::new(case, 3).run(&mut collectives, |_, _| unreachable!());
            assert!(
                buffers.iter().all(|buffer| bytes_of(buffer) == bytes_of(&buffers[0])),
                "{}",
                row.name
            );
        }
    }
}

fn classes(outcomes: Vec<base::Result<()>>) -> Vec<Option<Class>> {
    outcomes.into_iter().map(|outcome| outcome.err().map(|error| error.class())).collect()
}

#[test]
fn a_rank_that_is_truncated_fails_and_so_do_its_children() {
    let (_, case) = form(Family::Bcast, 4)[0];
    let mut data = [vec![7u8; 8], vec![0; 8], vec![0; 4], vec![0; 4]];
    let mut collectives: Vec<_> = (0..4)
        .map(|me| {
            let call = Call::Bcast { data: buffer_of(&mut data[me]), root: Root::Rank(Rank(0)) };
            Cache::new(case.members(me)).prepare(call).unwrap()
        })
        .collect();
    let outcomes = Network::new(case, 0).run(&mut collectives, |_, _| unreachable!());
    assert_eq!(classes(outcomes), [None, None, Some(Class::Truncate), Some(Class::Other)]);
}

#[test]
fn a_rank_that_fails_at_the_board_fails_the_others() {
    let (row, case) = form(Family::Allgather, 4)[0];
    assert!(case.has_board);
    let (mut data, board) = ([[0u8; 8 + 4 * 8]; 4], &mut blank_board());
    let mut collectives = Vec::from_iter(data.iter_mut().enumerate().map(|(me, data)| {
        let (send, receive) = data.split_at_mut(8);
        let receive = buffer_of(&mut receive[..if me == 2 { 16 } else { 32 }]);
        forced(row, &case, me, Call::Allgather { send: Some(buffer_of(send)), receive }, board)
    }));
    let outcomes = classes(Network::new(case, 0).run(&mut collectives, |_, _| unreachable!()));
    assert_eq!(outcomes, [Class::Other, Class::Other, Class::Truncate, Class::Other].map(Some));
}

#[test]
fn a_rank_that_gives_itself_too_much_is_truncated() {
    let (_, case) = form(Family::Gather, 1)[0];
    let (mut send, mut receive) = ([1u8; 8], [0u8; 4]);
    let (send, receive, root) =
        (Some(buffer_of(&mut send)), buffer_of(&mut receive), Root::Rank(Rank(0)));
    let collective =
        Cache::new(case.members(0)).prepare(Call::Gather { send, receive, root }).unwrap();
    let outcomes = Network::new(case, 0).run(&mut [collective], |_, _| unreachable!());
    assert_eq!(classes(outcomes), [Some(Class::Truncate)]);
}

#[test]
fn no_algorithm_hangs_on_a_dead_rank_and_someone_reports_it() {
    for (row, case) in forms(6, None).into_iter().filter(|(_, case)| !case.varying) {
        let case = Case { count: 7, ..case };
        let (mut arrays, board) = (Vec::new(), &mut blank_board());
        let mut collectives = Vec::new();
        for me in 0..6 {
            let role = case.role(me);
            let (mut input, mut output) = (Array::new(0, &role.input), Array::new(0, &role.before));
            let buffers = (input.buffer(), output.buffer(), 8);
            collectives.push(case.call(
                me,
                &role,
                buffers,
                Operation::User(&datatype(0)),
                |call| forced(row, &case, me, call, board),
            ));
            arrays.push((input, output));
        }
        let mut network = Network::new(case, 4);
        network.dead = Some(2);
        let outcomes = network.run(&mut collectives, |_, arguments| user_function(0, arguments));
        assert!(classes(outcomes).contains(&Some(Class::ProcFailed)), "{}", row.name);
    }
}
