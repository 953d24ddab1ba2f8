/* `link HOW`, on four ranks: ranks 1 and 2 talk while the test harms the network between them.
 *
 *   fatal     with the default handler, until the file `enough` appears
 *   returning until an error, within 2 s of the file `struck`; then all shrink the world
 *   quiet     the same, but after one exchange both only wait to receive
 *   stopped   rank 2 stops itself, and rank 1 fills the socket
 *   busy      the same, but rank 2 computes until `enough` appears */
#include "failure.h"

enum { BYTES = 1000 };

static int exchange(int round, int *goes_on) {
    unsigned char *out = pattern(round, BYTES), *in = blank(BYTES);
    MPI_Status status;
    int wish = access("enough", F_OK) != 0;
    int code = MPI_Sendrecv(out, BYTES, MPI_BYTE, 3 - rank, wish, in, BYTES, MPI_BYTE, 3 - rank,
                            MPI_ANY_TAG, WORLD, &status);
    if (code == MPI_SUCCESS)
        CHECK_PATTERN(in, round, BYTES);
    *goes_on = code == MPI_SUCCESS && wish && status.MPI_TAG;
    free(out);
    free(in);
    return code;
}

static int talk(void) {
    int code = MPI_SUCCESS;
    for (int round = 1, goes_on = 1; goes_on; round++, nap(1000))
        code = exchange(round, &goes_on);
    return code;
}

static void flood(void) {
    for (int i = 0; i < 20000; i++) {
        unsigned char *data = rank == 1 ? pattern(i, BYTES) : blank(BYTES);
        rank == 1 ? MPI_Send(data, BYTES, MPI_BYTE, 2, 0, WORLD)
                  : MPI_Recv(data, BYTES, MPI_BYTE, 1, 0, WORLD, IGNORE);
        CHECK_PATTERN(data, i, BYTES);
        free(data);
    }
}

/* A rank that was cut off stays, so that only the end of its grace can end it. */
static void regroup(void) {
    MPI_Comm shrunk;
    int flag = 1;
    if (MPIX_Comm_shrink(WORLD, &shrunk) != MPI_SUCCESS) {
        FAILS(MPIX_Comm_agree(WORLD, &flag), FAILED);
        FAILS(MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD), FAILED);
        FAILS(MPI_Send(NULL, 0, MPI_INT, left, 0, WORLD), FAILED);
        say("is cut off");
        linger();
    }
    int members;
    check_members(shrunk, mask_of(shrunk));
    MPI_Comm_size(shrunk, &members);
    printf("rank %d is one of %d\n", rank, members);
}

#define IS(name) (strcmp(argv[1], name) == 0)

int main(int argc, char **argv) {
    int goes_on;
    CHECK_EQ(argc, 2);
    const int regroups = IS("returning") || IS("quiet");
    regroups ? start_returning_errors() : start();
    CHECK_EQ(size, 4);
    const int talks = rank == 1 || rank == 2;
    if (talks)
        WORKS(exchange(0, &goes_on));
    announce();

    if (!talks) {
        /* Were they to wait in a call, a quiet job would be deadlocked. */
        await_event(regroups ? "struck" : "enough");
    } else if (regroups) {
        int code = IS("quiet") ? MPI_Recv(NULL, 0, MPI_INT, 3 - rank, 9, WORLD, IGNORE) : talk();
        FAILS(code, FAILED);
        check_prompt(0, "struck");
    } else if (IS("fatal")) {
        talk();
    } else {
        if (rank == 2 && IS("stopped"))
            raise(SIGSTOP);
        await_event(rank == 1 ? "flood" : "enough");
        flood();
    }
    if (regroups)
        regroup();
    return survive();
}
