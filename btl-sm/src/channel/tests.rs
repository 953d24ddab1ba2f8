#[cfg(not(loom))]
use btl::Run;

use super::*;
use crate::ring::Geometry;

pub fn pair(slots: u32, data_bytes: u32) -> (Channel, Channel) {
    pair_with(Geometry { slots, data_bytes, is_wide: false })
}

fn pair_with(geometry: Geometry) -> (Channel, Channel) {
    let rings = [(); 2].map(|()| Ring::leaked(geometry));
    // Ends may differ in this, and the tests are the same on any processor.
    let end = |side| {
        let mut end = Channel::new(rings, side);
        end.cells.go_in_turn = side;
        end
    };
    (end(false), end(true))
}

/// Sends a frame and takes it.
#[cfg(not(loom))]
pub fn pass(from: &mut Channel, to: &mut Channel, len: usize) {
    assert!(!to.is_ready());
    assert!(from.push(len as u8, len, Fit { skip: len % 7 * 9, is_continued: false }, |out| {
        out.fill(len as u8)
    }));
    assert!(!from.is_ready());
    let frame = to.pop(|kind, bytes| (kind, bytes.to_vec()));
    assert_eq!(frame, Some((len as u8, vec![len as u8; len])));
}

#[cfg(not(loom))]
#[test]
fn frames_survive_the_wrap_of_every_counter() {
    let (mut sender, mut receiver) = pair(4, 1024);
    let start = Cursor { slots: u32::MAX - 1, bytes: u32::MAX - 639 };
    (sender.written, sender.consumed, receiver.read) = (start, start, start);
    receiver.give_back();
    sender.claimed = start.slots;
    sender.next_sent = sender.next_sent.wrapping_sub(5 * STAMP_STEP);
    receiver.next_received = sender.next_sent;
    (0..=256).for_each(|len| pass(&mut sender, &mut receiver, len));
}

#[cfg(not(loom))]
#[test]
fn replies_go_by_baton_yet_no_slot_grows_stale() {
    let (mut a, mut b) = pair(4, 1024);
    for turn in 0..3 << 16 {
        pass(&mut a, &mut b, turn % 100);
        pass(&mut b, &mut a, turn % 60);
    }
    assert_eq!((a.written.slots, b.written.slots), (3, 3));
}

#[cfg(not(loom))]
#[test]
fn long_replies_go_by_cell_and_one_way_traffic_by_the_data_area() {
    let (mut a, mut b) = pair(4, 4096);
    for len in INLINE_BYTES + 1..=a.outgoing.geometry.frame_bytes() {
        pass(&mut a, &mut b, len);
        pass(&mut b, &mut a, len);
    }
    assert_eq!((a.written.bytes, b.written.bytes), (0, 0));
    (0..3).for_each(|_| pass(&mut a, &mut b, 1000));
    assert!(a.written.bytes > 0 && !a.has_cell_for(1000));
}

#[cfg(not(loom))]
#[test]
fn room_that_was_promised_in_cells_is_there_for_frames_of_any_length() {
    let (a, b) = pair_with(Geometry { slots: 16, data_bytes: 256 << 10, is_wide: true });
    let (mut rng, mut ends, mut answers) = (fastrand::Rng::with_seed(1), [a, b], [0; 2]);
    for _ in 0..20_000 {
        let (end, frames) = (&mut ends[rng.usize(..2)], rng.usize(1..=6));
        (0..rng.usize(..6)).for_each(|_| _ = end.pop(|_, _| ()));
        let has_room = end.has_room_in_cells(frames);
        answers[usize::from(has_room)] += 1;
        for _ in (0..frames).filter(|_| has_room) {
            let fit = Fit { skip: rng.usize(..LINE), is_continued: rng.bool() };
            let len = rng.usize(INLINE_BYTES + 1..=32 << 10);
            assert!(end.has_cell_for(len) && end.push_to_cells(0, len, fit, |_| ()));
        }
    }
    assert!(answers.iter().all(|&count| count > 1000), "{answers:?}");
}

#[cfg(not(loom))]
#[test]
fn any_interleaving_keeps_each_direction_in_order() {
    for (data_bytes, is_wide) in [(4096, false), (2048, true)] {
        interleave(Geometry { slots: 4, data_bytes, is_wide }, [200, 1000]);
    }
}

#[cfg(not(loom))]
#[test]
fn so_it_does_where_some_frames_are_too_long_for_a_cell() {
    for is_wide in [false, true] {
        let geometry = Geometry { slots: 4, data_bytes: 256 << 10, is_wide };
        let pieces = geometry.pieces();
        assert!(pieces.in_bulk > pieces.longest + 2 * LINE);
        interleave(geometry, [200, pieces.in_bulk + LINE]);
    }
}

