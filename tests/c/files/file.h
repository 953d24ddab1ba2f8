/* What the tests of files share. Each program's first argument is an empty folder to work in. */
#ifndef FILE_H
#define FILE_H

#include "../check.h"

#include <fcntl.h>

#define NAME "data"
#define SCRATCH (MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE)
#define IGNORE MPI_STATUS_IGNORE

#define FAILS(call, error_class) CHECK_EQ(class_of(call), error_class)
#define WORKS(call) CHECK_EQ(call, MPI_SUCCESS)

static inline void start_in(int argc, char **argv, MPI_Errhandler handler) {
    int level;
    MPI_Init_thread(NULL, NULL, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    find_place();
    CHECK(argc > 1 && chdir(argv[1]) == 0);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
}

/* `hints` is keys and values, with spaces between. */
static inline MPI_File open_with(MPI_Comm comm, const char *name, int mode, const char *hints) {
    MPI_Info info;
    MPI_Info_create(&info);
    char key[40], value[40];
    for (int used; sscanf(hints, "%39s %39s%n", key, value, &used) == 2; hints += used)
        MPI_Info_set(info, key, value);
    MPI_File file;
    WORKS(MPI_File_open(comm, name, mode, info, &file));
    MPI_Info_free(&info);
    return file;
}

static inline MPI_File scratch(const char *hints) {
    return open_with(WORLD, NAME, SCRATCH, hints);
}

/* Commits `filetype`, and frees it as soon as the view has it. */
static inline void view(MPI_File file, MPI_Offset displacement, MPI_Datatype etype,
                        MPI_Datatype filetype, const char *representation) {
    MPI_Type_commit(&filetype);
    WORKS(MPI_File_set_view(file, displacement, etype, filetype, representation, MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

/* One int in every `step`. */
static inline MPI_Datatype spaced(int step) {
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, step * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    return type;
}

/* The ranks' ints take turns from `displacement` on. */
static inline void interleave(MPI_File file, MPI_Offset displacement) {
    view(file, displacement + rank * (MPI_Offset)sizeof(int), MPI_INT, spaced(size), "native");
}

/* Reads the file without MPI, once every rank is here, and returns how many bytes it got. */
static inline long peek(void *into, size_t bytes, MPI_Offset offset) {
    MPI_Barrier(WORLD);
    int descriptor = open(NAME, O_RDONLY);
    CHECK(descriptor >= 0);
    long got = pread(descriptor, into, bytes, offset);
    close(descriptor);
    MPI_Barrier(WORLD);
    return got;
}

static inline MPI_Offset position_of(MPI_File file) {
    MPI_Offset position = -1;
    MPI_File_get_position(file, &position);
    return position;
}

static inline MPI_Offset shared_position_of(MPI_File file) {
    MPI_Offset position = -1;
    MPI_File_get_position_shared(file, &position);
    MPI_Barrier(WORLD);
    return position;
}

static inline MPI_Offset size_of(MPI_File file) {
    MPI_Offset bytes = -1;
    MPI_File_get_size(file, &bytes);
    MPI_Barrier(WORLD);
    return bytes;
}

#endif
