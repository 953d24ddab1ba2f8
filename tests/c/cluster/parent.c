/* Usage: parent [HOSTS [CHILDREN]]. Prints where the first child ran, or the error. */
#include "../check.h"

int main(int argc, char **argv) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Comm other;
    start();
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Get_processor_name(text, &length);
        if (rank == 0)
            MPI_Send(text, length + 1, MPI_CHAR, 0, 0, other);
        MPI_Comm_disconnect(&other);
        return MPI_Finalize();
    }
    MPI_Info info;
    MPI_Info_create(&info);
    if (argc > 1)
        MPI_Info_set(info, "host", argv[1]);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    int children = argc > 2 ? atoi(argv[2]) : 1;
    int code = MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, children, info, 0, WORLD, &other,
                              MPI_ERRCODES_IGNORE);
    if (code != MPI_SUCCESS) {
        MPI_Error_string(code, text, &length);
    } else {
        if (rank == 0)
            MPI_Recv(text, sizeof text, MPI_CHAR, 0, 0, other, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&other);
    }
    if (rank == 0)
        puts(text);
    return MPI_Finalize();
}
