/* Windows as objects: their memory, attributes and hints, and the mistakes that they report. */
#include "window.h"

#define REFUSED(call, expected) CHECK_EQ(class_of(call), expected)

static void *attribute(int key) {
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(found);
    return value;
}

static int count_deletion(MPI_Win doomed, int key, void *value, void *state) {
    CHECK(doomed == win && attribute(key) == value);
    ++*(int *)state;
    return MPI_SUCCESS;
}

static void a_window_describes_itself(void) {
    open_window(24);
    int dynamic = flavor == MPI_WIN_FLAVOR_DYNAMIC, key, deletions = 0, length, found;
    CHECK(attribute(MPI_WIN_BASE) == (dynamic ? MPI_BOTTOM : own));
    CHECK_EQ(*(MPI_Aint *)attribute(MPI_WIN_SIZE), dynamic ? 0 : 24);
    CHECK_EQ(*(int *)attribute(MPI_WIN_DISP_UNIT), 1);
    CHECK_EQ(*(int *)attribute(MPI_WIN_CREATE_FLAVOR), flavor);
    CHECK_EQ(*(int *)attribute(MPI_WIN_MODEL), MPI_WIN_UNIFIED);
    CHECK(MPI_Win_f2c(MPI_Win_c2f(win)) == win);

    char text[MPI_MAX_OBJECT_NAME];
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, text, &length);
    CHECK(strcmp(text, "halo") == 0 && length == 4);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, "accumulate_ordering", sizeof text - 1, text, &found);
    CHECK(found && strcmp(text, "none") == 0);
    MPI_Info_free(&info);

    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, &deletions);
    MPI_Win_set_attr(win, key, text);
    MPI_Win_free_keyval(&key);
    close_window();
    CHECK_EQ(deletions, 1);
}

/* Rank r has r ints, and counts its displacements in units of its own. */
static void shared_parts_touch_and_can_be_loaded_from(void) {
    int *mine, *first, *theirs, unit;
    MPI_Aint bytes;
    MPI_Win_allocate_shared(rank * sizeof(int), rank + 1, MPI_INFO_NULL, WORLD, &mine, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int i = 0; i < rank; i++)
        mine[i] = rank;
    meet();
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK_EQ(bytes, size > 1 ? sizeof(int) : 0);
    for (int other = 1; other < size; other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
        CHECK(bytes == other * (MPI_Aint)sizeof(int) && unit == other + 1);
        CHECK(theirs == first + other * (other - 1) / 2 && theirs[other - 1] == other);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);

    MPI_Info gaps;
    MPI_Info_create(&gaps);
    MPI_Info_set(gaps, "alloc_shared_noncontig", "true");
    MPI_Win_allocate_shared(rank * sizeof(int), 1, gaps, WORLD, &mine, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &theirs);
    CHECK(bytes == 0 && theirs == NULL);
    MPI_Win_free(&win);
    MPI_Info_free(&gaps);
}

