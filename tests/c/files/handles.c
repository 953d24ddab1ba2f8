/* Opening, closing and describing files, and what becomes of mistakes. */
#include "file.h"

#include <sys/stat.h>

static int data[4];

static int try_open(const char *name, int mode) {
    MPI_File file;
    int code = MPI_File_open(WORLD, name, mode, MPI_INFO_NULL, &file);
    CHECK_EQ(file == MPI_FILE_NULL, code != MPI_SUCCESS);
    return code == MPI_SUCCESS ? MPI_File_close(&file) : code;
}

static void opening_fails_alike_on_every_rank(void) {
    char text[MPI_MAX_ERROR_STRING], long_name[300] = {0};
    int length, code = try_open("missing", MPI_MODE_RDONLY), is_last = rank == size - 1;
    MPI_Error_string(code, text, &length);
    CHECK(class_of(code) == MPI_ERR_NO_SUCH_FILE && strstr(text, "\"missing\""));
    FAILS(try_open("missing/" NAME, SCRATCH), MPI_ERR_NO_SUCH_FILE);
    FAILS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    FAILS(try_open(memset(long_name, 'x', sizeof long_name - 1), SCRATCH), MPI_ERR_BAD_FILE);
    FAILS(try_open(is_last ? NULL : NAME, SCRATCH), MPI_ERR_ARG);
    const int modes[] = {0, MPI_MODE_RDONLY | MPI_MODE_RDWR, MPI_MODE_RDONLY | MPI_MODE_CREATE,
                         MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL, SCRATCH | 1 << 20};
    for (int i = 0; i < LENGTH(modes); i++)
        FAILS(try_open(NAME, is_last ? modes[i] : SCRATCH), MPI_ERR_AMODE);
    FAILS(try_open(NAME, SCRATCH | (is_last ? MPI_MODE_APPEND : 0)),
          size > 1 ? MPI_ERR_NOT_SAME : 0);

    WORKS(try_open("ufs:" NAME, MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL));
    FAILS(try_open(NAME, SCRATCH | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS);
    FAILS(try_open(is_last ? "missing" : NAME, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    if (rank == 0) {
        WORKS(MPI_File_delete("nfs:" NAME, MPI_INFO_NULL));
        FAILS(MPI_File_delete(NAME, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    }
    MPI_File file;
    FAILS(MPI_File_open(MPI_COMM_NULL, NAME, SCRATCH, MPI_INFO_NULL, &file), MPI_ERR_COMM);
}

static int has_hint(MPI_File file, const char *key, const char *expected) {
    MPI_Info info;
    char value[100] = "";
    int length = sizeof value, found;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return strcmp(value, expected) == 0;
}

static void a_file_describes_itself(void) {
    const int mode = SCRATCH | MPI_MODE_UNIQUE_OPEN;
    MPI_File file = open_with(WORLD, NAME, mode,
                              rank ? "" : "cb_buffer_size 777 file_perm 0600 x y");
    CHECK(has_hint(file, "cb_buffer_size", "777") && has_hint(file, "cb_nodes", "1"));
    CHECK(has_hint(file, "filename", NAME) && has_hint(file, "x", ""));
    struct stat facts;
    CHECK(stat(NAME, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    int number;
    CHECK(MPI_File_get_amode(file, &number) == MPI_SUCCESS && number == mode);
    CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file &&
          MPI_File_fromint(MPI_File_toint(file)) == file);
    CHECK(MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
    WORKS(MPI_File_preallocate(file, 5000));
    WORKS(MPI_File_preallocate(file, 10));
    CHECK_EQ(size_of(file), 5000);
    WORKS(MPI_File_set_size(file, 10));
    CHECK_EQ(size_of(file), 10);

    /* It is deleted from the folder that it was opened in. */
    char folder[4096];
    CHECK(getcwd(folder, sizeof folder) && chdir("/") == 0);
    WORKS(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL && chdir(folder) == 0 && access(NAME, F_OK) != 0);
}

static void the_mode_limits_what_may_be_done(void) {
    MPI_File file = open_with(WORLD, NAME, MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL,
                              "");
    FAILS(MPI_File_read_shared(file, data, 1, MPI_INT, IGNORE), MPI_ERR_ACCESS);
    FAILS(MPI_File_write_all(file, data, 1, MPI_INT, IGNORE), MPI_ERR_UNSUPPORTED_OPERATION);
    FAILS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    MPI_File_close(&file);
    file = open_with(WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, "");
    FAILS(MPI_File_write(file, data, 1, MPI_INT, IGNORE), MPI_ERR_READ_ONLY);
    FAILS(MPI_File_set_size(file, 1), MPI_ERR_READ_ONLY);
    MPI_File_close(&file);
}

static void bad_arguments_change_nothing(void) {
    MPI_File file = scratch("");
    MPI_Datatype loose, backward, empty;
    MPI_Type_contiguous(2, MPI_INT, &loose);
    MPI_Type_contiguous(0, MPI_INT, &empty);
    MPI_Type_indexed(2, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, &backward);
    MPI_Type_commit(&backward);
    view(file, 0, MPI_INT, empty, "native");
    FAILS(MPI_File_write(file, data, 1, MPI_INT, IGNORE), MPI_ERR_TYPE);
    view(file, 0, MPI_INT, spaced(2), "native");
#define VIEW(...) MPI_File_set_view(file, __VA_ARGS__, MPI_INFO_NULL)
    FAILS(VIEW(rank ? 0 : -1, MPI_INT, MPI_INT, "native"), MPI_ERR_ARG);
    FAILS(VIEW(MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native"), MPI_ERR_ARG);
    FAILS(VIEW(0, MPI_INT, right ? MPI_INT : loose, "native"), MPI_ERR_TYPE);
    FAILS(VIEW(0, MPI_INT, MPI_SHORT, "native"), MPI_ERR_TYPE);
    FAILS(VIEW(0, MPI_DATATYPE_NULL, MPI_INT, "native"), MPI_ERR_TYPE);
    FAILS(VIEW(0, MPI_INT, backward, "native"), MPI_ERR_IO);
    FAILS(VIEW(0, MPI_INT, MPI_INT, "nonsense"), MPI_ERR_UNSUPPORTED_DATAREP);
    FAILS(MPI_File_write(file, data, -1, MPI_INT, IGNORE), MPI_ERR_COUNT);
    FAILS(MPI_File_write(file, NULL, 1, MPI_INT, IGNORE), MPI_ERR_BUFFER);
    FAILS(MPI_File_write_shared(file, data, 1, loose, IGNORE), MPI_ERR_TYPE);
    FAILS(MPI_File_write_shared(file, data, 3, MPI_BYTE, IGNORE), MPI_ERR_TYPE);
    FAILS(MPI_File_iwrite(file, data, 1, MPI_INT, NULL), MPI_ERR_ARG);
    FAILS(MPI_File_write_at(file, -1, data, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_write_at(file, INT64_MAX / 5, data, 1, MPI_INT, IGNORE), MPI_ERR_ARG);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    FAILS(MPI_File_seek_shared(file, -1, MPI_SEEK_END), MPI_ERR_ARG);
    FAILS(MPI_File_seek_shared(file, 0, right ? MPI_SEEK_SET : -5), MPI_ERR_ARG);
    FAILS(MPI_File_set_size(file, right ? 1 : -1), MPI_ERR_ARG);
    FAILS(MPI_File_set_size(file, rank), size > 1 ? MPI_ERR_NOT_SAME : 0);
    FAILS(MPI_File_read_all_end(file, data, IGNORE), MPI_ERR_IO);
    WORKS(MPI_File_read_all_begin(file, data, 0, MPI_INT));
    FAILS(MPI_File_read_all_begin(file, data, 1, MPI_INT), MPI_ERR_IO);
    WORKS(MPI_File_read_all_end(file, data, IGNORE));
    CHECK(position_of(file) == 0 && shared_position_of(file) == 0 && size_of(file) == 0);
    MPI_Offset place;
    CHECK(MPI_File_get_byte_offset(file, 1, &place) == MPI_SUCCESS && place == 8);
    MPI_File stale = file;
    MPI_File_close(&file);
    FAILS(MPI_File_sync(stale), MPI_ERR_FILE);
    FAILS(MPI_File_close(&file), MPI_ERR_FILE);
    MPI_Type_free(&loose);
    MPI_Type_free(&backward);
}

/* Rank 0 is the aggregator. */
static void one_ranks_mistake_does_not_hold_up_a_collective_access(void) {
    MPI_File file = scratch("");
    interleave(file, 0);
    int count = rank ? 4 : -1, expected = rank ? MPI_SUCCESS : MPI_ERR_COUNT,
        out[4] = {1, 2, 3, rank};
    MPI_Request request;
    FAILS(MPI_File_write_at_all(file, 0, out, count, MPI_INT, IGNORE), expected);
    FAILS(MPI_File_iread_at_all(file, 0, data, count, MPI_INT, &request), expected);
    WORKS(MPI_Wait(&request, IGNORE));
    CHECK(rank == 0 || memcmp(data, out, sizeof out) == 0);
    FAILS(MPI_File_read_ordered(file, data, count, MPI_INT, IGNORE), expected);
    CHECK_EQ(shared_position_of(file), 4 * (size - 1));
    WORKS(MPI_File_close(&file));
}

static MPI_File blamed;
static int heard;

static void note(MPI_File *file, int *code, ...) {
    blamed = *file;
    heard = class_of(*code);
    if (heard == MPI_ERR_DUP_DATAREP)
        *code = MPI_SUCCESS;
}

static int no_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    (void)type, (void)extent, (void)state;
    return MPI_ERR_OTHER;
}

static void files_inherit_the_handler_of_the_null_file(void) {
    MPI_Errhandler handler;
    MPI_File_create_errhandler(note, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    MPI_File file = scratch("");
    FAILS(MPI_File_seek(file, 0, -5), MPI_ERR_ARG);
    CHECK(blamed == file && heard == MPI_ERR_ARG);
    FAILS(try_open("missing", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK(blamed == MPI_FILE_NULL && heard == MPI_ERR_NO_SUCH_FILE);
    /* A call returns the code as the handler leaves it. */
    WORKS(MPI_Register_datarep("native", NULL, NULL, no_extent, NULL));
    CHECK_EQ(heard, MPI_ERR_DUP_DATAREP);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    WORKS(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    CHECK(blamed == file && heard == MPI_ERR_QUOTA);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_RETURN);
    RUN(opening_fails_alike_on_every_rank);
    RUN(a_file_describes_itself);
    RUN(the_mode_limits_what_may_be_done);
    RUN(bad_arguments_change_nothing);
    RUN(one_ranks_mistake_does_not_hold_up_a_collective_access);
    RUN(files_inherit_the_handler_of_the_null_file);
    return finish();
}
