/* A rank's children come and go while its messages are on their way. */
#include "check.h"

#include <sys/wait.h>

static void during_transfers(int (*run_child)(void)) {
    for (int bytes = 5; bytes < 1000000; bytes *= 50) {
        STEP("%d bytes", bytes);
        unsigned char *out = pattern(rank, bytes), *in = blank(bytes);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Irecv(in, bytes, MPI_BYTE, left, 0, WORLD, &requests[0]);
        MPI_Isend(out, bytes, MPI_BYTE, right, 0, WORLD, &requests[1]);
        int status = run_child();
        CHECK(WIFEXITED(status));
        CHECK_EQ(WEXITSTATUS(status), 7);
        MPI_Waitall(2, requests, statuses);
        CHECK_PATTERN(in, left, bytes);
        pass_around(WORLD, 1, bytes);
        free(out);
        free(in);
    }
}

/* The child leaves through `exit`, so any exit handler of the library's runs in it. */
static int fork_and_exit(void) {
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        exit(7);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

static int run_a_shell(void) {
    return system("exit 7");
}

static void a_forked_child_exits(void) {
    during_transfers(fork_and_exit);
}

static void a_shell_command_runs(void) {
    during_transfers(run_a_shell);
}

int main(void) {
    start();
    RUN(a_forked_child_exits);
    RUN(a_shell_command_runs);
    return finish();
}
