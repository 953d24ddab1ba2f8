//! A slice of the chaos run. `cargo xtask conformance chaos` has the whole.

use tests::{dist, skip};
use xtask::chaos::Chaos;

#[test]
fn faults_at_random_moments_leave_no_hang_no_wrong_result_and_no_remains() {
    match Chaos::prepare(dist()) {
        Ok(chaos) => _ = chaos.run(0..40).unwrap_or_else(|error| panic!("{error:#}")),
        Err(why) => skip(format_args!("{why:#}")),
    }
}
