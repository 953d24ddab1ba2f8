//! Programs that were compiled against other MPIs run on Keel. `matrix` runs them at length.

use tests::suites::Setup;

fn imb(setup: Setup) {
    setup.imb("IMB-MPI1", "-iter 5 -msglog 0:18");
}

fn netpipe(setup: Setup) {
    setup.netpipe(1 << 20, "-n 20");
}

fn netpipe_for_open_mpi(setup: Setup) {
    netpipe(setup.for_open_mpi());
}

tests::on_each_launcher_and_transport! {
    120 seconds;
    imb_completes_at_2_ranks: 2 ranks, imb;
    imb_completes_at_4_ranks: 4 ranks, imb;
    netpipe_passes_its_integrity_check: 2 ranks, netpipe;
    netpipe_for_open_mpi_passes_too: 2 ranks, netpipe_for_open_mpi;
}
