/* A program of two ranks and, with -DTOOL, a profiling tool that prints the calls that it sees.
 * The tool also stands before functions that the program never calls, but that a library might. */

#include <mpi.h>
#include <stdio.h>

#ifdef TOOL

#define WRAP(name, parameters, arguments)                                                          \
    int MPI_##name parameters {                                                                    \
        fputs(#name " ", stdout);                                                                  \
        return PMPI_##name arguments;                                                              \
    }

WRAP(Init, (int *c, char ***v), (c, v))
WRAP(Init_thread, (int *c, char ***v, int asked, int *given), (c, v, asked, given))
WRAP(Comm_rank, (MPI_Comm c, int *rank), (c, rank))
WRAP(Comm_size, (MPI_Comm c, int *size), (c, size))
WRAP(Comm_dup, (MPI_Comm c, MPI_Comm *copy), (c, copy))
WRAP(Comm_free, (MPI_Comm *c), (c))
WRAP(Barrier, (MPI_Comm c), (c))
WRAP(Wait, (MPI_Request *r, MPI_Status *s), (r, s))
WRAP(Waitall, (int n, MPI_Request r[], MPI_Status s[]), (n, r, s))
WRAP(Send, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c), (b, n, t, to, tag, c))
WRAP(Recv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Status *s),
     (b, n, t, from, tag, c, s))
WRAP(Isend, (const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c, MPI_Request *r),
     (b, n, t, to, tag, c, r))
WRAP(Irecv, (void *b, int n, MPI_Datatype t, int from, int tag, MPI_Comm c, MPI_Request *r),
     (b, n, t, from, tag, c, r))
WRAP(Allreduce, (const void *in, void *out, int n, MPI_Datatype t, MPI_Op op, MPI_Comm c),
     (in, out, n, t, op, c))

int MPI_Finalize(void) {
    int code = PMPI_Finalize();
    puts("Finalize");
    return code;
}

#else

int main(int argc, char **argv) {
    int rank, other, sum;
    MPI_Comm comm;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, comm);
    MPI_Recv(&other, 1, MPI_INT, 1 - rank, 0, comm, statuses);
    MPI_Allreduce(&other, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, 0, comm, &requests[0]);
    MPI_Irecv(&other, 1, MPI_INT, 1 - rank, 0, comm, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return sum != 1 || other != 1 - rank;
}

#endif
