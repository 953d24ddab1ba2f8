/* Writes that do not fit. The folder is on a file system of 256 KiB, and there are three ranks. */
#include "file.h"

#include <signal.h>
#include <sys/resource.h>

enum { TOO_MANY = 100000 };
static int data[TOO_MANY];

static void a_full_disk_fails_every_form_of_write(void) {
    const char *const hints[] = {"", "cb_nodes 3 cb_buffer_size 50000", "romio_cb_write disable"};
    for (int nth = 0; nth < 2 * LENGTH(hints); nth++) {
        STEP("round %d", nth);
        MPI_File file = scratch(hints[nth / 2]);
        if (nth % 2)
            interleave(file, 0);
        MPI_Request request;
        FAILS(MPI_File_write(file, data, TOO_MANY, MPI_INT, IGNORE), MPI_ERR_NO_SPACE);
        FAILS(MPI_File_write_at_all(file, 0, data, TOO_MANY, MPI_INT, IGNORE), MPI_ERR_NO_SPACE);
        FAILS(MPI_File_write_ordered(file, data, TOO_MANY, MPI_INT, IGNORE), MPI_ERR_NO_SPACE);
        WORKS(MPI_File_iwrite_shared(file, data, TOO_MANY, MPI_INT, &request));
        FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE);
        WORKS(MPI_File_iwrite_at_all(file, 0, data, TOO_MANY, MPI_INT, &request));
        FAILS(MPI_Wait(&request, IGNORE), MPI_ERR_NO_SPACE);
        WORKS(MPI_File_write_at_all_begin(file, 0, data, TOO_MANY, MPI_INT));
        FAILS(MPI_File_write_at_all_end(file, data, IGNORE), MPI_ERR_NO_SPACE);
        FAILS(MPI_File_preallocate(file, sizeof data), MPI_ERR_NO_SPACE);

        /* With room again, the handle is as good as new. */
        WORKS(MPI_File_set_size(file, 0));
        WORKS(MPI_File_write_at_all(file, 0, data, 1000, MPI_INT, IGNORE));
        WORKS(MPI_File_close(&file));
    }
}

/* Only the aggregator has the limit, and only rank 1 has data beyond it. */
static void an_aggregators_error_reaches_the_ranks_that_it_concerns(void) {
    const MPI_Offset limit = (MPI_Offset)1 << 32;
    struct rlimit limits = {limit, limit};
    signal(SIGXFSZ, SIG_IGN);
    CHECK(rank > 0 || setrlimit(RLIMIT_FSIZE, &limits) == 0);
    MPI_File file = scratch("cb_buffer_size 4096");
    interleave(file, limit - 12000);
    data[999] = 10 + rank;
    int code = MPI_File_write_all(file, data, rank == 1 ? 2000 : 1000, MPI_INT, IGNORE), stored;
    FAILS(code, rank == 1 ? MPI_ERR_IO : MPI_SUCCESS);
    CHECK(peek(&stored, 4, limit - 12 + 4 * rank) == 4 && stored == 10 + rank);
    WORKS(MPI_File_close(&file));
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_RETURN);
    RUN(a_full_disk_fails_every_form_of_write);
    RUN(an_aggregators_error_reaches_the_ranks_that_it_concerns);
    return finish();
}
