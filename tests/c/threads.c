/* The thread level named by the argument, used as far as it allows. */
#include "check.h"

#include <pthread.h>

enum { THREADS = 4, ROUNDS = 30 };

static int level;
static MPI_Comm comms[THREADS];
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    int ids[THREADS];
    for (int i = 0; i < THREADS; i++) {
        ids[i] = i;
        CHECK_EQ(pthread_create(&threads[i], NULL, work, &ids[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

static int is_main_thread(void) {
    int flag = -1;
    MPI_Is_thread_main(&flag);
    return flag;
}

static void the_main_thread_communicates(void) {
    int queried = -1;
    MPI_Query_thread(&queried);
    CHECK_EQ(queried, level);
    CHECK(is_main_thread());
    pass_around(WORLD, 0, 100000);
}

static void *take_turns(void *unused) {
    static int turns;
    for (int round = 0; round < ROUNDS / THREADS; round++) {
        pthread_mutex_lock(&turn);
        CHECK(!is_main_thread());
        turns++;
        pass_around(WORLD, turns, turns % 2 ? 100000 : 10);
        pthread_mutex_unlock(&turn);
    }
    return unused;
}

static void threads_take_turns(void) {
    in_threads(take_turns);
}

static void *pass_own_tag(void *id) {
    for (int round = 0; round < ROUNDS; round++)
        pass_around(WORLD, *(int *)id, round % 3 ? round : 100000);
    return NULL;
}

static void threads_share_a_communicator(void) {
    in_threads(pass_own_tag);
}

static void *make_objects_and_reduce(void *argument) {
    int id = *(int *)argument;
    for (int round = 0; round < ROUNDS / 3; round++) {
        int values[2] = {rank + id, round};
        MPI_Comm comm;
        MPI_Datatype pair;
        MPI_Comm_dup(comms[id], &comm);
        MPI_Type_contiguous(2, MPI_INT, &pair);
        MPI_Type_commit(&pair);
        MPI_Bcast(values, 1, pair, size - 1, comm);
        MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(values[0], size * (size - 1 + id));
        CHECK_EQ(values[1], size * round);
        MPI_Type_free(&pair);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void threads_run_collectives_side_by_side(void) {
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    in_threads(make_objects_and_reduce);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_free(&comms[i]);
}

/* Each thread waits, long enough to fall asleep, for the one before it in its own process. */
static void *relay(void *argument) {
    int id = *(int *)argument, baton = 0;
    if (id > 0)
        MPI_Recv(&baton, 1, MPI_INT, rank, id, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(baton++, id);
    nanosleep(&(struct timespec){0, 10000000}, NULL);
    if (id + 1 < THREADS)
        MPI_Ssend(&baton, 1, MPI_INT, rank, id + 1, WORLD);
    return NULL;
}

static void a_blocked_thread_is_woken_by_another(void) {
    in_threads(relay);
}

static int received[THREADS * ROUNDS];

static void *send_and_take_any(void *id) {
    for (int round = 0; round < ROUNDS; round++) {
        int tag = *(int *)id * ROUNDS + round;
        unsigned char *out = pattern(tag, 100 * tag), *in = blank(100 * LENGTH(received));
        MPI_Request send;
        MPI_Message message;
        MPI_Status status;
        MPI_Isend(out, 100 * tag, MPI_BYTE, right, tag, WORLD, &send);
        MPI_Mprobe(left, MPI_ANY_TAG, WORLD, &message, &status);
        MPI_Mrecv(in, count_of(&status, MPI_BYTE), MPI_BYTE, &message, &status);
        CHECK_PATTERN(in, status.MPI_TAG, 100 * status.MPI_TAG);
        received[status.MPI_TAG]++;
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        free(out);
        free(in);
    }
    return NULL;
}

static void matched_probes_give_each_message_to_one_thread(void) {
    in_threads(send_and_take_any);
    for (int i = 0; i < LENGTH(received); i++)
        CHECK_EQ(received[i], 1);
}

int main(int argc, char **argv) {
    const char *names[] = {"single", "funneled", "serialized", "multiple"};
    const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED,
                          MPI_THREAD_MULTIPLE};
    int index = 0;
    while (argc == 2 && index < LENGTH(names) && strcmp(argv[1], names[index]) != 0)
        index++;
    CHECK(argc == 2 && index < LENGTH(names));
    MPI_Init_thread(&argc, &argv, levels[index], &level);
    find_place();
    CHECK_EQ(level, levels[index]);
    RUN(the_main_thread_communicates);
    if (level >= MPI_THREAD_SERIALIZED)
        RUN(threads_take_turns);
    if (level == MPI_THREAD_MULTIPLE) {
        RUN(threads_share_a_communicator);
        RUN(threads_run_collectives_side_by_side);
        RUN(a_blocked_thread_is_woken_by_another);
        RUN(matched_probes_give_each_message_to_one_thread);
    }
    return finish();
}
