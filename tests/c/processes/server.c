/* Two jobs that were started apart. With a number of remote ranks it is the server, and prints its
 * process id and its port. With that port as well it is the client, and with "die" after that it
 * dies once connected. */
#include "meeting.h"

#include <signal.h>

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    start();
    CHECK(argc > 1);
    if (argc == 2 && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        printf("%d %s\n", (int)getpid(), port);
        fflush(stdout);
    }
    if (argc == 2)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, WORLD, &inter);
    else
        MPI_Comm_connect(argv[2], MPI_INFO_NULL, 0, WORLD, &inter);
    if (argc > 3)
        raise(SIGKILL);
    check_inter(inter, atoi(argv[1]));
    MPI_Comm_disconnect(&inter);
    return finish();
}
