/* Reading and writing through views, at explicit offsets and at the individual pointer. */
#include "file.h"

enum { PERIOD = 3000, TILES = 3, INTS = PERIOD * TILES, HEADER = 3, UNTOUCHED = -7, LAYOUTS = 5 };

/* Who has the int at `place` in a tile. No rank has those that give `size`. */
static int owner(int layout, int place) {
    switch (layout) {
    case 0: return place % size;
    case 1: return place / 7 % (size + 1);
    case 2: return pattern_byte(1, (size_t)place * place) % (size + 1);
    case 3: return place / 1100 % size;
    default: return place % 1500 < 2 ? size - 1 : size;
    }
}

enum { PLAIN, AT, IMMEDIATE, IMMEDIATE_AT, ALL, AT_ALL, IMMEDIATE_ALL, IMMEDIATE_AT_ALL, SPLIT,
       SPLIT_AT, FORMS };

#define MOVE(verb)                                                                                 \
    static void verb##_by(int form, MPI_File file, MPI_Offset at, int *data, int count,            \
                          MPI_Datatype type) {                                                     \
        MPI_Status status;                                                                         \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        MPI_File_seek(file, form % 2 ? 1 : at, MPI_SEEK_SET);                                      \
        switch (form) {                                                                            \
        case PLAIN: MPI_File_##verb(file, data, count, type, &status); break;                      \
        case AT: MPI_File_##verb##_at_c(file, at, data, count, type, &status); break;              \
        case IMMEDIATE: MPI_File_i##verb##_c(file, data, count, type, &request); break;            \
        case IMMEDIATE_AT: MPI_File_i##verb##_at(file, at, data, count, type, &request); break;    \
        case ALL: MPI_File_##verb##_all_c(file, data, count, type, &status); break;                \
        case AT_ALL: MPI_File_##verb##_at_all(file, at, data, count, type, &status); break;        \
        case IMMEDIATE_ALL: MPI_File_i##verb##_all(file, data, count, type, &request); break;      \
        case IMMEDIATE_AT_ALL:                                                                     \
            MPI_File_i##verb##_at_all_c(file, at, data, count, type, &request);                    \
            break;                                                                                 \
        case SPLIT:                                                                                \
            MPI_File_##verb##_all_begin(file, data, count, type);                                  \
            MPI_File_##verb##_all_end(file, data, &status);                                        \
            break;                                                                                 \
        default:                                                                                   \
            MPI_File_##verb##_at_all_begin_c(file, at, data, count, type);                         \
            MPI_File_##verb##_at_all_end(file, data, &status);                                     \
        }                                                                                          \
        if (request != MPI_REQUEST_NULL)                                                           \
            MPI_Wait(&request, &status);                                                           \
        CHECK_EQ(count_of(&status, MPI_INT), count);                                               \
        CHECK_EQ(position_of(file), form % 2 ? 1 : at + count);                                    \
    }

MOVE(read)
MOVE(write)

/* The int at each place of the file is to be that place's number. */
static void round_trip(MPI_File file, int layout, int form, int step) {
    static int places[PERIOD], whole[HEADER + INTS + 1], data[2 * INTS];
    for (int i = 0; i < HEADER + INTS; i++)
        whole[i] = UNTOUCHED;
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, whole, rank == 0 ? HEADER + INTS : 0, MPI_INT, IGNORE);

    int owned = 0;
    for (int place = 0; place < PERIOD; place++)
        if (owner(layout, place) == rank)
            places[owned++] = place;
    MPI_Datatype mine, tile, memory = spaced(step);
    MPI_Type_create_indexed_block(owned, 1, places, MPI_INT, &mine);
    MPI_Type_create_resized(mine, 0, PERIOD * sizeof(int), &tile);
    MPI_Type_free(&mine);
    view(file, HEADER * sizeof(int), MPI_INT, tile, "native");

    int count = owned * TILES, cut = count / 2;
    for (int i = 0; i < count; i++)
        data[i * step] = i / owned * PERIOD + places[i % owned];
    write_by(form, file, cut, data + cut * step, count - cut, memory);
    write_by(form, file, 0, data, cut, memory);
    CHECK_EQ(peek(whole, sizeof whole, 0), (HEADER + INTS) * sizeof(int));
    for (int i = -HEADER; i < INTS; i++)
        CHECK_EQ(whole[HEADER + i], i < 0 || owner(layout, i % PERIOD) == size ? UNTOUCHED : i);

    memset(data, BLANK, sizeof data);
    read_by(form, file, 0, data, count / 5, memory);
    read_by(form, file, count / 5, data + count / 5 * step, count - count / 5, memory);
    for (int i = 0; i < LENGTH(data); i++) {
        int nth = i / step, is_data = i % step == 0 && nth < count;
        CHECK_EQ(data[i], is_data ? nth / owned * PERIOD + places[nth % owned] : BLANK_INT);
    }
    MPI_Type_free(&memory);
}

static const char *const HINTS[] = {
    "",
    "cb_nodes 99 cb_buffer_size 3001 romio_cb_read enable romio_cb_write enable",
    "cb_nodes 2 cb_buffer_size 8192 romio_ds_write disable romio_ds_read disable",
    "collective_buffering false",
};

