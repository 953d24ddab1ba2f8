//! Intel's IMB programs, ScaLAPACK's tests, parallel HDF5, HPCC, and NetPIPE in each of its modes.
//! NetPIPE's `-z` is left out: it takes -1 for `MPI_ANY_SOURCE`, and hangs on MPICH itself, where
//! that is `MPI_PROC_NULL`.

use std::process::Command;

use tests::Job;
use tests::suites::Setup;

const LARGEST: usize = 8 << 20;

/// IMB's own iteration counts, cut only where one size would take over a fifth of a second.
fn imb(setup: Setup) {
    setup.imb("IMB-MPI1", "-time 0.2");
}

fn imb_nbc(setup: Setup) {
    setup.imb("IMB-NBC", "-iter 10 -msglog 0:20 -npmin 99");
}

fn imb_rma(setup: Setup) {
    // With `-npmin` it leaves out the atomics, on any MPI.
    setup.imb("IMB-RMA", "-iter 10 -msglog 0:20");
}

fn scalapack(setup: Setup) {
    ["xdlu", "xdqr", "xdllt"].into_iter().for_each(|driver| setup.scalapack(driver));
}

fn scalapack_for_open_mpi(setup: Setup) {
    scalapack(setup.for_open_mpi());
}

fn blacs(setup: Setup) {
    for setup in [setup, setup.for_open_mpi()] {
        ["xCbtest", "xFbtest"].into_iter().for_each(|tester| setup.blacs(tester));
    }
}

fn netpipe_for_open_mpi(setup: Setup) {
    netpipe(setup.for_open_mpi());
}

fn netpipe(setup: Setup) {
    setup.netpipe(LARGEST, "");
}

fn netpipe_preposted(setup: Setup) {
    setup.netpipe(LARGEST, "-a -n 100");
}

fn netpipe_synchronous(setup: Setup) {
    setup.netpipe(LARGEST, "-S -n 100");
}

tests::on_each_launcher_and_transport! {
    1200 seconds;
    imb_completes_at_2_ranks: 2 ranks, imb;
    imb_completes_at_3_ranks: 3 ranks, imb;
    imb_completes_at_4_ranks: 4 ranks, imb;
    imb_nbc_completes: 3 ranks, imb_nbc;
    imb_rma_completes: 3 ranks, imb_rma;
    scalapack_factors_by_lu_qr_and_cholesky: 4 ranks, scalapack;
    scalapack_for_open_mpi_factors_too: 4 ranks, scalapack_for_open_mpi;
    blacs_testers_find_no_failure: 4 ranks, blacs;
    hpcc_succeeds: 4 ranks, Setup::hpcc;
    netpipe_for_open_mpi_passes: 2 ranks, netpipe_for_open_mpi;
    hdf5_reads_back_a_parallel_write: 4 ranks, Setup::hdf5;
    netpipe_passes: 2 ranks, netpipe;
    netpipe_passes_with_preposted_receives: 2 ranks, netpipe_preposted;
    netpipe_passes_with_synchronous_sends: 2 ranks, netpipe_synchronous;
}

/// Their C++ libraries ask other things of the C library than that of Debian's older MPICH.
#[test]
fn the_old_cxx_api_runs_through_the_libraries_of_mpich_5_and_mvapich() {
    for (name, version) in [("mpich", "5.0.2"), ("mvapich", "4.1")] {
        let prefix = xtask::provision::conda_package(name, version).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let (mut cxx, program) = (Command::new("c++"), folder.path().join("old_api"));
        cxx.arg(xtask::root().join("tests/cxx/old_api.cc")).arg("-o").arg(&program);
        cxx.arg("-I").arg(prefix.join("include")).arg("-L").arg(prefix.join("lib"));
        cxx.args(["-lmpicxx", "-lmpi", "-Xlinker", "-rpath", "-Xlinker"]).arg(prefix.join("lib"));
        xtask::capture(&mut cxx).unwrap();
        assert_eq!(Job::new(program).ranks(3).run().success().stdout, "passed\n", "{name}");
    }
}
