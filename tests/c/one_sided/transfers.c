/* Puts and gets under each kind of epoch, of any length and layout. */
#include "window.h"

static const int LENGTHS[] = {0, 1, 8, 8192, 8193, 32768, 32769, 100000, 3000001};
enum { LONGEST = 3000001 };

static void fence(void) {
    MPI_Win_fence(0, win);
}

static void post_and_start(void) {
    MPI_Group origin = group_of(left), target = group_of(right);
    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void complete_and_wait(void) {
    MPI_Win_complete(win);
    MPI_Win_wait(win);
}

static void complete_and_test(void) {
    MPI_Win_complete(win);
    for (int over = 0; !over;)
        MPI_Win_test(win, &over);
}

static void lock(void) {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
}

static void unlock(void) {
    MPI_Win_unlock(right, win);
    MPI_Barrier(WORLD);
}

static void lock_all(void) {
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
}

static void unlock_all(void) {
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
}

/* Each lets a rank access the one on its right. */
static const struct {
    void (*open)(void), (*close)(void);
} EPOCHS[] = {{post_and_start, complete_and_wait},
              {post_and_start, complete_and_test},
              {lock, unlock},
              {lock_all, unlock_all},
              {fence, fence}};

static void what_is_put_is_there_when_the_epoch_closes(void) {
    open_window(LONGEST + GUARD_BYTES);
    for (int epoch = 0; epoch < LENGTH(EPOCHS); epoch++) {
        for (int each = 0; each < LENGTH(LENGTHS); each++) {
            int bytes = LENGTHS[each];
            if (bytes == LONGEST && epoch % 2)
                continue;
            STEP("flavor %d, epoch %d, %d bytes", flavor, epoch, bytes);
            unsigned char *out = pattern(rank + epoch, bytes), *back = blank(bytes);
            memset(own, BLANK, bytes + GUARD_BYTES);
            EPOCHS[epoch].open();
            MPI_Put(out, bytes, MPI_BYTE, AT(right, 0), bytes, MPI_BYTE, win);
            EPOCHS[epoch].close();
            CHECK_PATTERN(own, left + epoch, bytes);
            EPOCHS[epoch].open();
            MPI_Get(back, bytes, MPI_BYTE, AT(right, 0), bytes, MPI_BYTE, win);
            EPOCHS[epoch].close();
            CHECK_PATTERN(back, rank + epoch, bytes);
            free(out);
            free(back);
        }
    }
    close_window();
}

enum { INTS = 12000, SPREAD = 4 * INTS, LAYOUTS = 4 };

/* Where the ints of each layout lie: together, strided, backwards and irregularly. */
static int place(int layout, int i) {
    int places[LAYOUTS] = {i + 1, i / 3 * 5 + i % 3, SPREAD - 1 - 2 * i, 3 * i + i * i % 7 % 3};
    return places[layout];
}

static MPI_Datatype type_of(int layout) {
    static int places[INTS];
    for (int i = 0; i < INTS; i++)
        places[i] = place(layout, i);
    MPI_Datatype type;
    MPI_Type_create_indexed_block(INTS, 1, places, MPI_INT, &type);
    return committed(type);
}

static void check_ints(const int *memory, int layout, int seed, int times) {
    long long rest = 0;
    for (int i = 0; i < SPREAD; i++)
        rest += memory[i];
    for (int i = 0; i < INTS; i++) {
        CHECK_EQ(memory[place(layout, i)], times * (seed + i));
        rest -= times * (seed + i);
    }
    CHECK_EQ(rest, 0);
}

static void any_layout_meets_any_other(void) {
    static int out[SPREAD], back[SPREAD], old[SPREAD];
    open_window(sizeof out);
    for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
        int here = pair / LAYOUTS, there = pair % LAYOUTS;
        STEP("flavor %d, layouts %d and %d", flavor, here, there);
        MPI_Datatype origin = type_of(here), target = type_of(there);
        memset(own, 0, sizeof out);
        memset(back, 0, sizeof back);
        memset(old, 0, sizeof old);
        for (int i = 0; i < INTS; i++)
            out[place(here, i)] = rank + i;
        fence();
        MPI_Put(out, 1, origin, AT(right, 0), 1, target, win);
        fence();
        check_ints(own, there, left, 1);
        fence();
        MPI_Accumulate(out, 1, origin, AT(right, 0), 1, target, MPI_SUM, win);
        MPI_Get_accumulate(out, 1, origin, old, 1, target, AT(right, 0), 1, target, MPI_SUM, win);
        fence();
        MPI_Get(back, 1, origin, AT(right, 0), 1, target, win);
        MPI_Type_free(&origin);
        MPI_Type_free(&target);
        fence();
        check_ints(old, there, rank, 2);
        check_ints(back, here, rank, 3);
    }
    close_window();
}

static void a_request_frees_the_origin_buffer(void) {
    open_window(LONGEST + GUARD_BYTES);
    MPI_Win_lock_all(0, win);
    for (int each = 0; each < LENGTH(LENGTHS); each++) {
        int bytes = LENGTHS[each];
        STEP("flavor %d, %d bytes", flavor, bytes);
        unsigned char *buffer = pattern(rank, bytes), *old = blank(bytes);
        MPI_Request requests[2];
        MPI_Rput(buffer, bytes, MPI_BYTE, AT(right, 0), bytes, MPI_BYTE, win, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        memset(buffer, 0, bytes);
        MPI_Win_flush(right, win);
        MPI_Rget(buffer, bytes, MPI_BYTE, AT(right, 0), bytes, MPI_BYTE, win, requests);
        for (int done = 0; !done;)
            MPI_Test(requests, &done, MPI_STATUS_IGNORE);
        CHECK_PATTERN(buffer, rank, bytes);
        MPI_Rget_accumulate(buffer, bytes, MPI_BYTE, old, bytes, MPI_BYTE, AT(right, 0), bytes,
                            MPI_BYTE, MPI_BXOR, win, &requests[0]);
        MPI_Raccumulate(buffer, bytes, MPI_BYTE, AT(right, 0), bytes, MPI_BYTE, MPI_BXOR, win,
                        &requests[1]);
        MPI_Status statuses[2];
        MPI_Waitall(2, requests, statuses);
        CHECK_PATTERN(old, rank, bytes);
        meet();
        for (int i = 0; i < bytes; i++)
            CHECK_EQ(((unsigned char *)own)[i], pattern_byte(left, i));
        meet();
        free(buffer);
        free(old);
    }
    MPI_Win_unlock_all(win);
    close_window();
}

static void an_epoch_may_hold_any_number_of_operations(void) {
    enum { MANY = 50000 };
    static int out[MANY], back[MANY];
    open_window(sizeof out);
    fence();
    for (int i = 0; i < MANY; i++) {
        out[i] = rank + i;
        MPI_Put(&out[i], 1, MPI_INT, AT(right, i * sizeof(int)), 1, MPI_INT, win);
    }
    fence();
    for (int i = 0; i < MANY; i++)
        MPI_Get(&back[i], 1, MPI_INT, AT(right, i * sizeof(int)), 1, MPI_INT, win);
    fence();
    CHECK(memcmp(out, back, sizeof out) == 0);
    close_window();
}

int main(void) {
    start();
    RUN_ON_EACH(what_is_put_is_there_when_the_epoch_closes);
    RUN_ON_EACH(any_layout_meets_any_other);
    RUN_ON_EACH(a_request_frees_the_origin_buffer);
    RUN_ON_EACH(an_epoch_may_hold_any_number_of_operations);
    return finish();
}