static void every_form_moves_the_views_bytes_and_no_others(void) {
    for (int hints = 0; hints < LENGTH(HINTS); hints++) {
        MPI_File file = scratch(HINTS[hints]);
        for (int layout = 0; layout < LAYOUTS; layout++)
            for (int form = hints % 2 ? ALL : PLAIN; form < FORMS; form++) {
                STEP("hints \"%s\", layout %d, form %d", HINTS[hints], layout, form);
                round_trip(file, layout, form, 1 + (hints / 2 + layout + form) % 2);
            }
        MPI_File_close(&file);
    }
}

static void a_read_past_the_end_counts_what_was_there(void) {
    for (int hints = 0; hints < LENGTH(HINTS); hints++) {
        enum { WANTED = 5000, THERE = 4001 };
        static int data[WANTED];
        MPI_File file = scratch(HINTS[hints]);
        MPI_File_set_size(file, THERE * sizeof(int));
        interleave(file, 0);
        int mine = (THERE - rank + size - 1) / size;
        for (int together = 0; together < 2; together++) {
            STEP("hints \"%s\", together %d", HINTS[hints], together);
            MPI_Status status = {0};
            memset(data, BLANK, sizeof data);
            (together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, data, WANTED, MPI_INT,
                                                                 &status);
            CHECK_EQ(count_of(&status, MPI_INT), mine);
            for (int i = 0; i < WANTED; i++)
                CHECK_EQ(data[i], i < mine ? 0 : BLANK_INT);
        }
        MPI_File_seek(file, -1, MPI_SEEK_END);
        CHECK_EQ(position_of(file), mine - 1);
        MPI_File_close(&file);
    }
}

static void offsets_pass_32_bits(void) {
    const MPI_Offset far = (MPI_Offset)5 << 30, offset = far / 4 / size;
    int out[2] = {rank, rank + size}, in[2], stored;
    MPI_File file = scratch("");
    interleave(file, far);
    MPI_File_write_at_all(file, offset, out, 2, MPI_INT, IGNORE);
    MPI_Offset place;
    MPI_File_get_byte_offset(file, offset + 1, &place);
    CHECK_EQ(place, far + ((offset + 1) * size + rank) * 4);
    CHECK(peek(&stored, sizeof stored, place) == sizeof stored && stored == out[1]);
    CHECK_EQ(size_of(file), far + (offset + 2) * size * 4);
    MPI_File_read_at_all(file, offset, in, 2, MPI_INT, IGNORE);
    CHECK(in[0] == out[0] && in[1] == out[1]);
    MPI_File_close(&file);
}

/* Each rank starts its accesses only once the rank before it has started its own. */
static void starting_a_collective_waits_for_nobody(void) {
    enum { ACCESSES = 4, COUNT = 30000 };
    static int data[ACCESSES][COUNT];
    MPI_File file = scratch("cb_buffer_size 100000");
    interleave(file, 0);
    MPI_Request requests[ACCESSES];
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, left, 0, WORLD, IGNORE);
    for (int nth = 0; nth < ACCESSES; nth++) {
        for (int i = 0; i < COUNT; i++)
            data[nth][i] = (nth * COUNT + i) * size + rank;
        MPI_File_iwrite_all(file, data[nth], COUNT, MPI_INT, &requests[nth]);
    }
    if (right > 0)
        MPI_Ssend(NULL, 0, MPI_INT, right, 0, WORLD);
    for (int nth = 0, done; nth < ACCESSES; nth += done)
        MPI_Test(&requests[rank % 2 ? nth : ACCESSES - 1 - nth], &done, IGNORE);
    long bytes = sizeof data * size;
    int *whole = blank(bytes);
    CHECK_EQ(peek(whole, bytes, 0), bytes);
    for (int i = 0; i < ACCESSES * COUNT * size; i++)
        CHECK_EQ(whole[i], i);
    free(whole);
    MPI_File_close(&file);
}

static void all_ranks_may_read_the_same_bytes_twice(void) {
    enum { COUNT = 20000 };
    static int data[COUNT];
    for (int i = 0; i < COUNT; i++)
        data[i] = i;
    MPI_File file = open_with(WORLD, NAME, MPI_MODE_WRONLY | MPI_MODE_CREATE, "");
    MPI_File_write_all(file, data, COUNT, MPI_INT, IGNORE);
    MPI_File_close(&file);
    file = open_with(WORLD, NAME, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE,
                     "cb_buffer_size 9000");
    for (int copies = 1; copies < 3; copies++) {
        MPI_Datatype repeated;
        MPI_Type_vector(copies, 1, 0, MPI_INT, &repeated);
        view(file, 0, MPI_INT, repeated, "native");
        memset(data, BLANK, sizeof data);
        MPI_File_read_all(file, data, COUNT, MPI_INT, IGNORE);
        for (int i = 0; i < COUNT; i++)
            CHECK_EQ(data[i], i / copies);
    }
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    start_in(argc, argv, MPI_ERRORS_ARE_FATAL);
    RUN(every_form_moves_the_views_bytes_and_no_others);
    RUN(a_read_past_the_end_counts_what_was_there);
    RUN(offsets_pass_32_bits);
    RUN(starting_a_collective_waits_for_nobody);
    RUN(all_ranks_may_read_the_same_bytes_twice);
    return finish();
}