/// Runs of frames that are shorter than the one bound take turns with those of the other.
#[cfg(not(loom))]
fn interleave(geometry: Geometry, bounds: [usize; 2]) {
    let (a, b) = pair_with(geometry);
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut ends, mut sent, mut received) = ([a, b], [0usize; 2], [0usize; 2]);
    let contents = |number: usize| vec![number as u8; number * 7937 % bounds[number / 50 % 2]];
    for _ in 0..200_000 {
        let end = rng.usize(0..2);
        if rng.bool() {
            let bytes = contents(sent[end]);
            let fill = |out: &mut [u8]| out.copy_from_slice(&bytes);
            let fit = Fit { skip: rng.usize(0..LINE), is_continued: rng.bool() };
            sent[end] += usize::from(ends[end].push(0, bytes.len(), fit, fill));
        } else if rng.u8(..4) == 0 {
            let mut left = rng.usize(..4);
            let is_drained = ends[end].pop_while(|_, bytes| {
                assert_eq!(bytes, contents(received[end]));
                received[end] += usize::from(left != 0);
                left.checked_sub(1).map(|rest| left = rest).is_some()
            });
            let is_refused = left == 0 || contents(received[end]).len() >= btl::MEDIUM_BYTES;
            assert!(is_drained || is_refused && received[end] < sent[1 - end]);
        } else if let Some(bytes) = ends[end].pop(|_, bytes| bytes.to_vec()) {
            assert_eq!(bytes, contents(received[end]));
            received[end] += 1;
        } else {
            assert_eq!(received[end], sent[1 - end]);
        }
    }
    assert!(received.iter().all(|&count| count > 30_000));
}

#[cfg(not(loom))]
#[test]
fn a_frame_that_is_refused_stays_the_next() {
    let (mut sender, mut receiver) = pair(4, 1024);
    for (kind, len) in [(0, 8), (1, 8), (2, 200)] {
        assert!(sender.push(kind, len, Fit::default(), |out| out.fill(kind)));
        assert_eq!(receiver.pop_if(|| unreachable!(), |_, _| None::<()>), None);
        assert_eq!(receiver.pop(|_, bytes| bytes.to_vec()), Some(vec![kind; len]));
    }
}

#[cfg(not(loom))]
#[test]
fn a_run_ends_at_a_long_frame_and_gives_its_slots_back() {
    let (mut sender, mut receiver) = pair(4, 32 << 10);
    let len = |kind| if kind == 3 { btl::MEDIUM_BYTES } else { 8 };
    let mut push = |kind| sender.push(kind, len(kind), Fit::default(), |_| {});
    assert_eq!([0, 1, 2, 3, 4, 5].map(&mut push), [true, true, true, true, true, false]);
    let mut kinds = Vec::from_iter(receiver.pop(|kind, _| kind));
    assert!(!receiver.pop_run(|run| run.take_while(|_, _| false)));
    assert!(receiver.pop_run(|run| run.take_while(|kind, _| (kinds.push(kind), true).1)));
    assert_eq!(kinds, [0, 1, 2]);
    assert_eq!([5, 6, 7].map(push), [true, true, false]);
}

#[cfg(not(loom))]
#[test]
fn a_run_goes_on_through_cells_and_the_data_area_and_gives_all_back() {
    let (mut sender, mut receiver) = pair(16, 1024);
    let frames = [100, 8, 200, 57, 128, 56, 250].map(|len| vec![len as u8; len]);
    for _ in 0..10 {
        for frame in &frames {
            assert!(sender.push(0, frame.len(), Fit::default(), |out| out.copy_from_slice(frame)));
        }
        let mut taken = Vec::new();
        assert!(!receiver.pop_while(|_, bytes| bytes.len() != 128 && {
            taken.push(bytes.to_vec());
            true
        }));
        assert!(receiver.pop_while(|_, bytes| (taken.push(bytes.to_vec()), true).1));
        assert_eq!(taken, frames);
        sender.refresh();
        assert!(sender.consumed == sender.written);
    }
}

#[cfg(not(loom))]
#[test]
fn a_full_data_area_refuses_until_a_frame_is_taken() {
    let (mut sender, mut receiver) = pair(16, 1024);
    let mut push = || sender.push(0, 250, Fit::default(), |_| {});
    assert!(push() && push(), "by the two cells");
    assert_eq!([(); 5].map(|()| push()), [true, true, true, true, false]);
    (0..3).for_each(|_| receiver.pop(|_, _| ()).unwrap());
    assert_eq!([(); 2].map(|()| push()), [true, false]);
}

#[cfg(loom)]
fn send(channel: &mut Channel, kind: u8, len: usize) {
    while !channel.push(kind, len, Fit::default(), |out| out.fill(kind)) {
        loom::thread::yield_now();
    }
}

#[cfg(loom)]
fn expect(channel: &mut Channel, kind: u8, len: usize) {
    let frame = loop {
        match channel.pop(|kind, bytes| (kind, bytes.to_vec())) {
            Some(frame) => break frame,
            None => loom::thread::yield_now(),
        }
    };
    assert_eq!(frame, (kind, vec![kind; len]));
}

#[cfg(loom)]
#[test]
fn slots_are_reused_without_a_race() {
    loom::model(|| {
        let (mut sender, mut receiver) = pair(1, 128);
        let frames = [(0, 8), (1, 100), (2, 8)];
        loom::thread::spawn(move || frames.map(|(kind, len)| send(&mut sender, kind, len)));
        frames.into_iter().for_each(|(kind, len)| expect(&mut receiver, kind, len));
    });
}

#[cfg(loom)]
#[test]
fn batons_change_hands_without_a_race() {
    loom::model(|| {
        let exchange = |mut channel| {
            for kind in 0..2 {
                send(&mut channel, kind, 8);
                expect(&mut channel, kind, 8);
            }
        };
        let (a, b) = pair(1, 128);
        loom::thread::spawn(move || exchange(a));
        exchange(b);
    });
}
