/* Every predefined operation, on every C type that the standard allows it. */
#include "check.h"

#include <complex.h>
#include <stdbool.h>

/* Enough for the widest vector loop, with a remainder. */
enum { COUNT = 131 };

/* From -2 to 2, so that floating results are exact and signed ones never overflow an int. */
static int operand(int from, int index) {
    return pattern_byte(from * from, index * (from + 1)) % 5 - 2;
}

/* Reduces `value` over the ranks, and compares with folding `step`, a function of x and y. */
#define FOLD(T, type, op, value, step)                                                             \
    do {                                                                                           \
        STEP("%s on %s", #op, #T);                                                                 \
        T mine[COUNT], all[COUNT];                                                                 \
        for (int i = 0; i < COUNT; i++)                                                            \
            mine[i] = (T)value(rank, i);                                                           \
        MPI_Allreduce(mine, all, COUNT, type, op, WORLD);                                          \
        for (int i = 0; i < COUNT; i++) {                                                          \
            T x = (T)value(0, i);                                                                  \
            for (int from = 1; from < size; from++) {                                              \
                T y = (T)value(from, i);                                                           \
                x = (T)(step);                                                                     \
            }                                                                                      \
            CHECK(all[i] == x);                                                                    \
        }                                                                                          \
    } while (0)

#define ORDERED(T, type)                                                                           \
    FOLD(T, type, MPI_MAX, operand, x > y ? x : y);                                                \
    FOLD(T, type, MPI_MIN, operand, x < y ? x : y)

#define LOGICAL(T, type)                                                                           \
    FOLD(T, type, MPI_LAND, operand, x && y);                                                      \
    FOLD(T, type, MPI_LOR, operand, x || y);                                                       \
    FOLD(T, type, MPI_LXOR, operand, !x != !y)

#define BITWISE(T, type)                                                                           \
    FOLD(T, type, MPI_BAND, operand, x & y);                                                       \
    FOLD(T, type, MPI_BOR, operand, x | y);                                                        \
    FOLD(T, type, MPI_BXOR, operand, x ^ y)

/* Unsigned types wrap, and narrow ones must not be promoted to a signed int on the way. */
#define NUMBER(T, type)                                                                            \
    ORDERED(T, type);                                                                              \
    BITWISE(T, type);                                                                              \
    FOLD(T, type, MPI_SUM, operand, (uint64_t)x + (uint64_t)y);                                    \
    FOLD(T, type, MPI_PROD, operand, (uint64_t)x * (uint64_t)y)

#define INTEGER(T, type)                                                                           \
    NUMBER(T, type);                                                                               \
    LOGICAL(T, type)

#define FIELD(T, type, value)                                                                      \
    FOLD(T, type, MPI_SUM, value, x + y);                                                          \
    FOLD(T, type, MPI_PROD, value, x * y)

static void integers(void) {
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(unsigned char, MPI_UNSIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(unsigned short, MPI_UNSIGNED_SHORT);
    INTEGER(int, MPI_INT);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(long, MPI_LONG);
    INTEGER(unsigned long, MPI_UNSIGNED_LONG);
    INTEGER(long long, MPI_LONG_LONG);
    INTEGER(unsigned long long, MPI_UNSIGNED_LONG_LONG);
}

static void integers_of_fixed_width(void) {
    INTEGER(int8_t, MPI_INT8_T);
    INTEGER(uint8_t, MPI_UINT8_T);
    INTEGER(int16_t, MPI_INT16_T);
    INTEGER(uint16_t, MPI_UINT16_T);
    INTEGER(int32_t, MPI_INT32_T);
    INTEGER(uint32_t, MPI_UINT32_T);
    INTEGER(int64_t, MPI_INT64_T);
    INTEGER(uint64_t, MPI_UINT64_T);
}

static void addresses_bytes_and_booleans(void) {
    NUMBER(MPI_Aint, MPI_AINT);
    NUMBER(MPI_Offset, MPI_OFFSET);
    NUMBER(MPI_Count, MPI_COUNT);
    BITWISE(unsigned char, MPI_BYTE);
    LOGICAL(bool, MPI_C_BOOL);
}

static double complex complex_operand(int from, int index) {
    return operand(from, index) + operand(from + 1, index) * I;
}

static void floating_point(void) {
    ORDERED(float, MPI_FLOAT);
    ORDERED(double, MPI_DOUBLE);
    ORDERED(long double, MPI_LONG_DOUBLE);
    FIELD(float, MPI_FLOAT, operand);
    FIELD(double, MPI_DOUBLE, operand);
    FIELD(long double, MPI_LONG_DOUBLE, operand);
    FIELD(float complex, MPI_C_FLOAT_COMPLEX, complex_operand);
    FIELD(double complex, MPI_C_DOUBLE_COMPLEX, complex_operand);
    FIELD(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, complex_operand);
}

/* The location of a rank's values falls as the rank rises, so a tie must go to the later rank. */
static int winner(int sign, int index) {
    int best = 0;
    for (int from = 1; from < size; from++)
        if (sign * operand(from, index) >= sign * operand(best, index))
            best = from;
    return best;
}

#define LOCATED(T, type)                                                                           \
    for (int sign = -1; sign <= 1; sign += 2) {                                                    \
        STEP("sign %d on %s", sign, #type);                                                        \
        struct {                                                                                   \
            T value;                                                                               \
            int location;                                                                          \
        } mine[COUNT], all[COUNT];                                                                 \
        for (int i = 0; i < COUNT; i++) {                                                          \
            mine[i].value = (T)operand(rank, i);                                                   \
            mine[i].location = size - rank;                                                        \
        }                                                                                          \
        MPI_Allreduce(mine, all, COUNT, type, sign > 0 ? MPI_MAXLOC : MPI_MINLOC, WORLD);          \
        for (int i = 0; i < COUNT; i++) {                                                          \
            CHECK(all[i].value == operand(winner(sign, i), i));                                    \
            CHECK_EQ(all[i].location, size - winner(sign, i));                                     \
        }                                                                                          \
    }

static void extremes_with_their_locations(void) {
    LOCATED(float, MPI_FLOAT_INT)
    LOCATED(double, MPI_DOUBLE_INT)
    LOCATED(long double, MPI_LONG_DOUBLE_INT)
    LOCATED(short, MPI_SHORT_INT)
    LOCATED(int, MPI_2INT)
    LOCATED(long, MPI_LONG_INT)
}

int main(void) {
    start();
    RUN(integers);
    RUN(integers_of_fixed_width);
    RUN(addresses_bytes_and_booleans);
    RUN(floating_point);
    RUN(extremes_with_their_locations);
    return finish();
}
