/* Spawns two children, and waits for the second, which meets the fate that the argument names. */
#include "meeting.h"

#include <signal.h>

int main(int argc, char **argv) {
    const char *fate = argc > 1 ? argv[1] : "", *place = getenv("PMI_RANK");
    int is_chosen = argc > 2 && place && strcmp(place, "1") == 0;
    MPI_Comm inter;
    if (argc > 2 && strcmp(fate, "absent") == 0)
        return 0;
    start();
    MPI_Comm_get_parent(&inter);
    if (inter == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], (char *[]){argv[1], "child", NULL}, 2, MPI_INFO_NULL, 0, WORLD,
                       &inter, MPI_ERRCODES_IGNORE);
    if (argc == 2 && strcmp(fate, "orphaned") == 0)
        raise(SIGKILL);
    if (is_chosen && strcmp(fate, "killed") == 0)
        raise(SIGKILL);
    if (is_chosen && strcmp(fate, "abort") == 0)
        MPI_Abort(inter, 7);
    MPI_Comm_disconnect(&inter);
    MPI_Finalize();
    if (!is_chosen)
        return 0;
    nanosleep(&(struct timespec){0, 100000000}, NULL);
    puts("last words");
    return strcmp(fate, "status") == 0 ? 9 : 0;
}
