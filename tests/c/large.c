/* One message of more than 4 GiB, from rank 0 to rank 1. */
#include "check.h"

enum { WORDS = (1 << 29) + 12345 };

static uint64_t word(size_t index) {
    return (index + 1) * 0x9e3779b97f4a7c15u;
}

int main(void) {
    start();
    CHECK_EQ(size, 2);
    uint64_t *words = calloc(WORDS + 1, sizeof *words);
    CHECK(words);
    if (rank == 0) {
        for (size_t i = 0; i < WORDS; i++)
            words[i] = word(i);
        MPI_Send(words, WORDS, MPI_UINT64_T, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Recv(words, WORDS + 1, MPI_UINT64_T, 0, 0, WORLD, &status);
        CHECK_STATUS(status, 0, 0, MPI_UINT64_T, WORDS);
        CHECK_EQ(count_of(&status, MPI_BYTE), MPI_UNDEFINED);
        for (size_t i = 0; i <= WORDS; i++)
            if (words[i] != (i < WORDS ? word(i) : 0))
                FAIL("word %zu is wrong", i);
    }
    free(words);
    pass_around(WORLD, 1, 100);
    return finish();
}
