/* external32 and registered representations: the bytes in the file, and the layout of views. */
#include "file.h"

#include <stddef.h>

static void external32_is_big_endian_with_no_padding(void) {
    struct record {
        short small;
        long wide;
        double real;
    } out[2] = {{rank, -2, 1.5}, {0x0102, 0x03040506, -2}}, in[2] = {{0}};
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 1, 1},
                           (MPI_Aint[]){0, offsetof(struct record, wide),
                                        offsetof(struct record, real)},
                           (MPI_Datatype[]){MPI_SHORT, MPI_LONG, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    MPI_File file = scratch("");
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_Status status;
    MPI_File_write_ordered(file, out, 2, type, &status);
    CHECK_EQ(count_of(&status, type), 2);
    const unsigned char expected[28] = {0, rank, 0xff, 0xff, 0xff, 0xfe, 0x3f, 0xf8, 0, 0, 0, 0, 0,
                                        0, 1, 2, 3, 4, 5, 6, 0xc0};
    unsigned char stored[28];
    CHECK(peek(stored, 28, 28 * rank) == 28 && memcmp(stored, expected, 28) == 0);

    /* The file now ends inside the last double. */
    MPI_File_set_size(file, 28 * size - 1);
    MPI_File_read_at(file, 28 * (size - 1), in, 2, type, &status);
    int elements;
    MPI_Get_elements(&status, type, &elements);
    CHECK(elements == 5 && in[0].small == size - 1 && in[0].wide == -2 && in[0].real == 1.5);
    CHECK(in[1].wide == 0x03040506 && in[1].real == 0);
    MPI_File_close(&file);
    MPI_Type_free(&type);
}

