/* What goes on while a rank makes no call, or waits for a lock. The argument is an empty folder. */
#include "window.h"

enum { BYTES = 1 << 20 };
static const char *folder;

static const char *path_of(const char *event) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s-%d", folder, event, flavor);
    return path;
}

static void a_whole_epoch_passes_while_the_target_makes_no_call(void) {
    open_window(BYTES + GUARD_BYTES);
    if (rank == 0) {
        unsigned char *out = pattern(1, BYTES), *back = blank(BYTES), guard[GUARD_BYTES];
        memset(guard, BLANK, sizeof guard);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
        MPI_Put(out, BYTES, MPI_BYTE, AT(right, 0), BYTES, MPI_BYTE, win);
        MPI_Accumulate(guard, GUARD_BYTES, MPI_BYTE, AT(right, BYTES), GUARD_BYTES, MPI_BYTE,
                       MPI_BOR, win);
        MPI_Win_flush(right, win);
        MPI_Get(back, BYTES, MPI_BYTE, AT(right, 0), BYTES, MPI_BYTE, win);
        MPI_Win_unlock(right, win);
        CHECK_PATTERN(back, 1, BYTES);
        create_file(path_of("unlocked"));
        free(out);
        free(back);
    }
    await_file(path_of("unlocked"));
    if (left == 0)
        CHECK_PATTERN(own, 1, BYTES);
    close_window();
}

/* The holder lets go only once it has a long message from each of those who wait for the lock. */
static void messages_move_while_a_lock_is_awaited(void) {
    open_window(1);
    unsigned char *data = pattern(rank, BYTES);
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
    MPI_Request send = MPI_REQUEST_NULL;
    if (rank == 0) {
        nanosleep(&(struct timespec){0, 20000000}, NULL);
        for (int from = 1; from < size; from++) {
            MPI_Recv(data, BYTES, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_PATTERN(data, from, BYTES);
        }
    } else {
        MPI_Isend(data, BYTES, MPI_BYTE, 0, 0, WORLD, &send);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    }
    MPI_Win_unlock(0, win);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    free(data);
    close_window();
}

static void a_blocked_origin_holds_up_no_other_window(void) {
    open_window(sizeof(int));
    int mine = 0, one = 1;
    MPI_Win other;
    MPI_Win_create(&mine, sizeof mine, 1, MPI_INFO_NULL, WORLD, &other);
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Win_lock_all(0, win);
        MPI_Put(&one, 1, MPI_INT, AT(0, 0), 1, MPI_INT, win);
        MPI_Win_unlock_all(win);
    }
    if (rank != 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, other);
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, other);
        MPI_Win_flush(0, other);
        for (int seen = 0; rank == 0 && seen < size - (size > 1); MPI_Win_flush(0, other))
            MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, 0, MPI_NO_OP, other);
        MPI_Win_unlock(0, other);
    }
    if (rank == 0) {
        CHECK_EQ(*(int *)own, 0);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&other);
    CHECK(rank != 0 || *(int *)own == (size > 1));
    close_window();
}

int main(int argc, char **argv) {
    start();
    CHECK_EQ(argc, 2);
    folder = argv[1];
    RUN_ON_EACH(a_whole_epoch_passes_while_the_target_makes_no_call);
    RUN_ON_EACH(messages_move_while_a_lock_is_awaited);
    RUN_ON_EACH(a_blocked_origin_holds_up_no_other_window);
    return finish();
}
