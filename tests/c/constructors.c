/* Every datatype constructor, against a list of the ints that its type should cover. */
#include "check.h"

#define INT_BYTES ((MPI_Aint)sizeof(int))

/* A type's ints in the order of its type map, its lower bound and its extent, all in ints. */
typedef struct {
    int places[400], count, lower, extent;
} Map;

#define MAP(lower, extent, ...)                                                                    \
    (&(Map){{__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}) / sizeof(int), lower, extent})

/* Room on both sides of a buffer, for places below zero or past the extent. */
enum { MARGIN = 32 };

static void check_bounds(MPI_Datatype type, const Map *map) {
    int bytes, least = map->places[0], most = least;
    MPI_Aint lower, extent;
    for (int i = 0; i < map->count; i++) {
        least = map->places[i] < least ? map->places[i] : least;
        most = map->places[i] > most ? map->places[i] : most;
    }
    MPI_Type_size(type, &bytes);
    CHECK_EQ(bytes, map->count * INT_BYTES);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK_EQ(lower, map->lower * INT_BYTES);
    CHECK_EQ(extent, map->extent * INT_BYTES);
    MPI_Type_get_true_extent(type, &lower, &extent);
    CHECK_EQ(lower, least * INT_BYTES);
    CHECK_EQ(extent, (most - least + 1) * INT_BYTES);
}

/* Message element i of `from`, laid out by `map`, or side by side if that is null. */
static int *image(const Map *map, int ints, size_t bytes, int from) {
    int *memory = blank(bytes);
    for (int i = 0; i < ints; i++) {
        int place = map ? i / map->count * map->extent + map->places[i % map->count] : i;
        memory[MARGIN + place] = from * 1000000 + i;
    }
    return memory;
}

/* Moves `count` elements in each way, and compares all the memory, gaps included. */
static void check_transfers(MPI_Datatype type, const Map *map, int count) {
    int ints = count * map->count, packed_bytes;
    size_t bytes = (count * map->extent + 2 * MARGIN) * sizeof(int);
    MPI_Pack_size(count, type, WORLD, &packed_bytes);
    for (int way = 0; way < 4; way++) {
        int typed_out = way != 0, typed_in = way != 1, from = way == 3 ? rank : left;
        STEP("%d elements, way %d", count, way);
        int *out = image(typed_out ? map : NULL, ints, bytes, rank), *in = blank(bytes);
        int *expected = image(typed_in ? map : NULL, ints, bytes, from);
        if (way == 3) {
            void *packed = blank(packed_bytes);
            int end = 0, position = 0;
            MPI_Pack(out + MARGIN, count, type, packed, packed_bytes, &end, WORLD);
            MPI_Unpack(packed, end, &position, in + MARGIN, count, type, WORLD);
            CHECK_EQ(position, end);
            free(packed);
        } else {
            MPI_Status status;
            MPI_Sendrecv(out + MARGIN, typed_out ? count : ints, typed_out ? type : MPI_INT, right,
                         0, in + MARGIN, typed_in ? count : ints, typed_in ? type : MPI_INT, left,
                         0, WORLD, &status);
            CHECK_EQ(count_of(&status, type), count);
        }
        for (size_t i = 0; i < bytes / sizeof(int); i++)
            CHECK_EQ(in[i], expected[i]);
        free(out);
        free(in);
        free(expected);
    }
}

/* Commits, checks and frees a type. */
static void check_type(MPI_Datatype type, const Map *map) {
    MPI_Type_commit(&type);
    check_bounds(type, map);
    check_transfers(type, map, 1);
    check_transfers(type, map, 3);
    check_transfers(type, map, 20000 / map->count);
    MPI_Type_free(&type);
    CHECK(type == MPI_DATATYPE_NULL);
}

static void contiguous(void) {
    MPI_Datatype type;
    MPI_Type_contiguous(3, MPI_INT, &type);
    check_type(type, MAP(0, 3, 0, 1, 2));
}

static void vector(void) {
    MPI_Datatype type;
    MPI_Type_vector(3, 2, 4, MPI_INT, &type);
    check_type(type, MAP(0, 10, 0, 1, 4, 5, 8, 9));
    MPI_Type_vector(3, 1, -2, MPI_INT, &type);
    check_type(type, MAP(-4, 5, 0, -2, -4));
    MPI_Type_create_hvector(2, 3, 5 * INT_BYTES, MPI_INT, &type);
    check_type(type, MAP(0, 8, 0, 1, 2, 5, 6, 7));
}

