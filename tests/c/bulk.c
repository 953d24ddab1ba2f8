/* Megabytes that wait for one peer arrive whole, whatever lies between them and however they are
 * received. Each pair has a turn in each direction. */
#include "check.h"

enum { MESSAGES = 48, STRIDE = 2 };

/* One is a backlog by itself, and some are short enough to be eager. */
static int length_of(int message) {
    if (message == MESSAGES / 2)
        return (9 << 20) + 3;
    return message % 7 == 6 ? 20000 : (256 << 10) + 61 * message;
}

static void pass_backlog(int partner, int is_sender) {
    unsigned char *data[MESSAGES];
    MPI_Request requests[MESSAGES];
    MPI_Datatype spread;
    MPI_Type_create_resized(MPI_BYTE, 0, STRIDE, &spread);
    MPI_Type_commit(&spread);
    for (int i = 0; i < MESSAGES; i++) {
        data[i] = is_sender ? pattern(i, length_of(i)) : blank(STRIDE * length_of(i));
        MPI_Datatype type = i % 5 == 0 ? spread : MPI_BYTE;
        if (!is_sender)
            MPI_Irecv(data[i], length_of(i), type, partner, i, WORLD, &requests[i]);
    }
    MPI_Sendrecv(NULL, 0, MPI_BYTE, partner, MESSAGES, NULL, 0, MPI_BYTE, partner, MESSAGES, WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; is_sender && i < MESSAGES; i++)
        MPI_Isend(data[i], length_of(i), MPI_BYTE, partner, i, WORLD, &requests[i]);
    MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MESSAGES; i++) {
        STEP("message %d", i);
        if (!is_sender && i % 5 == 0) {
            for (int at = 0; at < length_of(i); at++) {
                CHECK_EQ(data[i][STRIDE * at + 1], BLANK);
                data[i][at] = data[i][STRIDE * at];
            }
            memset(data[i] + length_of(i), BLANK, length_of(i));
        }
        CHECK_PATTERN(data[i], i, length_of(i));
        free(data[i]);
    }
    MPI_Type_free(&spread);
}

int main(void) {
    start();
    for (int turn = 0; (rank ^ 1) < size && turn < 2; turn++)
        pass_backlog(rank ^ 1, rank % 2 == turn);
    return finish();
}
