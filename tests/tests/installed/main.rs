//! Keel as people get it. `cargo xtask conformance package/` has the ways that build it afresh.

mod build_systems;
mod contents;
mod packages;
