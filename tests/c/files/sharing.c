/* What ranks and threads share: the shared pointer, atomic mode, and the holes of their views. A
 * second argument asks for MPI_THREAD_MULTIPLE, and for the case that has threads. */
#include "file.h"

#include <dirent.h>
#include <pthread.h>

enum { RECORDS = 60, THREADS = 3 };

/* A record is its length, and then its writer's number for the rest. */
static void write_records(MPI_File file, int writer) {
    for (int nth = 0; nth < RECORDS; nth++) {
        int record[5] = {2 + (nth + writer) % 4, writer, writer, writer, writer};
        MPI_Request request = MPI_REQUEST_NULL;
        if (nth % 2)
            MPI_File_write_shared(file, record, record[0], MPI_INT, IGNORE);
        else
            MPI_File_iwrite_shared(file, record, record[0], MPI_INT, &request);
        MPI_Wait(&request, IGNORE);
    }
}

static void check_records(MPI_File file, int writers) {
    int *whole = blank(writers * RECORDS * 20), seen[64] = {0};
    long ints = peek(whole, writers * RECORDS * 20, 0) / 4;
    CHECK_EQ(shared_position_of(file), ints * 4);
    for (int at = 0; at < ints; at += whole[at]) {
        int writer = whole[at + 1];
        CHECK(writer >= 0 && writer < writers);
        CHECK_EQ(whole[at], 2 + (seen[writer]++ + writer) % 4);
        CHECK_EQ(whole[at + whole[at] - 1], writer);
    }
    for (int writer = 0; writer < writers; writer++)
        CHECK_EQ(seen[writer], RECORDS);
    free(whole);
}

static void shared_writes_neither_overlap_nor_leave_gaps_or_side_files(void) {
    MPI_File file = scratch("");
    write_records(file, rank);
    check_records(file, size);
    DIR *folder = opendir(".");
    int entries = 0;
    while (folder && readdir(folder))
        entries++;
    CHECK(entries == 3 && closedir(folder) == 0);
    MPI_File_close(&file);
}

/* The ranks write from the last to the first, and wait for their turns outside MPI. */
static void the_shared_pointer_needs_no_call_from_the_others(void) {
    MPI_File file = scratch("");
    MPI_File_set_atomicity(file, 1);
    char turn[20], next[20];
    snprintf(turn, sizeof turn, "turn%d", rank);
    snprintf(next, sizeof next, "turn%d", rank - 1);
    if (rank < size - 1) {
        await_file(turn);
        unlink(turn);
    }
    MPI_File_write_shared(file, &rank, 1, MPI_INT, IGNORE);
    if (rank > 0)
        create_file(next);
    int stored;
    CHECK(peek(&stored, 4, 4 * (size - 1 - rank)) == 4 && stored == rank);
    MPI_File_close(&file);
}

static void ordered_accesses_go_by_rank(void) {
    MPI_File file = scratch("");
    view(file, 8, MPI_INT, spaced(2), "native");
    int out[8], in[8], total = size * (size - 1) / 2, before = rank * (rank - 1) / 2;
    for (int i = 0; i < rank; i++)
        out[i] = before + i;
    MPI_Status status;
    MPI_File_write_ordered(file, out, rank, MPI_INT, IGNORE);
    MPI_File_write_ordered_begin(file, out, rank, MPI_INT);
    MPI_File_write_ordered_end(file, out, &status);
    CHECK_EQ(count_of(&status, MPI_INT), rank);
    CHECK_EQ(shared_position_of(file), 2 * total);
    CHECK_EQ(position_of(file), 0);
    for (int i = 0; i < 2 * total; i++)
        CHECK(peek(in, 4, 8 + 8 * i) == 4 && in[0] == i % total);

    MPI_File_seek_shared(file, -total, MPI_SEEK_END);
    MPI_File_read_ordered(file, in, rank, MPI_INT, IGNORE);
    CHECK(memcmp(in, out, rank * sizeof(int)) == 0);
    MPI_File_seek_shared(file, -2 * total, MPI_SEEK_CUR);
    memset(in, BLANK, sizeof in);
    MPI_File_read_ordered_begin(file, in, rank, MPI_INT);
    MPI_File_read_ordered_end(file, in, IGNORE);
    CHECK(memcmp(in, out, rank * sizeof(int)) == 0);
    MPI_File_close(&file);
}

