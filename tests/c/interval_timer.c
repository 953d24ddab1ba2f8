/* A 3 kHz timer without SA_RESTART, from before MPI_Init until after MPI_Finalize. */
#include "check.h"

#include <signal.h>
#include <sys/time.h>

/* Each thread has its own, so only signals taken by the main thread are seen there. */
static _Thread_local volatile sig_atomic_t ticks;

static void tick(int signal) {
    (void)signal;
    ticks++;
}

static void sit_out(int count) {
    for (int end = ticks + count; ticks < end;)
        pause();
}

static void transfers_survive_interruptions(void) {
    for (int round = 0; round < 3; round++)
        for (int bytes = 1; bytes < 3000000; bytes *= 8)
            pass_around(WORLD, round, bytes);
}

static void sleeping_waits_survive_interruptions(void) {
    for (int late = 0; late < size; late++) {
        int sum = rank;
        if (rank == late)
            sit_out(30);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(sum, size * (size - 1) / 2);
    }
}

int main(void) {
    struct sigaction action = {.sa_handler = tick};
    const struct itimerval period = {{0, 333}, {0, 333}};
    sigset_t alarms;
    sigemptyset(&action.sa_mask);
    CHECK_EQ(sigaction(SIGALRM, &action, NULL), 0);
    CHECK_EQ(setitimer(ITIMER_REAL, &period, NULL), 0);
    sit_out(1);
    start();
    RUN(transfers_survive_interruptions);
    RUN(sleeping_waits_survive_interruptions);
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    sit_out(1);

    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    sigprocmask(SIG_BLOCK, &alarms, NULL);
    if (rank == 0)
        puts("passed");
    return 0;
}
