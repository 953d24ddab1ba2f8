//! What a call costs once its shape has been seen.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use base::{Rank, Result};
use coll::{Cache, Call, Collective, Members, Operation, Peer, Port, Progress};
use datatype::{Basic, Buffer, Kernel, Op};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations_in(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

/// Answers each send with the same bytes.
struct Echo(Buffer);

impl Port for Echo {
    fn dally(&mut self, _: &coll::Roll) -> bool {
        false
    }

    fn send(&mut self, _: Peer, data: Buffer) -> Result<Option<u32>> {
        self.0 = data;
        Ok(None)
    }

    fn receive(&mut self, _: Peer, into: Buffer) -> Result<u32> {
        into.copy_from(&self.0);
        Ok(0)
    }

    fn test(&mut self, _: u32) -> Option<Result<usize>> {
        Some(Ok(self.0.len()))
    }

    fn interrupt(&mut self, _: u32, _: &base::Error) {}
}

const MEMBERS: Members = Members { rank: Rank(1), size: 4, remote_size: None };

fn run(cache: &mut Cache, call: Call) {
    let mut collective = cache.prepare(call).unwrap();
    assert!(matches!(collective.advance(&mut Echo(Buffer::empty())), Progress::Done(Ok(()))));
    cache.recycle(collective);
}

fn allreduce(cache: &mut Cache, data: &mut [u64]) {
    let op = Operation::Predefined(Kernel::select(Op::Sum, Basic::Uint64).unwrap());
    // SAFETY: `data` outlives the call.
    let receive = unsafe { Buffer::contiguous(data.as_mut_ptr().cast(), size_of_val(data)) };
    run(cache, Call::Allreduce { send: None, receive, op });
}

#[test]
fn a_repeated_call_allocates_nothing_whether_short_or_long() {
    let (mut cache, mut long) = (Cache::new(MEMBERS), vec![1; 1 << 17]);
    let mut round = || {
        run(&mut cache, Call::Barrier);
        allreduce(&mut cache, &mut [1]);
        allreduce(&mut cache, &mut long);
    };
    assert_ne!(allocations_in(&mut round), 0);
    assert_eq!(allocations_in(&mut round), 0);
}

#[test]
fn the_cache_forgets_the_shapes_that_are_least_used() {
    let (mut cache, mut data) = (Cache::new(MEMBERS), [1; 100]);
    for len in 1..100 {
        allreduce(&mut cache, &mut data[..len]);
        allreduce(&mut cache, &mut data);
    }
    assert_eq!(allocations_in(|| allreduce(&mut cache, &mut data)), 0);
    assert_ne!(allocations_in(|| allreduce(&mut cache, &mut data[..1])), 0);
}

#[test]
fn an_unused_cache_allocates_nothing() {
    assert_eq!(allocations_in(|| drop(std::hint::black_box(Cache::new(MEMBERS)))), 0);
}

#[test]
fn a_running_collective_is_one_word_and_can_change_threads() {
    fn size_of_sendable<T: Send>() -> usize {
        size_of::<T>()
    }
    assert_eq!(size_of_sendable::<Collective>(), size_of::<usize>());
}
