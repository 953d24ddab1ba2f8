/* Making, comparing and freeing communicators. */
#include "check.h"

static int compare(MPI_Comm a, MPI_Comm b) {
    int result = -1;
    MPI_Comm_compare(a, b, &result);
    return result;
}

/* Checks that `comm` holds the world ranks first, first + step, ... and that it works; frees it. */
static void check_members(MPI_Comm comm, int first, int step, int members) {
    int me = -1, ranks = -1, *all = blank(size * sizeof *all);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    CHECK_EQ(ranks, members);
    CHECK_EQ(first + me * step, rank);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, comm);
    for (int i = 0; i < members; i++)
        CHECK_EQ(all[i], first + i * step);
    pass_around(comm, 0, 10);
    pass_around(comm, 0, 100000);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
    free(all);
}

static void a_duplicate_keeps_its_messages_apart(void) {
    MPI_Comm copy;
    MPI_Request receive;
    int in = -1;
    MPI_Comm_dup(WORLD, &copy);
    CHECK_EQ(compare(WORLD, WORLD), MPI_IDENT);
    CHECK_EQ(compare(WORLD, copy), MPI_CONGRUENT);
    CHECK_EQ(compare(WORLD, MPI_COMM_SELF), size == 1 ? MPI_CONGRUENT : MPI_UNEQUAL);
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
    check_members(copy, 0, 1, size);
    MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK_EQ(in, left);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    check_members(copy, rank, 1, 1);
}

static void a_split_orders_by_key_and_then_by_rank(void) {
    MPI_Comm reversed, comm;
    MPI_Comm_split(WORLD, 1000 * (rank % 3), 7, &comm);
    check_members(comm, rank % 3, 3, (size + 2 - rank % 3) / 3);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    CHECK_EQ(compare(WORLD, reversed), size == 1 ? MPI_CONGRUENT : MPI_SIMILAR);
    MPI_Comm_split(reversed, rank % 2, 0, &comm);
    int highest = size - 1 - (size - 1 - rank) % 2;
    check_members(comm, highest, -2, highest / 2 + 1);
    check_members(reversed, size - 1, -1, size);
}

static void an_undefined_colour_gives_no_communicator(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 4, 0, &comm);
    if (rank == 0)
        CHECK(comm == MPI_COMM_NULL);
    else
        check_members(comm, 1, 1, size - 1);
}

static void create_follows_its_group(void) {
    MPI_Group world, group;
    MPI_Comm comm;
    int highest = size - 1 - (size - 1 - rank) % 2, range[1][3] = {{highest, 0, -2}};
    MPI_Comm_group(WORLD, &world);
    MPI_Group_range_incl(world, 1, range, &group);
    /* First the odd and the even ranks each name their own group; then only the even ones do. */
    MPI_Comm_create(WORLD, group, &comm);
    check_members(comm, highest, -2, highest / 2 + 1);
    MPI_Comm_create(WORLD, rank % 2 ? MPI_GROUP_EMPTY : group, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    if (rank % 2)
        CHECK(comm == MPI_COMM_NULL);
    else
        check_members(comm, highest, -2, highest / 2 + 1);
}

static void ranks_that_have_made_different_numbers_still_agree(void) {
    MPI_Comm own[8], shared;
    for (int i = 0; i < rank % LENGTH(own); i++)
        MPI_Comm_dup(MPI_COMM_SELF, &own[i]);
    MPI_Comm_dup(WORLD, &shared);
    check_members(shared, 0, 1, size);
    for (int i = 0; i < rank % LENGTH(own); i++)
        check_members(own[i], rank, 1, 1);
}

static void requests_outlive_their_communicator(void) {
    enum { BYTES = 200000 };
    unsigned char *out = pattern(rank, BYTES), *in = blank(BYTES);
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(in, BYTES, MPI_BYTE, MPI_ANY_SOURCE, 0, comm, &requests[0]);
    MPI_Isend(out, BYTES, MPI_BYTE, right, 0, comm, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Waitall(2, requests, statuses);
    CHECK_STATUS(statuses[0], left, 0, MPI_BYTE, BYTES);
    CHECK_PATTERN(in, left, BYTES);
    check_members(comm, size - 1, -1, size);
    free(out);
    free(in);
}

/* One in a hundred spans the job. The rest need no messages to make, which keeps this short. */
static void a_hundred_thousand_can_live_at_once(void) {
    enum { COMMS = 100000, SPACING = 100 };
    static MPI_Comm comms[COMMS];
    static MPI_Request receives[COMMS / SPACING];
    static int in[COMMS / SPACING];
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_dup(i % SPACING ? MPI_COMM_SELF : WORLD, &comms[i]);
    for (int i = 0; i < LENGTH(in); i++)
        MPI_Irecv(&in[i], 1, MPI_INT, left, 0, comms[i * SPACING], &receives[i]);
    for (int i = LENGTH(in) - 1; i >= 0; i--)
        MPI_Send(&i, 1, MPI_INT, right, 0, comms[i * SPACING]);
    for (int i = 0; i < LENGTH(in); i++) {
        MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
        CHECK_EQ(in[i], i);
    }
    pass_around(comms[COMMS - 1], 0, 10);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

/* The ranks and the tag of the second are those of the first, and then its place among copies. */
static void a_copy_of_one_created_from_a_group_is_none_from_a_larger_group(void) {
    MPI_Group world, group;
    MPI_Comm made[2], copies[2];
    if (size < 3 || rank > 2)
        return;
    MPI_Comm_group(WORLD, &world);
    for (int i = rank == 2; i < 2; i++) {
        MPI_Group_incl(world, 2 + i, (int[]){0, 1, 2}, &group);
        MPI_Comm_create_group(WORLD, group, 2 - i, &made[i]);
    }
    for (int i = 0; rank < 2 && i < 2; i++)
        MPI_Comm_dup(made[0], &copies[i]);
    for (int i = 0; rank < 2 && i < 2; i++) {
        int value = i;
        if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 1, 0, i == 0 ? made[1] : copies[1]);
        else
            MPI_Recv(&value, 1, MPI_INT, 0, 0, i == 0 ? copies[1] : made[1], MPI_STATUS_IGNORE);
        CHECK_EQ(value, rank == 0 ? i : 1 - i);
    }
}

int main(void) {
    start();
    RUN(a_duplicate_keeps_its_messages_apart);
    RUN(a_split_orders_by_key_and_then_by_rank);
    RUN(an_undefined_colour_gives_no_communicator);
    RUN(create_follows_its_group);
    RUN(a_copy_of_one_created_from_a_group_is_none_from_a_larger_group);
    RUN(ranks_that_have_made_different_numbers_still_agree);
    RUN(requests_outlive_their_communicator);
    RUN(a_hundred_thousand_can_live_at_once);
    return finish();
}
