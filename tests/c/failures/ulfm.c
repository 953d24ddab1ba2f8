/* `ulfm CASE SEED`, on six ranks: the calls that let a job outlive its ranks. Without arguments it
 * lists the cases. */
#include "failure.h"

#include <fcntl.h>
#include <pthread.h>

static unsigned seed;
static char data[LONG_BYTES];

static int failed_in(MPI_Comm comm) {
    MPI_Group group;
    WORKS(MPIX_Comm_get_failed(comm, &group));
    return mask_of_group(group);
}

static int acknowledge(MPI_Comm comm, int most) {
    int acknowledged = -1;
    WORKS(MPIX_Comm_ack_failed(comm, most, &acknowledged));
    return acknowledged;
}

static int is_revoked(MPI_Comm comm) {
    int flag = -1;
    WORKS(MPIX_Comm_is_revoked(comm, &flag));
    return flag;
}

static MPI_Comm copy_of_world(void) {
    MPI_Comm comm;
    WORKS(MPI_Comm_dup(WORLD, &comm));
    return comm;
}

/* Each rank clears its own bit, so the result shows who took part. */
static void check_agreement(MPI_Comm comm, int error_class, int voters) {
    int flag = ~(1 << rank);
    FAILS(MPIX_Comm_agree(comm, &flag), error_class);
    CHECK_EQ(~flag, voters);
}

static void check_shrinks_to(MPI_Comm comm, int mask) {
    MPI_Comm shrunk;
    WORKS(MPIX_Comm_shrink(comm, &shrunk));
    CHECK(!is_revoked(shrunk) && failed_in(shrunk) == 0);
    check_members(shrunk, mask);
    check_agreement(shrunk, MPI_SUCCESS, mask);
    WORKS(MPI_Comm_free(&shrunk));
}

static void nothing_fails(void) {
    CHECK(failed_in(WORLD) == 0 && acknowledge(WORLD, size) == 0 && !is_revoked(WORLD));
    for (int i = 0; i < 50; i++)
        check_agreement(WORLD, MPI_SUCCESS, everyone());
    check_shrinks_to(WORLD, everyone());
    check_agreement(MPI_COMM_SELF, MPI_SUCCESS, 1 << rank);
    check_shrinks_to(MPI_COMM_SELF, 1 << rank);
}

static void revoking_ends_what_waits_and_what_follows(void) {
    MPI_Comm comm = copy_of_world(), spared = copy_of_world();
    MPI_Request request;
    int code = MPIX_ERR_REVOKED;
    WORKS(MPI_Irecv(NULL, 0, MPI_INT, left, 3, comm, &request));
    WORKS(MPI_Barrier(WORLD));
    double called = now();
    if (rank == 0) {
        nap(20000);
        create_file("revoked");
        WORKS(MPIX_Comm_revoke(comm));
        /* The news must travel although this rank makes no further call. */
        for (int other = 1; other < size; other++)
            await_event(event_of("heard", other));
    } else {
        code = rank == 1   ? MPI_Recv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, IGNORE)
               : rank == 2 ? MPI_Send(data, LONG_BYTES, MPI_BYTE, 3, 1, comm)
               : rank == 3 ? MPI_Probe(4, 2, comm, IGNORE)
                           : MPI_Barrier(comm);
        check_prompt(called, "revoked");
        create_file(event_of("heard", rank));
    }
    FAILS(code, MPIX_ERR_REVOKED);
    FAILS(MPI_Wait(&request, IGNORE), MPIX_ERR_REVOKED);
    CHECK(is_revoked(comm) && !is_revoked(spared) && !is_revoked(WORLD));
    FAILS(MPI_Send(data, 1, MPI_BYTE, right, 0, comm), MPIX_ERR_REVOKED);
    FAILS(MPI_Bcast(data, 1, MPI_BYTE, 0, comm), MPIX_ERR_REVOKED);
    WORKS(MPIX_Comm_revoke(comm));
    check_members(spared, everyone());
    check_agreement(comm, MPI_SUCCESS, everyone());
    check_shrinks_to(comm, everyone());
    WORKS(MPI_Comm_free(&comm));
}

