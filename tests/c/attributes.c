/* Attributes and info objects: what a program hangs on MPI's objects. */
#include "check.h"

/* Attributes point into this, and deleting one appends its letter to `deleted`. */
static char letters[] = "abcdef", deleted[16];

static int copy_next(MPI_Comm comm, int key, void *state, void *value, void *copy, int *flag) {
    (void)comm, (void)key, (void)state;
    *(char **)copy = (char *)value + 1;
    *flag = 1;
    return MPI_SUCCESS;
}

/* It fails if it has any state. */
static int note_deletion(MPI_Comm comm, int key, void *value, void *state) {
    (void)key;
    pass_around(comm, 0, 8);
    strncat(deleted, value, 1);
    return state ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static void check_deleted(const char *expected) {
    if (strcmp(deleted, expected) != 0)
        FAIL("\"%s\" were deleted, not \"%s\"", deleted, expected);
    deleted[0] = '\0';
}

static char letter_on(MPI_Comm comm, int key) {
    char *value;
    int found;
    MPI_Comm_get_attr(comm, key, &value, &found);
    return found ? *value : '-';
}

static void callbacks_decide_what_a_duplicate_has(void) {
    typedef MPI_Comm_copy_attr_function *Copier;
    const Copier copiers[] = {copy_next, MPI_COMM_DUP_FN, MPI_COMM_NULL_COPY_FN};
    int keys[3];
    MPI_Comm comm, copy;
    MPI_Comm_dup(WORLD, &comm);
    for (int i = 0; i < 3; i++) {
        MPI_Comm_create_keyval(copiers[i], note_deletion, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &letters[2 * i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(letter_on(copy, keys[i]), "bc-"[i]);
    MPI_Comm_set_attr(copy, keys[1], &letters[3]);
    check_deleted("c");
    MPI_Comm_delete_attr(copy, keys[0]);
    check_deleted("b");
    for (int i = 0; i < 3; i++)
        MPI_Comm_free_keyval(&keys[i]);
    CHECK_EQ(keys[0], MPI_KEYVAL_INVALID);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    check_deleted("deca");
}

static void an_attribute_stays_if_its_callback_fails(void) {
    int key;
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note_deletion, &key, letters);
    MPI_Comm_set_attr(comm, key, letters);
    CHECK_EQ(MPI_Comm_delete_attr(comm, key), MPI_ERR_OTHER);
    CHECK_EQ(letter_on(comm, key), 'a');
    check_deleted("a");
}

static int free_own_key(MPI_Datatype type, int key, void *value, void *state) {
    (void)type, (void)state;
    strncat(deleted, value, 1);
    return MPI_Type_free_keyval(&key);
}

static void each_deletion_may_free_the_key(void) {
    int key;
    MPI_Datatype type, copy;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, free_own_key, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, key, letters);
    MPI_Type_dup(type, &copy);
    MPI_Type_free(&type);
    MPI_Type_free(&copy);
    check_deleted("aa");
}

static void check_hint(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL] = "none";
    int found, room = sizeof value;
    MPI_Info_get_string(info, key, &room, value, &found);
    if (strcmp(value, expected) != 0 || found != (strcmp(expected, "none") != 0))
        FAIL("%s is \"%s\", not \"%s\"", key, value, expected);
}

static void an_info_object_is_a_list_of_pairs(void) {
    char key[MPI_MAX_INFO_KEY + 1], cut[4];
    int count, found, length = sizeof cut;
    MPI_Info info, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "one", "1");
    MPI_Info_set(info, "two", "2");
    MPI_Info_set(info, "one", "eleven");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "one");
    check_hint(info, "one", "none");
    MPI_Info_get_nkeys(copy, &count);
    MPI_Info_get_nthkey(copy, 1, key);
    CHECK(count == 2 && strcmp(key, "two") == 0);
    MPI_Info_get_string(copy, "one", &length, cut, &found);
    CHECK(found && length == sizeof "eleven" && strcmp(cut, "ele") == 0);
    MPI_Info_free(&info);
    MPI_Info_free(&copy);
}

static void a_communicator_keeps_the_hints_that_it_knows(void) {
    MPI_Info given, kept;
    MPI_Comm comm;
    MPI_Info_create(&given);
    MPI_Info_set(given, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(given, "colour", "true");
    MPI_Comm_dup_with_info(WORLD, given, &comm);
    MPI_Info_free(&given);
    MPI_Comm_get_info(comm, &kept);
    check_hint(kept, "mpi_assert_no_any_tag", "true");
    check_hint(kept, "colour", "none");
    MPI_Info_free(&kept);
    MPI_Comm_free(&comm);
}

/* Only the standard ABI's library knows them unasked. */
static void fortrans_types_are_described_once(void) {
    MPI_Info given, kept;
    MPI_Info_create(&given);
    MPI_Info_set(given, "mpi_integer_size", "4");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Abi_get_fortran_info(&kept);
    if (kept == MPI_INFO_NULL) {
        CHECK_EQ(MPI_Abi_set_fortran_info(given), MPI_SUCCESS);
        MPI_Abi_get_fortran_info(&kept);
    }
    check_hint(kept, "mpi_integer_size", "4");
    CHECK(MPI_Abi_set_fortran_info(given) != MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Info_free(&given);
    MPI_Info_free(&kept);
}

static int keys_of_environment(void) {
    int count;
    MPI_Info info;
    MPI_Info_create_env(3, (char *[]){"app", "-x", "y"}, &info);
    check_hint(info, "command", "app");
    check_hint(info, "argv", "-x y");
    MPI_Info_get_nkeys(info, &count);
    MPI_Info_free(&info);
    return count;
}

int main(void) {
    int keys_before = keys_of_environment();
    start();
    CHECK_EQ(keys_of_environment(), keys_before);
    check_hint(MPI_INFO_ENV, "thread_level", "MPI_THREAD_SINGLE");
    RUN(callbacks_decide_what_a_duplicate_has);
    RUN(an_attribute_stays_if_its_callback_fails);
    RUN(each_deletion_may_free_the_key);
    RUN(an_info_object_is_a_list_of_pairs);
    RUN(a_communicator_keeps_the_hints_that_it_knows);
    RUN(fortrans_types_are_described_once);
    return finish();
}
