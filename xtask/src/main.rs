use std::process::ExitCode;

use clap::Parser;

/// Builds, tests and measures Keel
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Builds a relocatable installation in target/dist
    Dist,
    /// Builds Keel and copies it into a folder
    Install(xtask::install::Options),
    /// Removes what `install` put into a folder
    Uninstall(xtask::install::Options),
    /// Builds a tarball, a Python wheel and a Debian package
    Package(xtask::package::Options),
    /// Builds Keel and runs an example on each transport
    Demo,
    /// Installs what the tests need, and runs all but the long ones
    Test,
    /// Runs the long suites
    Conformance(xtask::conformance::Options),
    /// Runs a command in an emulated machine that has a verbs device
    Guest(xtask::guest::Options),
    /// The guest's half of `conformance verbs/`
    #[command(hide = true)]
    InGuest(xtask::conformance::verbs::Cases),
    /// Feeds the parsers of outside bytes from libFuzzer
    Fuzz(xtask::fuzz::Options),
    /// Measures Keel beside four other MPIs
    Bench(xtask::bench::Options),
    /// Measures every message length with IMB, and draws docs/sweep.svg
    Sweep(xtask::bench::sweep::Options),
    /// Measures HPCC and mpi4py's suite beside the MPIs that they were built for
    Programs(xtask::bench::programs::Options),
    /// Runs the jobs on device memory and measures it, on a GPU if there is one
    Gpu(xtask::gpu::Options),
    /// Measures start-up, memory and descriptors at 16, 64 and 256 ranks
    Scale,
    /// Writes the generated pages of docs/
    Generate,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Dist => xtask::dist::build().map(|dist| println!("{}", dist.prefix.display())),
        Task::Install(options) => xtask::install::run(&options),
        Task::Uninstall(options) => xtask::install::remove(&options.prefix),
        Task::Package(options) => xtask::package::run(&options),
        Task::Demo => xtask::demo::run(),
        Task::Test => xtask::test::run(),
        Task::Conformance(options) => xtask::conformance::run(&options),
        Task::Guest(options) => match xtask::guest::run(&options) {
            Ok(code) => return code.into(),
            Err(error) => Err(error),
        },
        Task::InGuest(cases) => xtask::conformance::verbs::run_in_guest(&cases),
        Task::Fuzz(options) => xtask::fuzz::run(&options),
        Task::Bench(options) => xtask::bench::run(&options),
        Task::Sweep(options) => xtask::bench::sweep::run(&options),
        Task::Programs(options) => xtask::bench::programs::run(&options),
        Task::Gpu(options) => xtask::gpu::run(&options),
        Task::Scale => xtask::scale::run(),
        Task::Generate => xtask::generate::write(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