static void revoking_ends_partitioned_transfers(void) {
    MPI_Comm comm = copy_of_world();
    MPI_Request request;
    if (rank % 2)
        WORKS(MPI_Precv_init(data, 2, 8, MPI_BYTE, rank - 1, 0, comm, MPI_INFO_NULL, &request));
    else
        WORKS(MPI_Psend_init(data, 2, 8, MPI_BYTE, rank + 1, 0, comm, MPI_INFO_NULL, &request));
    WORKS(MPI_Start(&request));
    if (rank % 2 == 0)
        WORKS(MPI_Pready(0, request));
    WORKS(MPI_Barrier(WORLD));
    if (rank == 0)
        WORKS(MPIX_Comm_revoke(comm));
    FAILS(MPI_Wait(&request, IGNORE), MPIX_ERR_REVOKED);
}

static void a_revocation_reaches_ranks_that_have_yet_to_make_the_communicator(void) {
    MPI_Comm comm;
    MPI_Request request;
    WORKS(MPI_Comm_idup(WORLD, &comm, &request));
    if (rank != 2)
        nap(50000);
    WORKS(MPI_Wait(&request, IGNORE));
    if (rank == 2)
        WORKS(MPIX_Comm_revoke(comm));
    FAILS(MPI_Recv(data, 1, MPI_BYTE, left, 0, comm, IGNORE), MPIX_ERR_REVOKED);
}

static void a_revocation_gets_past_the_dead(void) {
    MPI_Comm comm = copy_of_world();
    const int living = 1 << 0 | 1 << 3;
    lose(living >> rank & 1 ? NOBODY : rank);
    if (rank == 0) {
        await_event(event_of("died", 1));
        WORKS(MPIX_Comm_revoke(comm));
    }
    FAILS(MPI_Recv(data, 1, MPI_BYTE, 3 - rank, 0, comm, IGNORE), MPIX_ERR_REVOKED);
    check_shrinks_to(comm, living);
}

static void wildcards_wait_for_an_acknowledgement(void) {
    MPI_Comm comm = copy_of_world();
    MPI_Request request;
    MPI_Status status;
    int got = -1, done = 0;
    WORKS(MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &request));
    lose(5);
    double called = now();
    if (rank % 2)
        FAILS(MPI_Recv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 2, comm, IGNORE), FAILED);
    FAILS(MPI_Wait(&request, IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    check_prompt(called, event_of("died", 5));
    FAILS(MPI_Test(&request, &done, IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    FAILS(MPI_Waitall(1, &request, &status), MPI_ERR_IN_STATUS);
    FAILS(status.MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
    CHECK(request != MPI_REQUEST_NULL && !done);
    FAILS(MPI_Recv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 2, comm, IGNORE), FAILED);

    CHECK_EQ(acknowledge(comm, size), 1);
    WORKS(MPI_Test(&request, &done, IGNORE));
    check_agreement(comm, MPI_SUCCESS, everyone() & ~(1 << 5));
    for (int tag = 1; tag <= 2; tag++)
        WORKS(MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 5, tag, comm));
    WORKS(MPI_Wait(&request, &status));
    CHECK(got == (rank + 4) % 5 && status.MPI_SOURCE == got);
    WORKS(MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, 2, comm, IGNORE));
    /* It was acknowledged on one communicator only. */
    FAILS(MPI_Recv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 2, WORLD, IGNORE), FAILED);
}

