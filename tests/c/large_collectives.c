/* Collectives on two ranks whose parts pass 2 GiB, and whose totals pass 4 GiB. */
#include "check.h"

enum { PART = (1 << 28) + 1234, TOTAL = 2 * PART };

static uint64_t *words;

static uint64_t word(size_t index) {
    return (index + 1) * 0x9e3779b97f4a7c15u;
}

/* Only the given part is right beforehand. */
static void fill(int part) {
    for (size_t i = 0; i < TOTAL; i++)
        words[i] = (int)(i / PART) == part ? word(i) : 0;
}

static void check_whole(void) {
    for (size_t i = 0; i <= TOTAL; i++)
        if (words[i] != (i < TOTAL ? word(i) : 0))
            FAIL("word %zu is wrong", i);
}

static void parts_are_gathered_by_all(void) {
    fill(rank);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, words, PART, MPI_UINT64_T, WORLD);
    check_whole();
}

static void parts_are_gathered_and_broadcast(void) {
    fill(rank);
    MPI_Gather(rank == 0 ? MPI_IN_PLACE : words + PART, PART, MPI_UINT64_T, words, PART,
               MPI_UINT64_T, 0, WORLD);
    MPI_Bcast(words, TOTAL, MPI_UINT64_T, 0, WORLD);
    check_whole();
}

int main(void) {
    start();
    CHECK_EQ(size, 2);
    words = calloc(TOTAL + 1, sizeof *words);
    CHECK(words);
    RUN(parts_are_gathered_by_all);
    RUN(parts_are_gathered_and_broadcast);
    free(words);
    return finish();
}
