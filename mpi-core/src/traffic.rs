//! How many bytes a transport has carried, Keel's headers included. It costs one addition a frame.

use base::{Error, Process};
use btl::{Flow, Post, Run, Sink};

#[derive(Clone, Copy, Default)]
pub(crate) struct Traffic {
    pub sent: u64,
    pub received: u64,
}

impl Traffic {
    /// With the bytes that went in no frame, which are among the transport's `counters`.
    pub fn with_pulls(mut self, counters: impl Iterator<Item = (&'static str, u64)>) -> Self {
        for (name, bytes) in counters {
            match name {
                btl::PULLED_IN => self.received += bytes,
                btl::PULLED_OUT => self.sent += bytes,
                _ => {}
            }
        }
        self
    }

    #[inline(always)]
    pub fn note(&mut self, len: usize, post: Post) -> Post {
        if post == Post::Done {
            self.sent += len as u64;
        }
        post
    }
}

struct MeteredRun<'a, R>(R, &'a mut Traffic);

impl<R: Run> Run for MeteredRun<'_, R> {
    #[inline(always)]
    fn take_while(self, mut accept: impl FnMut(u8, &[u8]) -> bool) {
        let mut total = 0;
        self.0.take_while(
            #[inline(always)]
            |kind, bytes| accept(kind, bytes).then(|| total += bytes.len() as u64).is_some(),
        );
        self.1.received += total;
    }
}

/// A sink that counts what passes through it.
pub(crate) struct Metered<'a, S>(pub &'a mut S, pub &'a mut Traffic);

// SAFETY: landings are those of the inner sink.
unsafe impl<S: Sink> Sink for Metered<'_, S> {
    #[inline(always)]
    fn frame(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow {
        self.1.received += bytes.len() as u64;
        self.0.frame(from, kind, bytes)
    }

    #[inline(always)]
    fn run(&mut self, from: Process, frames: impl Run) {
        self.0.run(from, MeteredRun(frames, self.1));
    }

    fn landing(&mut self, from: Process, target: u32, len: usize) -> Option<*mut u8> {
        self.1.received += len as u64;
        self.0.landing(from, target, len)
    }

    unsafe fn store(&mut self, from: Process, target: u32, place: *mut u8, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.0.store(from, target, place, bytes) };
    }

    fn landed(&mut self, from: Process, target: u32) {
        self.0.landed(from, target);
    }

    fn sent(&mut self, to: Process, source: u32) {
        self.0.sent(to, source);
    }

    fn lost(&mut self, peer: Process, cause: Error) {
        self.0.lost(peer, cause);
    }

    fn warn(&mut self, warning: &str) {
        crate::failure::line::warn_once(warning);
    }
}
