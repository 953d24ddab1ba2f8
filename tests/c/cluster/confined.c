/* Large messages in a process that may not reach into another's memory, and from a buffer that is
 * mapped anew at one address. The argument says whether the ban comes "before" MPI_Init. */
#define _GNU_SOURCE
#include "../check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { BYTES = 4 << 20 };

static void ban_cross_memory_attach(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {LENGTH(filter), filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
    CHECK(syscall(SYS_process_vm_readv, getpid(), 0, 0, 0, 0, 0) == -1 && errno == EPERM);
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
