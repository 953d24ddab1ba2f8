/* Counts past the range of an int, in datatypes that take no memory. */
#include "check.h"

static const MPI_Count HUGE_COUNT = (1LL << 33) + 5;

static void a_huge_datatype_tells_its_size_only_to_large_forms(void) {
    int small;
    MPI_Count bytes, lower, extent;
    MPI_Datatype type;
    MPI_Type_vector_c(HUGE_COUNT, 1, 3, MPI_SHORT, &type);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &small);
    MPI_Type_size_c(type, &bytes);
    MPI_Type_get_extent_c(type, &lower, &extent);
    CHECK(small == MPI_UNDEFINED && bytes == 2 * HUGE_COUNT);
    CHECK(lower == 0 && extent == 6 * HUGE_COUNT - 4);
    MPI_Pack_size_c(2, type, WORLD, &bytes);
    CHECK(bytes >= 4 * HUGE_COUNT);

    MPI_Count integers, addresses, counts, types, given[3];
    MPI_Datatype inner;
    int combiner;
    MPI_Type_get_envelope_c(type, &integers, &addresses, &counts, &types, &combiner);
    CHECK(integers == 0 && addresses == 0 && counts == 3 && types == 1);
    CHECK_EQ(combiner, MPI_COMBINER_VECTOR);
    MPI_Type_get_contents_c(type, 0, 0, 3, 1, NULL, NULL, given, &inner);
    CHECK(given[0] == HUGE_COUNT && given[1] == 1 && given[2] == 3 && inner == MPI_SHORT);
    MPI_Type_free(&type);
}

/* A count cut to 32 bits would be 5, and truncate the message. */
static void a_receive_may_offer_a_huge_count(void) {
    unsigned char *out = pattern(rank, 1000), *in = blank(1000);
    MPI_Count count;
    MPI_Status status;
    MPI_Sendrecv_c(out, 1000, MPI_BYTE, right, 0, in, HUGE_COUNT, MPI_BYTE, left, 0, WORLD,
                   &status);
    MPI_Get_elements_c(&status, MPI_BYTE, &count);
    CHECK_EQ(count, 1000);
    CHECK_PATTERN(in, left, 1000);
    free(out);
    free(in);
}

static void a_displacement_may_be_huge(void) {
    int *all = blank(size * sizeof *all);
    MPI_Count *counts = blank(size * sizeof *counts);
    MPI_Aint *places = blank(size * sizeof *places);
    for (int peer = 0; peer < size; peer++) {
        counts[peer] = 1;
        places[peer] = HUGE_COUNT + peer;
    }
    void *base = (void *)((uintptr_t)all - HUGE_COUNT * sizeof *all);
    MPI_Allgatherv_c(&rank, 1, MPI_INT, base, counts, places, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK_EQ(all[peer], peer);
    free(all);
    free(counts);
    free(places);
}

static void subtract(void *from, void *to, MPI_Count *length, MPI_Datatype *type) {
    (void)type;
    for (MPI_Count i = 0; i < *length; i++)
        ((int *)to)[i] -= ((const int *)from)[i];
}

static void an_operation_may_take_a_large_length(void) {
    int values[] = {10, 20, 30};
    MPI_Op op;
    MPI_Op_create_c(subtract, 0, &op);
    MPI_Reduce_local_c((int[]){1, 2}, values, 2, MPI_INT, op);
    CHECK(values[0] == 9 && values[1] == 18 && values[2] == 30);
    MPI_Op_free(&op);
}

int main(void) {
    start();
    RUN(a_huge_datatype_tells_its_size_only_to_large_forms);
    RUN(a_receive_may_offer_a_huge_count);
    RUN(a_displacement_may_be_huge);
    RUN(an_operation_may_take_a_large_length);
    return finish();
}