static void appending_and_sequential_views_start_where_the_file_has_got_to(void) {
    MPI_File file = open_with(WORLD, NAME, MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_APPEND, "");
    MPI_File_write_shared(file, "abc", 3, MPI_CHAR, IGNORE);
    MPI_File_close(&file);
    file = open_with(WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_APPEND, "");
    CHECK(position_of(file) == 3 * size && shared_position_of(file) == 3 * size);
    MPI_File_close(&file);

    file = open_with(WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE,
                     "");
    char text[2], name[MPI_MAX_DATAREP_STRING];
    MPI_File_read_shared(file, text, 2, MPI_CHAR, IGNORE);
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native", MPI_INFO_NULL);
    MPI_Offset displacement;
    MPI_Datatype etype, filetype;
    MPI_File_get_view(file, &displacement, &etype, &filetype, name);
    CHECK(displacement == 2 * size && etype == MPI_CHAR && strcmp(name, "native") == 0);
    MPI_File_read_ordered(file, text, 1, MPI_CHAR, IGNORE);
    CHECK_EQ(text[0], 'a' + (2 * size + rank) % 3);
    MPI_File_close(&file);
}

/* The pieces are too far apart to share a system call. */
static void race_atomically(MPI_File file, int writer) {
    int data[100];
    for (int round = 1; round < 150; round++) {
        for (int i = 0; i < LENGTH(data); i++)
            data[i] = round * 100 + writer;
        MPI_File_write_at(file, 0, data, LENGTH(data), MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, data, LENGTH(data), MPI_INT, IGNORE);
        for (int i = 1; i < LENGTH(data); i++)
            CHECK_EQ(data[i], data[0]);
    }
}

static MPI_File atomic_file(const char *name) {
    MPI_File file = open_with(WORLD, name, SCRATCH, "");
    view(file, 0, MPI_INT, spaced(2000), "native");
    MPI_File_set_atomicity(file, 1);
    return file;
}

static void an_atomic_read_sees_one_whole_write(void) {
    MPI_File file = atomic_file(NAME);
    race_atomically(file, rank);
    MPI_File_close(&file);
}

/* Each rank has a handle of its own, and its data lies in the holes of the others' views. */
static void no_write_undoes_another_in_its_holes(void) {
    static int out[20000], in[20000];
    MPI_File file = open_with(MPI_COMM_SELF, NAME, MPI_MODE_RDWR | MPI_MODE_CREATE, "");
    interleave(file, 0);
    MPI_Barrier(WORLD);
    for (int round = 1; round < 100; round++) {
        int count = rank % 2 && round % 2 ? 1 : LENGTH(out);
        for (int i = 0; i < count; i++)
            out[i] = round;
        MPI_File_write_at(file, 0, out, count, MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, in, count, MPI_INT, IGNORE);
        CHECK(memcmp(in, out, count * sizeof(int)) == 0);
    }
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
    if (rank == 0)
        MPI_File_delete(NAME, MPI_INFO_NULL);
}

static MPI_File records, contested, own[THREADS];

static void *work(void *argument) {
    int thread = (int)(intptr_t)argument, out[2000], in[2000];
    write_records(records, rank * THREADS + thread);
    race_atomically(contested, rank * THREADS + thread);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < LENGTH(out); i++)
            out[i] = ((round * LENGTH(out) + i) * size + rank) * THREADS + thread;
        MPI_Request request;
        MPI_File_iwrite_at_all(own[thread], 0, out, LENGTH(out), MPI_INT, &request);
        MPI_Wait(&request, IGNORE);
        MPI_File_read_at_all(own[thread], 0, in, LENGTH(in), MPI_INT, IGNORE);
        CHECK(memcmp(in, out, sizeof in) == 0);
    }
    return NULL;
}

static void threads_share_files_and_run_collectives_side_by_side(void) {
    pthread_t threads[THREADS];
    records = scratch("");
    contested = atomic_file("contested");
    for (int thread = 0; thread < THREADS; thread++) {
        own[thread] = open_with(WORLD, (char[]){'a' + thread, 0}, SCRATCH,
                                "cb_nodes 2 cb_buffer_size 4096");
        interleave(own[thread], 0);
    }
    for (intptr_t thread = 0; thread < THREADS; thread++)
        CHECK_EQ(pthread_create(&threads[thread], NULL, work, (void *)thread), 0);
    for (int thread = 0; thread < THREADS; thread++) {
        pthread_join(threads[thread], NULL);
        MPI_File_close(&own[thread]);
    }
    check_records(records, size * THREADS);
    MPI_File_close(&records);
    MPI_File_close(&contested);
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_ARE_FATAL);
    RUN(shared_writes_neither_overlap_nor_leave_gaps_or_side_files);
    RUN(the_shared_pointer_needs_no_call_from_the_others);
    RUN(ordered_accesses_go_by_rank);
    RUN(appending_and_sequential_views_start_where_the_file_has_got_to);
    RUN(an_atomic_read_sees_one_whole_write);
    RUN(no_write_undoes_another_in_its_holes);
    if (argc > 2)
        RUN(threads_share_files_and_run_collectives_side_by_side);
    return finish();
}
