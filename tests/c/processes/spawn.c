/* Spawning. The program spawns itself, and a child's first argument is its part.
 *
 * A parent's argument is a folder for files. */
#include "meeting.h"

#include <dirent.h>
#include <limits.h>
#include <pthread.h>

static char *program, *folder;

static MPI_Comm spawn(char *part, int ranks, MPI_Comm comm) {
    MPI_Comm children;
    int root;
    MPI_Comm_size(comm, &root);
    MPI_Comm_spawn(program, (char *[]){part, folder, NULL}, ranks, MPI_INFO_NULL, root - 1, comm,
                   &children, MPI_ERRCODES_IGNORE);
    return children;
}

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    return found ? *value : -1;
}

static int remotes_of(MPI_Comm inter) {
    int remotes;
    MPI_Comm_remote_size(inter, &remotes);
    return remotes;
}

static void talk(MPI_Comm inter, int remotes) {
    check_inter(inter, remotes);
    MPI_Comm_disconnect(&inter);
}

/* A window and a file over ranks of two jobs. */
static void share(MPI_Comm inter, int is_child) {
    MPI_Comm all, host;
    MPI_Win window;
    MPI_File file;
    int me, ranks, neighbours, *sum, value = -1;
    char path[PATH_MAX];
    MPI_Intercomm_merge(inter, is_child, &all);
    MPI_Comm_rank(all, &me);
    MPI_Comm_size(all, &ranks);
    CHECK_EQ(me, rank + (is_child ? remotes_of(inter) : 0));
    check_intra(all, size + remotes_of(inter));
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    CHECK_EQ(neighbours, size);

    MPI_Win_allocate(sizeof *sum, sizeof *sum, MPI_INFO_NULL, all, &sum, &window);
    *sum = 0;
    MPI_Win_fence(0, window);
    for (int target = 0; target < ranks; target++)
        MPI_Accumulate(&me, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQ(*sum, ranks * (ranks - 1) / 2);
    MPI_Win_free(&window);

    snprintf(path, sizeof path, "%s/ranks", folder);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    CHECK_EQ(MPI_File_open(all, path, mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_write_ordered(file, &me, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(all);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, (ranks - 1 - me) * sizeof me, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(value, ranks - 1 - me);
    MPI_File_close(&file);
    MPI_Comm_free(&host);
    MPI_Comm_free(&all);
}

static void children_talk_and_share(void) {
    MPI_Comm children = spawn("share", 2, WORLD);
    share(children, 0);
    talk(children, 2);
}

static char long_argument[20000];
static char *odd_arguments[] = {"odd", "", " a\tb ", "\n%41=\xff", long_argument, NULL};

static void each_command_gets_its_arguments_and_info(void) {
    const char *name = strrchr(program, '/') + 1;
    char *directory = strndup(program, name - program);
    char *commands[] = {program, (char *)name};
    char **lists[] = {odd_arguments, (char *[]){"info", folder, NULL}};
    MPI_Info infos[] = {info_of("soft", "1:9:2", "host", "localhost"),
                        info_of("path", directory, "wdir", folder)};
    int most[] = {2, 2}, codes[4];
    MPI_Comm children;
    MPI_Info_set(infos[1], "env", "FIRST=a b\nSECOND==");
    MPI_Comm_spawn_multiple(2, commands, lists, most, infos, 0, WORLD, &children, codes);
    for (int i = 0; i < 4; i++)
        CHECK_CLASS(codes[i], i == 1 ? MPI_ERR_SPAWN : MPI_SUCCESS);
    talk(children, 3);
    MPI_Info_free(&infos[0]);
    MPI_Info_free(&infos[1]);
    free(directory);
}

static void check_arguments_and_info(char **argv) {
    char here[PATH_MAX], given[PATH_MAX];
    CHECK_EQ(attribute(MPI_APPNUM), rank > 0);
    const char *universe = getenv("MPIEXEC_UNIVERSE_SIZE");
    CHECK(attribute(MPI_UNIVERSE_SIZE) > size);
    CHECK(!universe || attribute(MPI_UNIVERSE_SIZE) == atoi(universe));
    if (rank == 0) {
        for (int i = 0; i < LENGTH(odd_arguments) - 1; i++)
            CHECK(argv[i] && strcmp(argv[i], odd_arguments[i]) == 0);
        CHECK(!argv[LENGTH(odd_arguments) - 1] && !getenv("FIRST"));
    } else {
        const char *first = getenv("FIRST"), *second = getenv("SECOND");
        CHECK(getcwd(here, sizeof here) && realpath(folder, given) && strcmp(here, given) == 0);
        CHECK(first && second && strcmp(first, "a b") == 0 && strcmp(second, "=") == 0);
    }
}

static int class_of_spawn(const char *command, int ranks, int root, MPI_Comm comm) {
    MPI_Comm children;
    return class_of(MPI_Comm_spawn(command, MPI_ARGV_NULL, ranks, MPI_INFO_NULL, root, comm,
                                   &children, MPI_ERRCODES_IGNORE));
}

/* The second command fails, so the first must not run on. */
static void a_failure_reaches_every_rank(void) {
    const struct {
        char *command, *key, *value;
        int error_class;
    } cases[] = {
        {"./no such program", "a", "b", MPI_ERR_SPAWN},
        {"/dev/null", "a", "b", MPI_ERR_SPAWN},
        {program, "wdir", "/no/such/folder", MPI_ERR_SPAWN},
        {program, "host", "elsewhere.invalid", MPI_ERR_SPAWN},
        {program, "soft", "5:9", MPI_ERR_SPAWN},
        {program, "soft", "some", MPI_ERR_INFO_VALUE},
    };
    MPI_Comm comm, children;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < LENGTH(cases); i++) {
        char *commands[] = {program, cases[i].command}, text[MPI_MAX_ERROR_STRING];
        MPI_Info infos[] = {MPI_INFO_NULL, info_of(cases[i].key, cases[i].value, NULL, NULL)};
        int most[] = {1, 2}, codes[] = {0, 0, 0, BLANK_INT}, length;
        STEP("%d", i);
        int code = MPI_Comm_spawn_multiple(2, commands, MPI_ARGVS_NULL, most, infos, size - 1,
                                           comm, &children, codes);
        CHECK_CLASS(code, cases[i].error_class);
        MPI_Error_string(code, text, &length);
        CHECK(strstr(text, i < 2 ? cases[i].command : cases[i].value));
        CHECK(children == MPI_COMM_NULL && codes[3] == BLANK_INT);
        for (int j = 0; j < 3; j++)
            CHECK_CLASS(codes[j], MPI_ERR_SPAWN);
        MPI_Info_free(&infos[1]);
    }
    CHECK_EQ(class_of_spawn(NULL, 1, 0, comm), MPI_ERR_ARG);
    CHECK_EQ(class_of_spawn(program, -1, 0, comm), MPI_ERR_ARG);
    CHECK_EQ(class_of_spawn(program, 0, 0, comm), MPI_ERR_SPAWN);
    CHECK_EQ(class_of_spawn(program, 1, size, comm), MPI_ERR_ROOT);
    MPI_Comm_free(&comm);
}

/* Two jobs that know only their parents meet: `near` has the parents and the first. */
static void meet_cousins(MPI_Comm near, MPI_Comm bridge, int is_second) {
    MPI_Comm inter, all, again;
    MPI_Group group;
    int ranks;
    MPI_Comm_size(near, &ranks);
    MPI_Intercomm_create(near, 0, bridge, 0, 9, &inter);
    ranks += remotes_of(inter);
    check_inter(inter, is_second ? remotes_of(bridge) + 2 : 2);
    MPI_Intercomm_merge(inter, is_second, &all);
    MPI_Comm_group(all, &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &again);
    check_intra(again, ranks);
    MPI_Group_free(&group);
    MPI_Comm_free(&again);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

static void jobs_meet_through_a_third(void) {
    MPI_Comm first = spawn("first", 2, WORLD), second = spawn("second", 2, WORLD), near;
    MPI_Intercomm_merge(first, 0, &near);
    meet_cousins(near, second, 0);
    MPI_Comm_free(&near);
    talk(first, 2);
    talk(second, 2);
}

static void children_spawn_too(void) {
    talk(spawn("middle", 1, WORLD), 1);
}

/* The child's buffer is a thirty-second of the parent's. Each sends before it receives. */
static void flood(MPI_Comm inter) {
    static char bytes[1000];
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 30; i++)
            MPI_Send(bytes, sizeof bytes, MPI_BYTE, 0, 0, inter);
        for (int i = 0; i < 30; i++)
            MPI_Recv(bytes, sizeof bytes, MPI_BYTE, 0, 0, inter, MPI_STATUS_IGNORE);
    }
}

static void jobs_may_buffer_differently(void) {
    MPI_Comm child;
    MPI_Info info = info_of("env", "KEEL_BUFFER=128K", NULL, NULL);
    MPI_Comm_spawn(program, (char *[]){"flood", NULL}, 1, info, 0, SELF, &child, NULL);
    flood(child);
    talk(child, 1);
    MPI_Info_free(&info);
}

static int descriptors(void) {
    int count = 0;
    DIR *list = opendir("/proc/self/fd");
    CHECK(list);
    while (readdir(list))
        count++;
    closedir(list);
    return count;
}

/* A child finalizes while its parent makes no call, and its last message outlives it. */
static void children_leave_by_themselves(void) {
    enum { ROUNDS = 8 };
    char path[PATH_MAX];
    int before = descriptors();
    snprintf(path, sizeof path, "%s/left", folder);
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        int value = -1;
        MPI_Comm child = spawn("leave", 1, SELF);
        await_file(path);
        remove(path);
        MPI_Comm_set_errhandler(child, MPI_ERRORS_RETURN);
        if (round % 2) /* It draws a reset. */
            MPI_Send(&value, 1, MPI_INT, 0, 0, child);
        CHECK_EQ(MPI_Recv(&value, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQ(value, 1);
        CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE),
                    MPI_ERR_PROC_ABORTED);
        MPI_Comm_free(&child);
    }
    CHECK(descriptors() < before + ROUNDS);
}

static void *spawn_alone(void *comm) {
    talk(spawn("plain", 1, *(MPI_Comm *)comm), 1);
    return NULL;
}

static void threads_spawn_at_once(void) {
    pthread_t threads[3];
    MPI_Comm comms[LENGTH(threads)];
    for (int i = 0; i < LENGTH(threads); i++)
        MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, spawn_alone, &comms[i]), 0);
    for (int i = 0; i < LENGTH(threads); i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

static int be_child(MPI_Comm parent, char **argv) {
    MPI_Comm near;
    current_case = argv[0];
    if (strcmp(argv[0], "leave") == 0) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/left", folder);
        MPI_Send(&size, 1, MPI_INT, 0, 0, parent);
        MPI_Finalize();
        create_file(path);
        return 0;
    } else if (strcmp(argv[0], "share") == 0) {
        share(parent, 1);
    } else if (strcmp(argv[0], "odd") == 0 || strcmp(argv[0], "info") == 0) {
        check_arguments_and_info(argv);
    } else if (strcmp(argv[0], "first") == 0) {
        MPI_Intercomm_merge(parent, 1, &near);
        meet_cousins(near, MPI_COMM_NULL, 0);
        MPI_Comm_free(&near);
    } else if (strcmp(argv[0], "second") == 0) {
        meet_cousins(WORLD, parent, 1);
    } else if (strcmp(argv[0], "middle") == 0) {
        talk(spawn("plain", 2, WORLD), 2);
    } else if (strcmp(argv[0], "flood") == 0) {
        flood(parent);
    }
    talk(parent, remotes_of(parent));
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    return MPI_Finalize();
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    int provided, required = getenv("THREADS") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(NULL, NULL, required, &provided);
    find_place();
    CHECK(argc > 1);
    program = argv[0];
    folder = argv[argc - 1];
    memset(long_argument, '%', sizeof long_argument - 1);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return be_child(parent, argv + 1);
    if (provided == MPI_THREAD_MULTIPLE)
        RUN(threads_spawn_at_once);
    RUN(children_talk_and_share);
    RUN(each_command_gets_its_arguments_and_info);
    RUN(a_failure_reaches_every_rank);
    RUN(jobs_meet_through_a_third);
    RUN(children_spawn_too);
    RUN(jobs_may_buffer_differently);
    RUN(children_leave_by_themselves);
    return finish();
}