static void a_communicator_without_the_dead_is_untouched(void) {
    MPI_Comm half;
    int got = -1;
    WORKS(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    lose(1);
    notice(1);
    CHECK_EQ(failed_in(half), rank % 2 ? 1 << 1 : 0);
    if (rank % 2)
        return;
    WORKS(MPI_Sendrecv(&rank, 1, MPI_INT, (rank / 2 + 1) % 3, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE,
                       0, half, IGNORE));
    CHECK_EQ(got, (rank + 4) % 6);
    check_members(half, 025);
    check_agreement(half, MPI_SUCCESS, 025);
}

static void failures_are_listed_and_acknowledged_in_order(void) {
    MPI_Group group, world;
    lose(4);
    notice(4);
    CHECK(failed_in(WORLD) == 1 << 4 && acknowledge(WORLD, 0) == 0);
    WORKS(MPIX_Comm_failure_get_acked(WORLD, &group));
    CHECK_EQ(mask_of_group(group), 0);
    create_file(event_of("looked", rank));
    if (rank == 1) {
        for (int other = 0; other < size; other++)
            await_event(event_of(other == 4 ? "died" : "looked", other));
        die();
    }
    notice(1);
    int places[2] = {0, 1}, ranks[2];
    WORKS(MPIX_Comm_get_failed(WORLD, &group));
    MPI_Comm_group(WORLD, &world);
    WORKS(MPI_Group_translate_ranks(group, 2, places, world, ranks));
    CHECK(ranks[0] == 4 && ranks[1] == 1);

    CHECK(acknowledge(WORLD, 1) == 1 && acknowledge(WORLD, 0) == 1);
    WORKS(MPIX_Comm_failure_get_acked(WORLD, &group));
    CHECK_EQ(mask_of_group(group), 1 << 4);
    FAILS(MPI_Recv(data, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, IGNORE), FAILED);
    WORKS(MPIX_Comm_failure_ack(WORLD));
    CHECK_EQ(acknowledge(WORLD, 0), 2);
    check_agreement(WORLD, MPI_SUCCESS, everyone() & ~(1 << 4 | 1 << 1));
}

static void agreement_fails_until_all_have_acknowledged(void) {
    const int living = everyone() & ~1;
    lose(0);
    double called = now();
    check_agreement(WORLD, FAILED, living);
    check_prompt(called, event_of("died", 0));
    CHECK_EQ(failed_in(WORLD), 1);
    if (rank != 3)
        acknowledge(WORLD, size);
    check_agreement(WORLD, FAILED, living);
    acknowledge(WORLD, size);
    check_agreement(WORLD, MPI_SUCCESS, living);
}

static void agreement_and_shrinking_need_not_block(void) {
    MPI_Comm comm = copy_of_world(), shrunk;
    MPI_Request requests[3];
    const int living = everyone() & ~(1 << 2);
    int flags[2] = {~(1 << rank), rank == 5 ? 6 : 3};
    lose(2);
    WORKS(MPIX_Comm_iagree(WORLD, &flags[0], &requests[0]));
    WORKS(MPIX_Comm_ishrink(comm, &shrunk, &requests[1]));
    WORKS(MPIX_Comm_iagree(WORLD, &flags[1], &requests[2]));
    /* Rank 1 starts them all before this returns, or never. */
    if (rank < 2)
        WORKS(MPI_Sendrecv(NULL, 0, MPI_INT, !rank, 0, NULL, 0, MPI_INT, !rank, 0, WORLD, IGNORE));
    FAILS(MPI_Wait(&requests[2], IGNORE), FAILED);
    WORKS(MPI_Wait(&requests[1], IGNORE));
    FAILS(MPI_Wait(&requests[0], IGNORE), FAILED);
    CHECK(~flags[0] == living && flags[1] == 2);
    check_members(shrunk, living);
}

static void an_intercommunicator_agrees_and_shrinks(void) {
    MPI_Comm half, inter, shrunk, merged;
    MPI_Group remote;
    const int living = everyone() & ~1, own = rank < 3 ? 007 : 070;
    WORKS(MPI_Comm_split(WORLD, rank / 3, 0, &half));
    WORKS(MPI_Intercomm_create(half, 0, WORLD, rank < 3 ? 3 : 0, 7, &inter));
    MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
    /* Each side learns the flags of the other. */
    check_agreement(inter, MPI_SUCCESS, everyone() & ~own);
    lose(0);
    check_agreement(inter, FAILED, living & ~own);
    if (rank == 4)
        WORKS(MPIX_Comm_revoke(inter));
    FAILS(MPI_Recv(data, 1, MPI_BYTE, 2, 0, inter, IGNORE), MPIX_ERR_REVOKED);
    WORKS(MPIX_Comm_shrink(inter, &shrunk));
    WORKS(MPI_Comm_remote_group(shrunk, &remote));
    CHECK(mask_of(shrunk) == (living & own) && mask_of_group(remote) == (living & ~own));
    WORKS(MPI_Intercomm_merge(shrunk, rank >= 3, &merged));
    check_members(merged, living);
}

static void the_job_shrinks_to_one_rank_lowest_first(void) {
    MPI_Comm comm = copy_of_world(), shrunk;
    for (int victim = 0; victim < size - 1; victim++) {
        if (rank == victim)
            die();
        CHECK(MPI_Barrier(comm) != MPI_SUCCESS);
        WORKS(MPIX_Comm_revoke(comm));
        WORKS(MPIX_Comm_shrink(comm, &shrunk));
        WORKS(MPI_Comm_free(&comm));
        comm = shrunk;
        /* The next victim may have left it already, and died. */
        CHECK_EQ(mask_of(comm), everyone() & ~((2 << victim) - 1));
    }
    check_members(comm, 1 << rank);
}

static void *die_soon(void *microseconds) {
    nap(*(long *)microseconds);
    die();
}

/* Three ranks die at moments of the seed's choosing: with an even seed, the lowest first. */
static int doom_three(void) {
    static long microseconds;
    int doomed = 0;
    const int lowest_first = seed % 2 == 0;
    long delay = rand_r(&seed) % 5000;
    WORKS(MPI_Barrier(WORLD));
    lose(NOBODY);
    for (int other = 0; other < size; other++)
        await_event(event_of("here", other));
    for (int i = 0; i < 3; i++, delay += rand_r(&seed) % 3000) {
        int victim = lowest_first ? i : rand_r(&seed) % size;
        while (doomed >> victim & 1)
            victim = (victim + 1) % size;
        doomed |= 1 << victim;
        if (rank == victim) {
            pthread_t thread;
            microseconds = delay;
            CHECK_EQ(pthread_create(&thread, NULL, die_soon, &microseconds), 0);
        }
    }
    return doomed;
}

static void check_same_history(MPI_Comm comm, unsigned history) {
    unsigned least;
    WORKS(MPI_Allreduce(&history, &least, 1, MPI_UNSIGNED, MPI_MIN, comm));
    CHECK_EQ(history, least);
}

static void ranks_die_during_agreement(void) {
    const int living = everyone() & ~doom_three();
    unsigned history = 0;
    for (int voters = 0, error_class = FAILED; voters != living || error_class == FAILED;) {
        int flag = ~(1 << rank);
        error_class = class_of(MPIX_Comm_agree(WORLD, &flag));
        voters = ~flag;
        CHECK((error_class == MPI_SUCCESS || error_class == FAILED) && (voters & living) == living);
        history = history * 31 + (unsigned)(voters * 2 + (error_class == FAILED));
        if (error_class == FAILED)
            acknowledge(WORLD, size);
    }
    MPI_Comm shrunk;
    WORKS(MPIX_Comm_shrink(WORLD, &shrunk));
    check_same_history(shrunk, history);
}

static void ranks_die_during_shrinking(void) {
    MPI_Comm comm = copy_of_world(), shrunk;
    const int living = everyone() & ~doom_three();
    unsigned history = 0;
    while (mask_of(comm) != living) {
        WORKS(MPIX_Comm_shrink(comm, &shrunk));
        WORKS(MPI_Comm_free(&comm));
        comm = shrunk;
        CHECK_EQ(mask_of(comm) & living, living);
        history = history * 31 + (unsigned)mask_of(comm);
    }
    check_same_history(comm, history);
    check_members(comm, living);
}

/* The survivors keep in step by it, whatever else fails on some of them. */
static int only_these_are_left(int living) {
    int flag = ~(1 << rank);
    MPIX_Comm_agree(WORLD, &flag);
    return ~flag == living;
}

static int has_worked(int code) {
    if (code != MPI_SUCCESS)
        FAILS(code, FAILED);
    return code == MPI_SUCCESS;
}

/* A fence may fail, but one that succeeds has brought the data. */
static void ranks_die_during_fences(void) {
    MPI_Win win;
    static int memory;
    int *own = &memory;
    if (seed / 2 % 2)
        WORKS(MPI_Win_create(own, sizeof *own, 1, MPI_INFO_NULL, WORLD, &win));
    else
        WORKS(MPI_Win_allocate(sizeof *own, 1, MPI_INFO_NULL, WORLD, &own, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    const int living = everyone() & ~doom_three();
    for (int round = 1; !only_these_are_left(living); round++) {
        int is_open = has_worked(MPI_Win_fence(0, win));
        if (is_open)
            has_worked(MPI_Put(&round, 1, MPI_INT, right, 0, 1, MPI_INT, win));
        if (has_worked(MPI_Win_fence(0, win)) && is_open)
            CHECK_EQ(*own, round);
    }
}

/* The ranks' blocks take turns in the file, so that they pass through other ranks. A call may fail,
 * but one that succeeds has moved all of its bytes. */
static void ranks_die_during_collective_io(void) {
    enum { BLOCK = 100, BLOCKS = 200, BYTES = BLOCK * BLOCKS };
    static unsigned char stored[BYTES + GUARD_BYTES];
    MPI_File file;
    MPI_Info info;
    MPI_Datatype blocks;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_write", "enable");
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_Info_set(info, "cb_nodes", "3");
    MPI_Info_set(info, "cb_buffer_size", "16384");
    MPI_Type_vector(BLOCKS, BLOCK, BLOCK * size, MPI_BYTE, &blocks);
    MPI_Type_commit(&blocks);
    WORKS(MPI_File_open(WORLD, "data", MPI_MODE_RDWR | MPI_MODE_CREATE, info, &file));
    WORKS(MPI_File_set_view(file, rank * BLOCK, MPI_BYTE, blocks, "native", info));
    const int plain = open("data", O_RDONLY), living = everyone() & ~doom_three();
    memset(stored, BLANK, sizeof stored);
    for (int round = 0, is_over = 0; !is_over; round++) {
        unsigned char *out = pattern(round + rank, BYTES), *in = blank(BYTES);
        int is_written = has_worked(MPI_File_write_at_all(file, 0, out, BYTES, MPI_BYTE, IGNORE));
        only_these_are_left(living);
        for (int i = 0; is_written && i < BLOCKS; i++)
            CHECK_EQ(pread(plain, stored + i * BLOCK, BLOCK, (i * size + rank) * BLOCK), BLOCK);
        if (is_written)
            CHECK_PATTERN(stored, round + rank, BYTES);
        if (has_worked(MPI_File_read_at_all(file, 0, in, BYTES, MPI_BYTE, IGNORE)) && is_written)
            CHECK_PATTERN(in, round + rank, BYTES);
        is_over = only_these_are_left(living);
        free(out);
        free(in);
    }
}

static int handled_class;

static void note(MPI_Comm *comm, int *code, ...) {
    handled_class = class_of(*code);
    MPIX_Comm_revoke(*comm);
}

static void a_handler_hears_of_the_death_and_may_revoke(void) {
    MPI_Comm comm = copy_of_world();
    MPI_Errhandler handler;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    lose(3);
    int code = MPI_Recv(data, 1, MPI_BYTE, left, 0, comm, IGNORE);
    CHECK_EQ(handled_class, class_of(code));
    CHECK_EQ(handled_class, rank == 4 ? FAILED : MPIX_ERR_REVOKED);
    MPI_Error_string(code, text, &length);
    CHECK(strstr(text, rank == 4 ? "rank 3" : "revoked"));
    check_shrinks_to(comm, everyone() & ~(1 << 3));
}

#define CASE(name) {#name, name}

static const struct {
    const char *name;
    void (*test)(void);
} CASES[] = {
    CASE(nothing_fails),
    CASE(revoking_ends_what_waits_and_what_follows),
    CASE(revoking_ends_partitioned_transfers),
    CASE(a_revocation_reaches_ranks_that_have_yet_to_make_the_communicator),
    CASE(a_revocation_gets_past_the_dead),
    CASE(wildcards_wait_for_an_acknowledgement),
    CASE(a_communicator_without_the_dead_is_untouched),
    CASE(failures_are_listed_and_acknowledged_in_order),
    CASE(agreement_fails_until_all_have_acknowledged),
    CASE(agreement_and_shrinking_need_not_block),
    CASE(an_intercommunicator_agrees_and_shrinks),
    CASE(the_job_shrinks_to_one_rank_lowest_first),
    CASE(ranks_die_during_agreement),
    CASE(ranks_die_during_shrinking),
    CASE(ranks_die_during_fences),
    CASE(ranks_die_during_collective_io),
    CASE(a_handler_hears_of_the_death_and_may_revoke),
};

int main(int argc, char **argv) {
    int chosen = 0;
    if (argc == 1) {
        for (int i = 0; i < LENGTH(CASES); i++)
            puts(CASES[i].name);
        return 0;
    }
    CHECK_EQ(argc, 3);
    while (strcmp(CASES[chosen].name, argv[1]) != 0)
        CHECK(++chosen < LENGTH(CASES));
    current_case = argv[1];
    seed = (unsigned)atoi(argv[2]);
    start_returning_errors();
    CHECK_EQ(size, 6);
    CASES[chosen].test();
    return survive();
}
