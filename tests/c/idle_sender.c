/* What a rank has begun goes on although it makes no further MPI call.
 *
 * The argument is an empty folder, in which the other ranks confirm by creating files. */
#include "check.h"

enum { BURST = 8 };

static void exchange_bursts(int partner, int milliseconds) {
    int in[BURST] = {1}, out = 1;
    MPI_Request requests[2 * BURST];
    for (double end = MPI_Wtime() + milliseconds * 1e-3; in[0] && out;) {
        out = MPI_Wtime() < end;
        for (int i = 0; i < BURST; i++) {
            MPI_Irecv(&in[i], 1, MPI_INT, partner, 0, WORLD, &requests[2 * i]);
            MPI_Isend(&out, 1, MPI_INT, partner, 0, WORLD, &requests[2 * i + 1]);
        }
        MPI_Waitall(2 * BURST, requests, MPI_STATUSES_IGNORE);
    }
}

/* So does a burst leave, after many that the rank has waited for. */
static void idle_after_bursts(const char *folder, int partner) {
    char path[4096];
    STEP("a burst after many");
    snprintf(path, sizeof path, "%s/%d.bursts", folder, rank / 2);
    exchange_bursts(partner, 30);
    MPI_Request requests[BURST];
    int numbers[BURST] = {0};
    for (int i = 0; i < BURST; i++) {
        if (rank < partner)
            MPI_Isend(&rank, 1, MPI_INT, partner, 2, WORLD, &requests[i]);
        else
            MPI_Irecv(&numbers[i], 1, MPI_INT, partner, 2, WORLD, &requests[i]);
    }
    if (rank < partner)
        await_file(path);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    if (rank > partner)
        create_file(path);
}

/* So does a short receive match, however many came before it. */
static void idle_receiver(const char *folder, int partner, int milliseconds) {
    char path[4096];
    int in;
    MPI_Request requests[1];
    STEP("a receive after %d ms of others", milliseconds);
    snprintf(path, sizeof path, "%s/%d.after.%d", folder, rank / 2, milliseconds);
    exchange_bursts(partner, milliseconds);
    if (rank < partner) {
        MPI_Irecv(&in, 1, MPI_INT, partner, 1, WORLD, requests);
        await_file(path);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        CHECK_EQ(in, partner);
    } else {
        MPI_Ssend(&rank, 1, MPI_INT, partner, 1, WORLD);
        create_file(path);
    }
}

typedef enum { SENDING, RECEIVING, BROADCASTING, PARTS } Part;

/* So do a long send, a long receive and a non-blocking collective. */
static void idle_in_a_transfer(const char *folder, MPI_Comm pair, Part part) {
    enum { BYTES = 1 << 20 };
    char path[4096];
    int is_idle = rank % 2 == 0, sender = part == RECEIVING;
    MPI_Request request;
    STEP("part %d in a long transfer", part);
    snprintf(path, sizeof path, "%s/%d.part.%d", folder, rank / 2, part);
    unsigned char *data = rank % 2 == sender ? pattern(part, BYTES) : blank(BYTES);
    if (part == BROADCASTING)
        MPI_Ibcast(data, BYTES, MPI_BYTE, sender, pair, &request);
    else if (rank % 2 == sender)
        MPI_Issend(data, BYTES, MPI_BYTE, 1 - sender, 0, pair, &request);
    else
        MPI_Irecv(data, BYTES, MPI_BYTE, sender, 0, pair, &request);
    if (is_idle)
        await_file(path);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (!is_idle)
        create_file(path);
    CHECK_PATTERN(data, part, BYTES);
    free(data);
}

int main(int argc, char **argv) {
    /* The first burst is the pair's first contact. */
    const struct {
        int messages, bytes;
    } bursts[] = {{1, 8}, {3, 8}, {200, 8}, {5000, 100}, {40, 30000}, {2, 1000000}};
    CHECK_EQ(argc, 2);
    start();
    int partner = rank ^ 1;
    for (int i = 0; partner < size && i < LENGTH(bursts); i++) {
        int bytes = bursts[i].bytes;
        STEP("%d messages of %d bytes", bursts[i].messages, bytes);
        char path[4096];
        snprintf(path, sizeof path, "%s/%d.%d", argv[1], rank / 2, i);
        unsigned char *data = pattern(i, bytes);
        for (int message = 0; message < bursts[i].messages; message++) {
            if (rank < partner) {
                MPI_Send(data, bytes, MPI_BYTE, partner, message, WORLD);
            } else {
                memset(data, BLANK, bytes);
                MPI_Recv(data, bytes, MPI_BYTE, partner, message, WORLD, MPI_STATUS_IGNORE);
                CHECK_PATTERN(data, i, bytes);
            }
        }
        (rank < partner ? await_file : create_file)(path);
        free(data);
    }
    for (int warmth = 0; partner < size && warmth < 2; warmth++)
        idle_receiver(argv[1], partner, warmth * 30);
    if (partner < size)
        idle_after_bursts(argv[1], partner);
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank / 2, 0, &pair);
    for (Part part = SENDING; partner < size && part < PARTS; part++)
        idle_in_a_transfer(argv[1], pair, part);
    MPI_Comm_free(&pair);
    return finish();
}
