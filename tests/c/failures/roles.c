/* `roles LETTERS`: each rank plays the role of its letter. One in capitals comes to its end when
 * the file `go` appears.
 *
 *   w  waits in a receive from the next rank     K  is killed
 *   c  computes, and makes no call               S  crashes
 *   h  sets a handler, and computes              A  calls MPI_Abort(7)
 *   n  sets one only on a window, and computes   E  exits with 3, and does not finalize
 *   t  sets a handler, computes until `tidy`     F  makes a fatal mistake
 *      appears, meets the error and finalizes    O  forks a child that stays, and is killed
 *   f  has a file and a window with the others, who all do the same, and computes */
#include "failure.h"

#include <ctype.h>
#include <pthread.h>
#include <sys/resource.h>

static int is_watched;

static void tell_on_exit(void) {
    if (is_watched)
        say("ran an exit handler");
}

__attribute__((destructor)) static void tell_on_unloading(void) {
    tell_on_exit();
}

static void *compute(void *unused) {
    (void)unused;
    linger();
}

static void prepare(char role) {
    MPI_Win win;
    MPI_File file;
    void *base;
    if (role == 'h' || role == 't')
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (role == 'n') {
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_SELF, &base, &win);
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    }
    if (role == 'f') {
        MPI_Win_allocate(LONG_BYTES, 1, MPI_INFO_NULL, WORLD, &base, &win);
        WORKS(MPI_File_open(WORLD, "files/data", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL,
                            &file));
        WORKS(MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE));
        pass_around(WORLD, 0, LONG_BYTES);
    }
    if (role == 'O' && fork() == 0) {
        /* A launcher may wait for whoever holds the rank's output. */
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        await_event("tidy");
        _exit(0);
    }
}

static void meet_fate(char role) {
    await_event("go");
    if (role == 'A')
        MPI_Abort(WORLD, 7);
    if (role == 'E')
        _exit(3);
    if (role == 'F')
        MPI_Send(NULL, 0, MPI_INT, size, 0, WORLD);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(role == 'S' ? SIGSEGV : SIGKILL);
}

int main(int argc, char **argv) {
    int level;
    pthread_t thread;
    CHECK_EQ(argc, 2);
    /* Hydra announces a death with it. */
    signal(SIGUSR1, SIG_IGN);
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    find_place();
    CHECK_EQ(strlen(argv[1]), size);
    const char role = argv[1][rank];
    is_watched = role != 't';
    CHECK(atexit(tell_on_exit) == 0 && pthread_create(&thread, NULL, compute, NULL) == 0);
    prepare(role);
    announce();

    if (isupper(role))
        meet_fate(role);
    if (role == 'w') {
        MPI_Recv(NULL, 0, MPI_INT, right, 0, WORLD, IGNORE);
        FAIL("a fatal error returned");
    }
    if (role != 't')
        linger();
    await_event("tidy");
    FAILS(MPI_Barrier(WORLD), FAILED);
    return survive();
}
