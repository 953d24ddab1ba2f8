/* An intercommunicator between the even ranks and the odd ones. */
#include "check.h"

enum { MOST = 8 };

static MPI_Comm inter;
static int side, me, ours, theirs;

static int world_rank_of_remote(int remote) {
    return 2 * remote + !side;
}

static int remote_sum(void) {
    return theirs * (theirs - 1) + theirs * !side;
}

static void ranks_name_the_other_group(void) {
    int is_inter, local, remote, got;
    MPI_Comm_test_inter(inter, &is_inter);
    MPI_Comm_size(inter, &local);
    MPI_Comm_remote_size(inter, &remote);
    CHECK(is_inter && local == ours && remote == theirs);
    if (me < theirs) {
        MPI_Status status;
        MPI_Sendrecv(&rank, 1, MPI_INT, me, 3, &got, 1, MPI_INT, MPI_ANY_SOURCE, 3, inter, &status);
        CHECK_STATUS(status, me, 3, MPI_INT, 1);
        CHECK_EQ(got, world_rank_of_remote(me));
    }
}

static void a_root_serves_the_other_group(void) {
    for (int root_side = 0; root_side < 2; root_side++) {
        STEP("the root on side %d", root_side);
        /* The root is the last of its group. */
        int root = side != root_side ? theirs - 1 : me == ours - 1 ? MPI_ROOT : MPI_PROC_NULL;
        int one = rank, total = -1, many[MOST];
        MPI_Bcast(&one, 1, MPI_INT, root, inter);
        CHECK_EQ(one, side != root_side ? world_rank_of_remote(root) : rank);
        MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_SUM, root, inter);
        CHECK_EQ(total, root == MPI_ROOT ? remote_sum() : -1);
        MPI_Gather(&rank, 1, MPI_INT, many, 1, MPI_INT, root, inter);
        for (int i = 0; i < theirs && root == MPI_ROOT; i++)
            CHECK_EQ(many[i]++, world_rank_of_remote(i));
        MPI_Scatter(many, 1, MPI_INT, &one, 1, MPI_INT, root, inter);
        CHECK_EQ(one, rank + (side != root_side));
    }
}

static void each_group_gets_the_others_data(void) {
    int total, out[MOST * MOST], in[MOST];
    MPI_Request request;
    MPI_Iallreduce(&rank, &total, 1, MPI_INT, MPI_SUM, inter, &request);
    MPI_Allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, inter);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(total, remote_sum());
    for (int i = 0; i < theirs; i++)
        CHECK_EQ(in[i], world_rank_of_remote(i));

    for (int i = 0; i < LENGTH(out); i++)
        out[i] = rank + 100 * i;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, inter);
    for (int i = 0; i < theirs; i++)
        CHECK_EQ(in[i], world_rank_of_remote(i) + 100 * me);
    MPI_Reduce_scatter_block(out, in, theirs, MPI_INT, MPI_SUM, inter);
    for (int i = 0; i < theirs; i++)
        CHECK_EQ(in[i], remote_sum() + theirs * 100 * (me * theirs + i));
}

static void the_low_group_comes_first_in_a_merge(void) {
    MPI_Comm copy, merged;
    int place;
    MPI_Comm_dup(inter, &copy);
    MPI_Intercomm_merge(copy, !side, &merged);
    MPI_Comm_rank(merged, &place);
    CHECK_EQ(place, side ? me : theirs + me);
    pass_around(merged, 0, 100);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&copy);
}

static void a_split_needs_its_colour_on_both_sides(void) {
    MPI_Comm pair;
    MPI_Comm_split(inter, me, 0, &pair);
    CHECK_EQ(pair != MPI_COMM_NULL, me < theirs);
    if (me < theirs) {
        int got;
        MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, pair);
        CHECK_EQ(got, world_rank_of_remote(me));
        MPI_Comm_free(&pair);
    }
}

int main(void) {
    start();
    if (size == 1)
        return finish();
    CHECK(size <= MOST);
    side = rank % 2;
    me = rank / 2;
    ours = (size + !side) / 2;
    theirs = size - ours;
    MPI_Comm half;
    MPI_Comm_split(WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !side, 9, &inter);
    MPI_Comm_free(&half);
    RUN(ranks_name_the_other_group);
    RUN(a_root_serves_the_other_group);
    RUN(each_group_gets_the_others_data);
    RUN(the_low_group_comes_first_in_a_merge);
    RUN(a_split_needs_its_colour_on_both_sides);
    MPI_Comm_free(&inter);
    return finish();
}
