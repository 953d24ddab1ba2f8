//! One test suite for every transport. In a test file, write `btl::conformance_suite!(Tcp);`.
//!
//! The ranks of a test are threads of one process. Every wait in the suite sleeps on
//! [`wake_fd`](crate::Endpoint::wake_fd), so a lost wake-up anywhere fails a test. A transport's
//! own tests may use [`run`] and [`Rank`] as well.

pub mod cases;
mod job;
mod ledger;
mod rank;

pub use job::{PATIENCE, run, run_with};
pub use ledger::{Item, Ledger};
pub use rank::Rank;

/// Defines the suite's tests, in a module `conformance`, for one [`Component`](crate::Component).
#[macro_export]
macro_rules! conformance_suite {
    ($component:ty) => {
        $crate::conformance_suite! {
            $component:
            frames_of_every_size_arrive_whole_and_in_order
            a_sender_is_refused_in_the_end_and_loses_nothing
            both_directions_flow_at_once
            all_ranks_make_first_contact_at_the_same_instant
            direct_transfers_keep_their_place_among_frames
            a_pause_loses_nothing_and_needs_no_wake_up
            a_frame_arrives_from_a_peer_that_was_never_reached
            a_burst_leaves_once_nothing_is_unsent
            an_arrival_wakes_an_armed_receiver
            the_promise_of_arm_outlasts_posts_and_polls
            room_wakes_an_armed_sender
            an_idle_endpoint_can_sleep
            no_poll_is_needed_while_it_is_quiet
            closing_delivers_everything
            an_unused_endpoint_closes_alone
            the_end_of_a_watched_peer_is_reported_and_told_from_its_leaving
            abandoning_a_peer_delivers_its_last_frames_and_spares_the_others
        }
    };
    ($component:ty: $($case:ident)+) => {
        mod conformance {
            use super::*;
            $(
                #[test]
                fn $case() {
                    $crate::conformance::cases::$case::<$component>();
                }
            )+
        }
    };
}
