/* What the one-sided tests share: every case runs on every kind of window. */
#ifndef WINDOW_H
#define WINDOW_H

#include "../check.h"

static const int FLAVORS[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE,
                              MPI_WIN_FLAVOR_SHARED, MPI_WIN_FLAVOR_DYNAMIC};

/* The window of the current case, its kind, and this rank's part of it. */
static MPI_Win win;
static int flavor;
static void *own;
static MPI_Aint *first_disps;

/* Every part starts as zeros, and its displacements are in bytes. */
static inline void open_window(size_t bytes) {
    MPI_Aint first = 0;
    if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win);
    } else if (flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Win_create(own = blank(bytes), bytes, 1, MPI_INFO_NULL, WORLD, &win);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
        MPI_Win_attach(win, own = blank(bytes), bytes);
        MPI_Get_address(own, &first);
    }
    memset(own, 0, bytes);
    first_disps = blank(size * sizeof *first_disps);
    MPI_Allgather(&first, 1, MPI_AINT, first_disps, 1, MPI_AINT, WORLD);
}

static inline void close_window(void) {
    CHECK_EQ(MPI_Win_free(&win), MPI_SUCCESS);
    CHECK(win == MPI_WIN_NULL);
    if (flavor == MPI_WIN_FLAVOR_CREATE || flavor == MPI_WIN_FLAVOR_DYNAMIC)
        free(own);
    free(first_disps);
}

/* The rank and displacement arguments for a byte of some rank's part. */
#define AT(target, offset) (target), first_disps[target] + (MPI_Aint)(offset)

/* Makes what all have flushed visible to loads, inside a passive epoch. */
static inline void meet(void) {
    MPI_Win_flush_all(win);
    MPI_Win_sync(win);
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
}

static inline MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static inline MPI_Group group_of(int member) {
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

/* Ranks on several hosts can have no shared window. */
static inline int is_possible(int kind) {
    MPI_Comm host;
    int sharing;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &sharing);
    MPI_Comm_free(&host);
    return kind != MPI_WIN_FLAVOR_SHARED || sharing == size;
}

#define RUN_ON_EACH(test)                                                                          \
    for (int kind = 0; kind < LENGTH(FLAVORS); kind++)                                             \
    is_possible(flavor = FLAVORS[kind]) ? RUN(test) : (void)0

#endif
