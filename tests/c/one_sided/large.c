/* Operations of more than 2 GiB, at displacements past 4 GiB. Untouched pages cost nothing. */
#include "../check.h"

static const MPI_Count BYTES = (1LL << 31) + 12344;
static const MPI_Aint FAR = (1LL << 32) + 8;

static uint64_t word(MPI_Count index) {
    return (index + 1) * 0x9e3779b97f4a7c15u;
}

int main(void) {
    start();
    CHECK_EQ(size, 2);
    char *part;
    MPI_Win win;
    MPI_Win_allocate_c(rank == 1 ? FAR + BYTES : 0, 1, MPI_INFO_NULL, WORLD, &part, &win);
    MPI_Count count = BYTES / 8;
    if (rank == 0) {
        uint64_t *words = blank(BYTES);
        for (MPI_Count i = 0; i < count; i++)
            words[i] = word(i);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
        MPI_Put_c(words, BYTES, MPI_BYTE, 1, FAR, BYTES, MPI_BYTE, win);
        MPI_Win_flush(1, win);
        MPI_Accumulate_c(words, count, MPI_UINT64_T, 1, FAR, count, MPI_UINT64_T, MPI_SUM, win);
        MPI_Win_flush(1, win);
        MPI_Get_c(words, BYTES, MPI_BYTE, 1, FAR, BYTES, MPI_BYTE, win);
        MPI_Win_unlock(1, win);
        for (MPI_Count i = 0; i < count; i++)
            if (words[i] != 2 * word(i))
                FAIL("word %lld is wrong", (long long)i);
        free(words);
    }
    MPI_Win_fence(0, win);
    CHECK(rank == 0 || ((uint64_t *)(part + FAR))[count - 1] == 2 * word(count - 1));
    MPI_Win_free(&win);
    return finish();
}