static void displacements_are_in_the_targets_units(void) {
    char memory[64] = {0}, mark = 1;
    MPI_Win_create(memory, sizeof memory, rank + 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(&mark, 1, MPI_CHAR, right, 3, 1, MPI_CHAR, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK((char *)memchr(memory, mark, sizeof memory) == memory + 3 * (rank + 1));
    MPI_Win_free(&win);
}

static void hundreds_of_windows_are_kept_apart_and_hold_no_descriptors(void) {
    enum { MANY = 200 };
    static MPI_Win many[MANY];
    static int cells[MANY], *places[MANY];
    pass_around(WORLD, 0, 1);
    int before = 0, after = 0;
    for (int i = 0; i < MANY; i++) {
        if (i % 2)
            MPI_Win_create(places[i] = &cells[i], sizeof(int), 1, MPI_INFO_NULL, WORLD, &many[i]);
        else
            MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, WORLD, &places[i], &many[i]);
        MPI_Win_fence(0, many[i]);
        close(after = dup(0));
        before = i == 0 ? after : before;
    }
    CHECK(after < before + MANY / 4);
    for (int i = 0; i < MANY; i++) {
        MPI_Put(&i, 1, MPI_INT, right, 0, 1, MPI_INT, many[i]);
        MPI_Win_fence(0, many[i]);
        CHECK_EQ(*places[i], i);
        MPI_Win_free(&many[i]);
    }
}

static void calls_out_of_order_are_refused_and_change_nothing(void) {
    open_window(sizeof(int));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    int value = 0, flag;
    REFUSED(MPI_Get(&value, 1, MPI_INT, AT(right, 0), 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_unlock(right, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_flush(right, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_flush_local_all(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_test(win, &flag), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_lock(-1, right, 0, win), MPI_ERR_LOCKTYPE);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, win), MPI_ERR_RANK);
    REFUSED(MPI_Win_lock_all(MPI_MODE_NOPUT, win), MPI_ERR_ASSERT);
    REFUSED(MPI_Win_fence(1 << 30, win), MPI_ERR_ASSERT);

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    REFUSED(MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_start(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_unlock(right, win), MPI_SUCCESS);

    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    REFUSED(MPI_Win_post(MPI_GROUP_EMPTY, 0, win), MPI_ERR_RMA_SYNC);
    REFUSED(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_wait(win), MPI_SUCCESS);
    close_window();
}

static void never_called(void *in, void *inout, int *count, MPI_Datatype *type) {
    FAIL("called on %d items of %p, %p and %p", *count, in, inout, (void *)type);
}

/* Only its target knows the bounds of a dynamic window, so there the flush reports it. */
static void check_out_of_range(int code) {
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        CHECK_EQ(code, MPI_SUCCESS);
        code = MPI_Win_flush(right, win);
    }
    REFUSED(code, MPI_ERR_RMA_RANGE);
}

static void bad_operations_are_refused_and_touch_nothing(void) {
    enum { INTS = 50000 };
    static int data[INTS + 1] = {1, 2, 3}, old[2];
    open_window(INTS * sizeof(int));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Op custom;
    MPI_Op_create(never_called, 1, &custom);
    MPI_Win_lock_all(0, win);
    REFUSED(MPI_Put(data, 2, MPI_INT, AT(right, 4), 1, backwards, win), MPI_ERR_TYPE);
    MPI_Type_commit(&backwards);

    MPI_Aint last = (INTS - 1) * sizeof(int);
    check_out_of_range(MPI_Put(data, 1, MPI_INT, AT(right, last + 1), 1, MPI_INT, win));
    check_out_of_range(MPI_Put(data, INTS + 1, MPI_INT, AT(right, 0), INTS + 1, MPI_INT, win));
    check_out_of_range(MPI_Put(data, 2, MPI_INT, AT(right, 0), 1, backwards, win));
    check_out_of_range(MPI_Get(old, 2, MPI_INT, AT(right, last), 2, MPI_INT, win));
    check_out_of_range(MPI_Fetch_and_op(data, old, MPI_INT, AT(right, last + 4), MPI_SUM, win));
    REFUSED(MPI_Put(data, 1, MPI_INT, right, -1, 1, MPI_INT, win), MPI_ERR_DISP);
    REFUSED(MPI_Put(data, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK);
    REFUSED(MPI_Put(data, 1, MPI_INT, AT(right, 0), -1, MPI_INT, win), MPI_ERR_COUNT);
    REFUSED(MPI_Put(data, 2, MPI_INT, AT(right, 0), 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    REFUSED(MPI_Accumulate(data, 1, MPI_INT, AT(right, 0), 1, MPI_INT, custom, win), MPI_ERR_OP);
    REFUSED(MPI_Accumulate(data, 1, MPI_INT, AT(right, 0), 1, MPI_FLOAT, MPI_SUM, win),
            MPI_ERR_TYPE);
    REFUSED(MPI_Fetch_and_op(data, old, MPI_FLOAT, AT(right, 0), MPI_BAND, win), MPI_ERR_OP);
    REFUSED(MPI_Fetch_and_op(data, old, backwards, AT(right, 4), MPI_SUM, win), MPI_ERR_TYPE);
    REFUSED(MPI_Compare_and_swap(data, data + 1, old, MPI_FLOAT, AT(right, 0), win), MPI_ERR_TYPE);

    CHECK_EQ(MPI_Put(data, 3, MPI_INT, AT(right, 40), INTS - 10, MPI_INT, win), MPI_SUCCESS);
    meet();
    for (int i = 0; i < INTS; i++)
        CHECK_EQ(((int *)own)[i], i >= 10 ? data[i - 10] : 0);
    CHECK_EQ(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Op_free(&custom);
    MPI_Type_free(&backwards);
    close_window();
}

static void only_a_dynamic_window_attaches_and_never_twice(void) {
    open_window(16);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    char *inside = (char *)own + 8;
    if (flavor == MPI_WIN_FLAVOR_DYNAMIC) {
        MPI_Aint bytes;
        int unit;
        REFUSED(MPI_Win_attach(win, inside, 4), MPI_ERR_RMA_ATTACH);
        REFUSED(MPI_Win_attach(win, inside, -4), MPI_ERR_SIZE);
        REFUSED(MPI_Win_detach(win, inside), MPI_ERR_BASE);
        REFUSED(MPI_Win_shared_query(win, 0, &bytes, &unit, &inside), MPI_ERR_RMA_FLAVOR);
        CHECK_EQ(MPI_Win_detach(win, own), MPI_SUCCESS);
        MPI_Win_fence(0, win);
        MPI_Put(&unit, 1, MPI_INT, AT(right, 0), 1, MPI_INT, win);
        REFUSED(MPI_Win_fence(0, win), MPI_ERR_RMA_RANGE);
    } else {
        REFUSED(MPI_Win_attach(win, inside, 4), MPI_ERR_RMA_FLAVOR);
    }
    close_window();
}

static void a_window_that_one_rank_cannot_have_fails_on_all(void) {
    MPI_Aint bytes = rank == size - 1 ? (MPI_Aint)1 << 60 : 8;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win), MPI_ERR_NO_MEM);
    REFUSED(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &own, &win), MPI_ERR_NO_MEM);
    REFUSED(MPI_Win_allocate(-1, 1, MPI_INFO_NULL, WORLD, &own, &win), MPI_ERR_SIZE);
    REFUSED(MPI_Win_create(&bytes, 8, 0, MPI_INFO_NULL, WORLD, &win), MPI_ERR_DISP);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(void) {
    start();
    RUN_ON_EACH(a_window_describes_itself);
    RUN(shared_parts_touch_and_can_be_loaded_from);
    RUN(displacements_are_in_the_targets_units);
    RUN(hundreds_of_windows_are_kept_apart_and_hold_no_descriptors);
    RUN_ON_EACH(calls_out_of_order_are_refused_and_change_nothing);
    RUN_ON_EACH(bad_operations_are_refused_and_touch_nothing);
    RUN_ON_EACH(only_a_dynamic_window_attaches_and_never_twice);
    RUN(a_window_that_one_rank_cannot_have_fails_on_all);
    /* A program need not free its windows. */
    flavor = MPI_WIN_FLAVOR_CREATE;
    open_window(1);
    return finish();
}
