/* Large messages in a process that may not reach into another's memory, and from a buffer that is
 * mapped anew at one address. The argument says whether the ban comes "before" MPI_Init. */
#define _GNU_SOURCE
#include "../ban.h"

#include <sys/mman.h>

enum { BYTES = 4 << 20 };

static void ban_cross_memory_attach(void) {
    ban(SYS_process_vm_readv);
    ban(SYS_process_vm_writev);
}

static void the_new_mappings_bytes_are_sent(void) {
    unsigned char *out = NULL, *in = blank(BYTES);
    for (int round = 0; round < 3; round++) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | (out ? MAP_FIXED : 0);
        out = mmap(out, BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
        CHECK(out != MAP_FAILED);
        for (size_t i = 0; i < BYTES; i++)
            out[i] = pattern_byte(rank + round, i);
        MPI_Sendrecv(out, BYTES, MPI_BYTE, right, 0, in, BYTES, MPI_BYTE, left, 0, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, left + round, BYTES);
    }
    free(in);
}

int main(int argc, char **argv) {
    int is_early = argc > 1 && strcmp(argv[1], "before") == 0;
    if (is_early)
        ban_cross_memory_attach();
    start();
    pass_around(WORLD, 0, BYTES);
    if (!is_early)
        ban_cross_memory_attach();
    RUN(the_new_mappings_bytes_are_sent);
    return finish();
}
