/* Derived datatypes in use: mixed members, absolute addresses, packing, partial messages. */
#include "check.h"

#include <stddef.h>

typedef struct {
    char letter;
    double weight;
    short marks[3];
} Record;

static MPI_Datatype record_type(void) {
    const int lengths[] = {1, 1, 3};
    const MPI_Aint offsets[] = {offsetof(Record, letter), offsetof(Record, weight),
                                offsetof(Record, marks)};
    const MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    MPI_Datatype type;
    MPI_Type_create_struct(3, lengths, offsets, members, &type);
    MPI_Type_commit(&type);
    return type;
}

static Record *records(int from, int count) {
    Record *all = blank(count * sizeof *all);
    for (int i = 0; i < count; i++) {
        all[i].letter = (char)(i % 100);
        all[i].weight = from + i / 4.0;
        for (int j = 0; j < 3; j++)
            all[i].marks[j] = (short)(i % 1000 + j);
    }
    return all;
}

/* The padding is compared too: it must stay blank. */
static void check_records(const Record *in, int from, int count) {
    Record *expected = records(from, count);
    CHECK(memcmp(in, expected, count * sizeof *in + GUARD_BYTES) == 0);
    free(expected);
}

/* A record packs to 15 bytes, so the pieces of a long message end inside its members. */
static void a_c_struct_travels_without_its_padding(void) {
    MPI_Datatype type = record_type();
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK_EQ(extent, sizeof(Record));
    for (int count = 1; count <= 100000; count *= 10) {
        STEP("%d records", count);
        Record *data = records(rank, count);
        MPI_Sendrecv_replace(data, count, type, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
        check_records(data, left, count);
        free(data);
    }
    MPI_Type_free(&type);
}

static void absolute_addresses_start_from_the_bottom(void) {
    static double weight;
    int *heap = blank(2 * sizeof *heap);
    const int lengths[] = {1, 2};
    const MPI_Datatype members[] = {MPI_DOUBLE, MPI_INT};
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&weight, &addresses[0]);
    MPI_Get_address(heap, &addresses[1]);
    MPI_Type_create_struct(2, lengths, addresses, members, &type);
    MPI_Type_commit(&type);
    weight = rank + 0.5;
    heap[0] = rank;
    heap[1] = -rank;
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, type, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(weight == left + 0.5 && heap[0] == left && heap[1] == -left);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, WORLD);
    CHECK(weight == size - 0.5 && heap[0] == size - 1 && heap[1] == 1 - size);
    MPI_Type_free(&type);
    free(heap);
}

static void packed_pieces_travel_as_one_message(void) {
    MPI_Datatype type = record_type();
    int count = 5 + rank, end = 0, position = 0;
    char packed[2][4096];
    Record *out = records(rank, count), *in = blank((5 + left) * sizeof *in);
    MPI_Status status;
    MPI_Pack(&count, 1, MPI_INT, packed[0], sizeof packed[0], &end, WORLD);
    MPI_Pack(out, count, type, packed[0], sizeof packed[0], &end, WORLD);
    MPI_Sendrecv(packed[0], end, MPI_PACKED, right, 0, packed[1], sizeof packed[1], MPI_PACKED,
                 left, 0, WORLD, &status);
    end = count_of(&status, MPI_PACKED);
    MPI_Unpack(packed[1], end, &position, &count, 1, MPI_INT, WORLD);
    CHECK_EQ(count, 5 + left);
    MPI_Unpack(packed[1], end, &position, in, count, type, WORLD);
    CHECK_EQ(position, end);
    check_records(in, left, count);
    MPI_Type_free(&type);
    free(out);
    free(in);
}

static void a_partial_element_has_no_count_but_has_elements(void) {
    const int out[] = {1, 2, 3, 4, 5};
    const int expected[] = {1, 0, 2, 0, 3, 4, 0, 5, 0, 0};
    int in[LENGTH(expected)] = {0}, elements = -1;
    MPI_Datatype type;
    MPI_Status status;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, 5, MPI_INT, right, 0, in, 2, type, left, 0, WORLD, &status);
    CHECK_EQ(count_of(&status, type), MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &elements);
    CHECK_EQ(elements, 5);
    for (int i = 0; i < LENGTH(in); i++)
        CHECK_EQ(in[i], expected[i]);
    MPI_Type_free(&type);
}

static void elements_of_mixed_sizes_are_counted_one_by_one(void) {
    MPI_Datatype type = record_type();
    Record *out = records(rank, 2), in[3];
    MPI_Status status;
    int elements = -1;
    MPI_Sendrecv(out, 2, type, right, 0, in, 3, type, left, 0, WORLD, &status);
    MPI_Get_elements(&status, type, &elements);
    CHECK_EQ(elements, 10);
    CHECK_EQ(count_of(&status, type), 2);
    MPI_Type_free(&type);
    free(out);
}

static void an_empty_type_moves_nothing(void) {
    MPI_Datatype type;
    MPI_Status status;
    int in = -1;
    MPI_Type_contiguous(0, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(&rank, 9, type, right, 0, &in, 9, type, left, 0, WORLD, &status);
    CHECK_STATUS(status, left, 0, type, 0);
    CHECK_EQ(in, -1);
    MPI_Type_free(&type);
}

static void a_type_may_be_freed_while_it_is_in_use(void) {
    enum { COUNT = 50000 };
    MPI_Datatype type = record_type(), other;
    Record *out = records(rank, COUNT), *in = blank(COUNT * sizeof *in);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(in, COUNT, type, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, COUNT, type, right, 0, WORLD, &requests[1]);
    MPI_Type_free(&type);
    /* This one may well take the freed handle. */
    MPI_Type_vector(2, 1, 9, MPI_CHAR, &other);
    MPI_Type_commit(&other);
    MPI_Waitall(2, requests, statuses);
    check_records(in, left, COUNT);
    MPI_Type_free(&other);
    free(out);
    free(in);
}

static void a_large_message_changes_its_stride_on_the_way(void) {
    enum { DOUBLES = 300000 };
    double *out = blank(2 * DOUBLES * sizeof *out), *in = calloc(DOUBLES / 3 * 4, sizeof *in);
    MPI_Datatype singles, triples;
    CHECK(in);
    for (int i = 0; i < DOUBLES; i++)
        out[2 * i] = rank + i + 1;
    MPI_Type_vector(DOUBLES, 1, 2, MPI_DOUBLE, &singles);
    MPI_Type_vector(DOUBLES / 3, 3, 4, MPI_DOUBLE, &triples);
    MPI_Type_commit(&singles);
    MPI_Type_commit(&triples);
    MPI_Sendrecv(out, 1, singles, right, 0, in, 1, triples, left, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < DOUBLES / 3 * 4; i++)
        CHECK(in[i] == (i % 4 == 3 ? 0 : left + i - i / 4 + 1));
    MPI_Type_free(&singles);
    MPI_Type_free(&triples);
    free(out);
    free(in);
}

int main(void) {
    start();
    RUN(a_c_struct_travels_without_its_padding);
    RUN(absolute_addresses_start_from_the_bottom);
    RUN(packed_pieces_travel_as_one_message);
    RUN(a_partial_element_has_no_count_but_has_elements);
    RUN(elements_of_mixed_sizes_are_counted_one_by_one);
    RUN(an_empty_type_moves_nothing);
    RUN(a_type_may_be_freed_while_it_is_in_use);
    RUN(a_large_message_changes_its_stride_on_the_way);
    return finish();
}
