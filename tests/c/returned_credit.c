/* A rank that only sends does not wait for a receiver that has matched all that came before.
 *
 * The two ranks take turns, outside MPI, by creating files in the empty folder that is the argument.
 * Each way of sending passes several times the window of `KEEL_BUFFER=256K`. */
#include "check.h"

enum { ROUNDS = 120, BURST = 2, BYTES = 4000 };

typedef enum { BLOCKING, IMMEDIATE, PERSISTENT, EXCHANGE, IMMEDIATE_EXCHANGE } Way;
static const Way last_way = MPI_VERSION >= 4 ? IMMEDIATE_EXCHANGE : EXCHANGE;

static void send_by(Way way, unsigned char *data) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (way == BLOCKING) {
        MPI_Send(data, BYTES, MPI_BYTE, 1, 0, WORLD);
    } else if (way == IMMEDIATE) {
        MPI_Isend(data, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
    } else if (way == PERSISTENT) {
        MPI_Send_init(data, BYTES, MPI_BYTE, 1, 0, WORLD, &request);
        MPI_Start(&request);
    } else if (way == EXCHANGE) {
        MPI_Sendrecv(data, BYTES, MPI_BYTE, 1, 0, NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD,
                     MPI_STATUS_IGNORE);
    } else {
#if MPI_VERSION >= 4
        MPI_Isendrecv(data, BYTES, MPI_BYTE, 1, 0, NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, WORLD,
                      &request);
#endif
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (way == PERSISTENT)
        MPI_Request_free(&request);
}

static void one_round(const char *folder, Way way, int round) {
    char sent[4096], received[4096];
    STEP("way %d, round %d", way, round);
    snprintf(sent, sizeof sent, "%s/%d.%d.sent", folder, way, round);
    snprintf(received, sizeof received, "%s/%d.%d.received", folder, way, round);
    unsigned char *data = rank == 0 ? pattern(round, BYTES) : blank(BYTES);
    if (rank == 0) {
        for (int i = 0; i < BURST; i++)
            send_by(way, data);
        create_file(sent);
        await_file(received);
    } else {
        await_file(sent);
        for (int i = 0; i < BURST; i++)
            MPI_Recv(data, BYTES, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(data, round, BYTES);
        create_file(received);
    }
    free(data);
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    start();
    CHECK_EQ(size, 2);
    pass_around(WORLD, 0, 1);
    for (Way way = 0; way <= last_way; way++)
        for (int round = 0; round < ROUNDS; round++)
            one_round(argv[1], way, round);
    return finish();
}