static MPI_Datatype construct(int nth, MPI_Datatype old) {
    int ints[] = {1, 2}, more[] = {1, 4}, sizes[] = {5, 7};
    int kinds[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
        dargs[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    MPI_Count counts[] = {1, 2}, places[] = {1, 4}, large_bytes[] = {8, 40}, large_sizes[] = {5, 7};
    MPI_Aint bytes[] = {8, 40};
    MPI_Datatype olds[] = {old, old}, new = MPI_DATATYPE_NULL;
    switch (nth) {
    case 0: MPI_Type_contiguous(3, old, &new); break;
    case 1: MPI_Type_vector(3, 2, 5, old, &new); break;
    case 2: MPI_Type_create_hvector(3, 2, 48, old, &new); break;
    case 3: MPI_Type_create_hvector_c(3, 2, 48, old, &new); break;
    case 4: MPI_Type_indexed(2, ints, more, old, &new); break;
    case 5: MPI_Type_indexed_c(2, counts, places, old, &new); break;
    case 6: MPI_Type_create_hindexed(2, ints, bytes, old, &new); break;
    case 7: MPI_Type_create_indexed_block(2, 3, more, old, &new); break;
    case 8: MPI_Type_create_hindexed_block(2, 3, bytes, old, &new); break;
    case 9: MPI_Type_create_struct(2, ints, bytes, olds, &new); break;
    case 10: MPI_Type_create_struct_c(2, counts, large_bytes, olds, &new); break;
    case 11: MPI_Type_create_resized(old, 4, 24, &new); break;
    case 12: MPI_Type_create_subarray(2, sizes, ints, more, MPI_ORDER_C, old, &new); break;
    case 13:
        MPI_Type_create_subarray_c(2, large_sizes, counts, places, MPI_ORDER_FORTRAN, old, &new);
        break;
    case 14:
        MPI_Type_create_darray(2, 1, 2, sizes, kinds, dargs, ints, MPI_ORDER_C, old, &new);
        break;
    case 15:
        MPI_Type_create_darray_c(2, 1, 2, large_sizes, kinds, dargs, ints, MPI_ORDER_FORTRAN, old,
                                 &new);
        break;
    case 16: MPI_Type_dup(old, &new); break;
    default: return new;
    }
    MPI_Datatype twice;
    MPI_Type_contiguous(2, new, &twice);
    MPI_Type_free(&new);
    return twice;
}

/* A long has four bytes in external32, so it must lie where a native int would. */
static void filetypes_are_laid_out_with_the_files_sizes(void) {
    MPI_File external = scratch(""), native = open_with(WORLD, "other", SCRATCH, "");
    MPI_Datatype longs;
    for (int nth = 0; (longs = construct(nth, MPI_LONG)) != MPI_DATATYPE_NULL; nth++) {
        STEP("constructor %d", nth);
        MPI_Datatype ints = construct(nth, MPI_INT), etype, filetype;
        MPI_Aint lb, expected, extent;
        MPI_Type_get_extent(ints, &lb, &expected);
        view(external, 3, MPI_LONG, longs, "external32");
        view(native, 3, MPI_INT, ints, "native");
        MPI_Offset places[2];
        char name[MPI_MAX_DATAREP_STRING];
        MPI_File_get_view(external, places, &etype, &filetype, name);
        MPI_File_get_type_extent(external, filetype, &extent);
        CHECK(places[0] == 3 && etype == MPI_LONG && strcmp(name, "external32") == 0);
        CHECK_EQ(extent, expected);
        MPI_Type_free(&filetype);
        for (int offset = 0; offset < 80; offset++) {
            MPI_File_get_byte_offset(external, offset, &places[0]);
            MPI_File_get_byte_offset(native, offset, &places[1]);
            CHECK_EQ(places[0], places[1]);
        }
    }
    MPI_File_close(&external);
    MPI_File_close(&native);
}

/* The representation "narrow" keeps the low three bytes of an int. */
static int refuses;

static int narrow_extent(MPI_Datatype type, MPI_Aint *extent, void *state) {
    CHECK(state == &refuses);
    *extent = type == MPI_INT ? 3 : MPI_UNDEFINED;
    return MPI_SUCCESS;
}

static int *element(void *data, MPI_Datatype type, MPI_Offset position) {
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    return (int *)data + position * (extent / 4);
}

static int narrow(void *data, MPI_Datatype type, int count, void *stored, MPI_Offset at,
                  void *state) {
    for (int i = 0; i < 3 * count; i++)
        ((unsigned char *)stored)[i] = *element(data, type, at + i / 3) >> i % 3 * 8;
    return *(int *)state;
}

static int widen(void *data, MPI_Datatype type, int count, void *stored, MPI_Offset at,
                 void *state) {
    const unsigned char *bytes = stored;
    for (int i = 0; i < count; i++, bytes += 3)
        *element(data, type, at + i) = bytes[0] | bytes[1] << 8 | bytes[2] << 16;
    return *(int *)state;
}

static void a_registered_representation_converts_every_element_once(void) {
    enum { COUNT = 150000 };
    static int data[2 * COUNT + 2];
    MPI_Register_datarep("narrow", widen, narrow, narrow_extent, &refuses);
    MPI_File file = scratch("");
    MPI_Datatype filetype, memory = spaced(2);
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, MPI_INT, &filetype);
    view(file, 0, MPI_INT, filetype, "narrow");
    for (int i = 0; i < COUNT; i++)
        data[2 * i] = i * size + rank;
    MPI_File_write_all(file, data, COUNT, memory, IGNORE);
    unsigned char *stored = blank(3 * COUNT * size);
    CHECK_EQ(peek(stored, 3 * COUNT * size + 1, 0), 3 * COUNT * size);
    for (int i = 0; i < 3 * COUNT * size; i++)
        CHECK_EQ(stored[i], i / 3 >> i % 3 * 8 & 0xff);
    free(stored);

    memset(data, BLANK, sizeof data);
    MPI_Request request;
    MPI_Status status;
    MPI_File_iread_at_all(file, 0, data, COUNT + 1, memory, &request);
    MPI_Wait(&request, &status);
    CHECK_EQ(count_of(&status, memory), COUNT);
    for (int i = 0; i < LENGTH(data); i++)
        CHECK_EQ(data[i], i % 2 || i >= 2 * COUNT ? BLANK_INT : i / 2 * size + rank);

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    refuses = rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS;
    int expected = rank == 0 ? MPI_ERR_CONVERSION : MPI_SUCCESS;
    FAILS(MPI_File_write_at_all(file, 0, data, 9, memory, IGNORE), expected);
    FAILS(MPI_File_read_at_all(file, 0, data, 9, memory, IGNORE), expected);
    MPI_Aint extent;
    FAILS(MPI_File_get_type_extent(file, MPI_DOUBLE, &extent), MPI_ERR_VALUE_TOO_LARGE);
    MPI_File_close(&file);
    MPI_Type_free(&memory);
}

static void with_no_function_the_bytes_must_fit_as_they_are(void) {
    MPI_Register_datarep_c("bare", MPI_CONVERSION_FN_NULL_C, MPI_CONVERSION_FN_NULL_C,
                           narrow_extent, &refuses);
    MPI_File file = scratch("");
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "bare", MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(MPI_File_write(file, &rank, 1, MPI_INT, IGNORE), MPI_ERR_CONVERSION);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_ARE_FATAL);
    RUN(external32_is_big_endian_with_no_padding);
    RUN(filetypes_are_laid_out_with_the_files_sizes);
    RUN(a_registered_representation_converts_every_element_once);
    RUN(with_no_function_the_bytes_must_fit_as_they_are);
    return finish();
}