static void indexed(void) {
    const int lengths[] = {2, 0, 1, 3}, places[] = {7, 20, 1, 3};
    const MPI_Aint offsets[] = {7 * INT_BYTES, 20 * INT_BYTES, INT_BYTES, 3 * INT_BYTES};
    MPI_Datatype type;
    MPI_Type_indexed(4, lengths, places, MPI_INT, &type);
    check_type(type, MAP(1, 8, 7, 8, 1, 3, 4, 5));
    MPI_Type_create_hindexed(4, lengths, offsets, MPI_INT, &type);
    check_type(type, MAP(1, 8, 7, 8, 1, 3, 4, 5));
    MPI_Type_create_indexed_block(4, 2, places, MPI_INT, &type);
    check_type(type, MAP(1, 21, 7, 8, 20, 21, 1, 2, 3, 4));
    MPI_Type_create_hindexed_block(4, 2, offsets, MPI_INT, &type);
    check_type(type, MAP(1, 21, 7, 8, 20, 21, 1, 2, 3, 4));
}

static void structure(void) {
    const int lengths[] = {2, 1, 1};
    const MPI_Aint offsets[] = {4 * INT_BYTES, -INT_BYTES, INT_BYTES};
    MPI_Datatype type, members[] = {MPI_DATATYPE_NULL, MPI_INT, MPI_2INT};
    MPI_Type_vector(2, 1, 2, MPI_INT, &members[0]);
    MPI_Type_create_struct(3, lengths, offsets, members, &type);
    MPI_Type_free(&members[0]);
    check_type(type, MAP(-1, 11, 4, 6, 7, 9, -1, 1, 2));
}

static void resized_and_duplicated(void) {
    MPI_Datatype padded, type, copy;
    MPI_Type_create_resized(MPI_INT, -INT_BYTES, 3 * INT_BYTES, &padded);
    MPI_Type_vector(2, 2, 3, padded, &type);
    MPI_Type_dup(type, &copy);
    check_type(padded, MAP(-1, 3, 0));
    check_type(type, MAP(-1, 15, 0, 3, 9, 12));
    check_type(copy, MAP(-1, 15, 0, 3, 9, 12));
}

static void columns_that_interleave(void) {
    MPI_Datatype column, narrow, type;
    MPI_Type_vector(2, 1, 3, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, INT_BYTES, &narrow);
    MPI_Type_contiguous(3, narrow, &type);
    MPI_Type_free(&column);
    MPI_Type_free(&narrow);
    MPI_Type_create_resized(type, 0, 6 * INT_BYTES, &narrow);
    MPI_Type_free(&type);
    check_type(narrow, MAP(0, 6, 0, 3, 1, 4, 2, 5));
}

static const int shape[] = {5, 7, 4}, orders[] = {MPI_ORDER_C, MPI_ORDER_FORTRAN};
enum { CELLS = 5 * 7 * 4 };

/* The coordinate in `dimension` of the array's cell at `place`. */
static int coordinate(int place, int dimension, int order) {
    for (int other = 0; other < 3; other++)
        if (order == MPI_ORDER_C ? other > dimension : other < dimension)
            place /= shape[other];
    return place % shape[dimension];
}

static void subarray(void) {
    const int part[] = {2, 4, 3}, corner[] = {3, 1, 0};
    for (int i = 0; i < LENGTH(orders); i++) {
        Map map = {.extent = CELLS};
        for (int place = 0; place < CELLS; place++) {
            int inside = 1;
            for (int d = 0; d < 3; d++) {
                int offset = coordinate(place, d, orders[i]) - corner[d];
                inside &= offset >= 0 && offset < part[d];
            }
            if (inside)
                map.places[map.count++] = place;
        }
        MPI_Datatype type;
        MPI_Type_create_subarray(3, shape, part, corner, orders[i], MPI_INT, &type);
        check_type(type, &map);
    }
}

static void darray(void) {
    const int ways[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE};
    const int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2, MPI_DISTRIBUTE_DFLT_DARG};
    const int grid[] = {2, 3, 1};
    for (int owner = 0; owner < 6; owner++) {
        int order = orders[owner / 2 % 2];
        Map map = {.extent = CELLS};
        for (int place = 0; place < CELLS; place++)
            if (coordinate(place, 0, order) / 3 == owner / 3 &&
                coordinate(place, 1, order) / 2 % 3 == owner % 3)
                map.places[map.count++] = place;
        MPI_Datatype type;
        MPI_Type_create_darray(6, owner, 3, shape, ways, blocks, grid, order, MPI_INT, &type);
        check_type(type, &map);
    }
}

int main(void) {
    start();
    RUN(contiguous);
    RUN(vector);
    RUN(indexed);
    RUN(structure);
    RUN(resized_and_duplicated);
    RUN(columns_that_interleave);
    RUN(subarray);
    RUN(darray);
    return finish();
}
