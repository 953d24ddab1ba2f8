/* `stuck HOW`: jobs that can never end, and jobs that only look so. */
#include "failure.h"

#include <pthread.h>

static char data[LONG_BYTES];

static void receive(int source) {
    MPI_Recv(data, 4, MPI_BYTE, source, 5, WORLD, IGNORE);
}

static void send_to_all(void) {
    for (int other = 1; other < size; other++)
        MPI_Send(data, 4, MPI_BYTE, other, 5, WORLD);
}

/* The threads of the team stay, idle, after it. */
static void use_openmp(void) {
    int threads = 0;
#ifdef _OPENMP
#pragma omp parallel num_threads(3) reduction(+ : threads)
#endif
    threads++;
    CHECK_EQ(threads, 3);
}

/* Each rank holds the lock of its own part, and wants its neighbour's. */
static void lock_crosswise(void) {
    MPI_Win win;
    void *base;
    MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    MPI_Get(data, 4, MPI_BYTE, right, 0, 4, MPI_BYTE, win);
    MPI_Win_unlock(right, win);
}

static void *send_when_told(void *unused) {
    await_event("go");
    MPI_Send(data, 4, MPI_BYTE, 1, 5, WORLD);
    return unused;
}

/* Ranks 0 and 1 wait for each other, until a second thread of rank 0 sends. */
static void wait_beside_a_thread(void) {
    pthread_t thread;
    if (rank == 0) {
        CHECK_EQ(pthread_create(&thread, NULL, send_when_told, NULL), 0);
        receive(1);
        pthread_join(thread, NULL);
    } else {
        receive(0);
        MPI_Send(data, 4, MPI_BYTE, 0, 5, WORLD);
    }
}

static _Noreturn void poll_for_ever(int probes) {
    MPI_Request request;
    MPI_Irecv(data, 4, MPI_BYTE, 1, 5, WORLD, &request);
    for (int flag;; nap(1000))
        probes ? MPI_Iprobe(1, 6, WORLD, &flag, IGNORE) : MPI_Test(&request, &flag, IGNORE);
}

/* The server closes its port, and waits for a client that sleeps. */
static void meet_another_job(int is_server) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    if (is_server) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FILE *file = fopen("port", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0);
        create_file("open");
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
        MPI_Close_port(port);
        say("is connected");
        MPI_Recv(data, 4, MPI_BYTE, 0, 5, inter, IGNORE);
        MPI_Comm_disconnect(&inter);
    } else {
        await_event("open");
        FILE *file = fopen("port", "r");
        CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, WORLD, &inter);
        await_event("go");
        MPI_Send(data, 4, MPI_BYTE, 0, 5, inter);
        MPI_Comm_disconnect(&inter);
    }
}

#define IS(name) (strcmp(how, name) == 0)

/* Returns whether `how` is one of them. */
static int deadlock(const char *how) {
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    if (IS("cycle")) {
        receive(right);
    } else if (IS("openmp")) {
        use_openmp();
        receive(right);
    } else if (IS("sends")) {
        MPI_Send(data, LONG_BYTES, MPI_BYTE, rank ^ 1, 5, WORLD);
    } else if (IS("tag")) {
        if (rank == 1)
            MPI_Send(data, 4, MPI_BYTE, 0, 6, WORLD);
        receive(!rank);
    } else if (IS("collectives")) {
        rank < size - 1 ? MPI_Barrier(WORLD)
                        : MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
    } else if (IS("finalize")) {
        if (rank < size - 1)
            receive(size - 1);
    } else if (IS("requests")) {
        MPI_Comm_dup(WORLD, &comm);
        MPI_Comm_set_name(comm, "halo");
        MPI_Irecv(data, 4, MPI_BYTE, MPI_ANY_SOURCE, 5, comm, &requests[0]);
        MPI_Issend(data + 4, 4, MPI_BYTE, right, 6, comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    } else if (IS("locks")) {
        lock_crosswise();
    } else if (IS("bereaved")) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        lose(2);
        receive(!rank);
    } else {
        return 0;
    }
    return 1;
}

/* What rank 0 does while the others wait for it. */
static void keep_waiting(const char *how) {
    char port[MPI_MAX_PORT_NAME];
    if (IS("tests") || IS("probes"))
        poll_for_ever(IS("probes"));
    if (IS("port")) {
        MPI_Open_port(MPI_INFO_NULL, port);
        receive(1);
    }
    CHECK(IS("slow") || IS("late"));
    await_event("go");
    IS("slow") ? send_to_all() : receive(1);
}

int main(int argc, char **argv) {
    int level;
    CHECK_EQ(argc, 2);
    const char *how = argv[1];
    MPI_Init_thread(NULL, NULL, IS("thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &level);
    find_place();
    announce();
    if (IS("thread"))
        wait_beside_a_thread();
    else if (IS("server") || IS("client"))
        meet_another_job(IS("server"));
    else if (!deadlock(how))
        rank == 0 ? keep_waiting(how) : receive(0);
    return survive();
}
