/* What the tests of failure share. Each runs in an empty folder, where files mark events. */
#ifndef FAILURE_H
#define FAILURE_H

#include "../check.h"

#include <signal.h>
#include <sys/stat.h>

#define IGNORE MPI_STATUS_IGNORE
#define FAILED MPIX_ERR_PROC_FAILED
#define FAILS(call, error_class) CHECK_EQ(class_of(call), error_class)
#define WORKS(call) CHECK_EQ(class_of(call), MPI_SUCCESS)

/* No transport sends a message this long before its receive is posted. */
enum { LONG_BYTES = 1 << 20 };
enum { NOBODY = -1 };

static inline double seconds_of(struct timespec time) {
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* On the clock that dates files. */
static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return seconds_of(time);
}

static inline void nap(long microseconds) {
    nanosleep(&(struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000}, NULL);
}

static inline _Noreturn void linger(void) {
    for (;;)
        pause();
}

/* Returns when the event happened. It makes no MPI call, and only the job's deadline limits it. */
static inline double await_event(const char *event) {
    struct stat file;
    while (stat(event, &file) != 0)
        nap(2000);
    return seconds_of(file.st_mtim);
}

/* The name of one rank's event. It lasts until the next call. */
static inline const char *event_of(const char *event, int who) {
    static _Thread_local char name[40];
    snprintf(name, sizeof name, "%s.%d", event, who);
    return name;
}

static inline void say(const char *what) {
    printf("rank %d %s\n", rank, what);
    fflush(stdout);
}

/* Tells the test that this rank has come so far, and which process it is. */
static inline void announce(void) {
    FILE *file = fopen(event_of("pid", rank), "w");
    CHECK(file && fprintf(file, "%d\n", (int)getpid()) > 0 && fclose(file) == 0);
    say("is ready");
}

static inline _Noreturn void die(void) {
    say("dies");
    create_file(event_of("died", rank));
    raise(SIGKILL);
    linger();
}

/* The victim dies once all have come here, so what they did before cannot fail. Its nap lets them
 * get into their next call; whether they have or not, that must end in the same way. */
static inline void lose(int victim) {
    create_file(event_of("here", rank));
    if (rank != victim)
        return;
    for (int other = 0; other < size; other++)
        await_event(event_of("here", other));
    nap(20000);
    die();
}

/* A call that was made at `called` has just returned, and had 2 s from then or from `event`. */
static inline void check_prompt(double called, const char *event) {
    double returned = now(), happened = await_event(event);
    double late = returned - (called > happened ? called : happened);
    if (late > 2)
        FAIL("the call returned %.2f s after %s", late, event);
}

/* Returns once this rank knows of the death of that rank of the world. */
static inline void notice(int victim) {
    FAILS(MPI_Recv(NULL, 0, MPI_INT, victim, 999, WORLD, IGNORE), FAILED);
}

/* A bit for each member's rank in the world. It frees the group. */
static inline int mask_of_group(MPI_Group group) {
    MPI_Group world;
    int members, mask = 0;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &members);
    for (int member = 0, in_world; member < members; member++) {
        MPI_Group_translate_ranks(group, 1, &member, world, &in_world);
        mask |= 1 << in_world;
    }
    MPI_Group_free(&world);
    MPI_Group_free(&group);
    return mask;
}

static inline int mask_of(MPI_Comm comm) {
    MPI_Group group;
    MPI_Comm_group(comm, &group);
    return mask_of_group(group);
}

static inline int everyone(void) {
    return (1 << size) - 1;
}

/* It has just these ranks of the world, in their order there, and carries their traffic. */
static inline void check_members(MPI_Comm comm, int mask) {
    int place, sum = 0, own = 1 << rank;
    CHECK_EQ(mask_of(comm), mask);
    MPI_Comm_rank(comm, &place);
    CHECK_EQ(place, __builtin_popcount(mask & (own - 1)));
    WORKS(MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQ(sum, mask);
    pass_around(comm, 1, 8);
    pass_around(comm, 2, 100000);
}

static inline void start_returning_errors(void) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
}

static inline int survive(void) {
    WORKS(MPI_Finalize());
    say("survives");
    return 0;
}

#endif
