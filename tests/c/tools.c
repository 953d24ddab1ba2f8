/* MPI_T, with Keel's own variables. The argument is the transport, which a tool then chooses. */
#include "check.h"

#include <pthread.h>
#include <sched.h>

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

typedef unsigned long long Total;

static const char *transport;
static MPI_T_pvar_session session;

static MPI_T_cvar_handle control(const char *name, MPI_Datatype expected) {
    int index, count;
    MPI_Datatype type;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, &type, NULL, NULL, NULL, NULL, NULL));
    CHECK(type == expected);
    OK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    CHECK(type == MPI_CHAR ? count > 100 : count == 1);
    return handle;
}

static MPI_T_pvar_handle measure(int class, const char *prefix, const char *rest) {
    char name[100];
    int index, count;
    MPI_T_pvar_handle handle;
    snprintf(name, sizeof name, "%s%s", prefix, rest);
    OK(MPI_T_pvar_get_index(name, class, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK_EQ(count, 1);
    return handle;
}

static Total value_of(MPI_T_pvar_handle handle) {
    Total value;
    OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void settings_are_written_before_init(void) {
    char text[256];
    double seconds = -1;
    Total bytes;
    MPI_T_cvar_handle btl = control("KEEL_BTL", MPI_CHAR);
    MPI_T_cvar_handle timeout = control("KEEL_TIMEOUT", MPI_DOUBLE);
    OK(MPI_T_cvar_write(btl, transport));
    CHECK_EQ(MPI_T_cvar_write(btl, "sm,^tcp"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(btl, text));
    CHECK(strcmp(text, transport) == 0);
    CHECK_EQ(MPI_T_cvar_write(timeout, &seconds), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(timeout, &seconds));
    CHECK(seconds == 120);
    /* The test's environment says 3M. */
    OK(MPI_T_cvar_read(control("KEEL_BUFFER", MPI_UNSIGNED_LONG_LONG), &bytes));
    CHECK_EQ(bytes, 3 << 20);

    MPI_T_cvar_handle stale = btl;
    OK(MPI_T_cvar_handle_free(&btl));
    CHECK(btl == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQ(MPI_T_cvar_read(stale, text), MPI_T_ERR_INVALID_HANDLE);
}

static void settings_are_fixed_after_init(void) {
    int on = 1;
    MPI_T_cvar_handle verbose = control("KEEL_VERBOSE", MPI_INT);
    CHECK_EQ(MPI_T_cvar_write(verbose, &on), MPI_T_ERR_CVAR_SET_NEVER);
    OK(MPI_T_cvar_read(verbose, &on));
    CHECK_EQ(on, 0);
}

static void every_variable_is_in_one_category(void) {
    int categories, cvars, pvars, events, seen = 0, index;
    OK(MPI_T_category_get_num(&categories));
    OK(MPI_T_cvar_get_num(&cvars));
    OK(MPI_T_pvar_get_num(&pvars));
    OK(MPI_T_event_get_num(&events));
    for (int i = 0; i < categories; i++) {
        char name[100];
        int length = sizeof name, counts[4];
        OK(MPI_T_category_get_info(i, name, &length, NULL, NULL, counts, counts + 1, counts + 2));
        OK(MPI_T_category_get_num_events(i, counts + 3));
        OK(MPI_T_category_get_index(name, &index));
        CHECK_EQ(index, i);
        seen += counts[0] + counts[1] + counts[2] + counts[3];
    }
    CHECK_EQ(seen, cvars + pvars + events + categories - 1);

    int members[2] = {-1, -1}, length = 7;
    char cut[] = "xxxxxxxx";
    OK(MPI_T_category_get_index("queues", &index));
    OK(MPI_T_category_get_pvars(index, 1, members));
    CHECK_EQ(members[1], -1);
    OK(MPI_T_pvar_get_info(members[0], cut, &length, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                           NULL, NULL));
    CHECK(memcmp(cut, "posted\0x", 8) == 0);
    CHECK_EQ(length, sizeof "posted_receives");
    CHECK_EQ(MPI_T_category_get_num_events(categories, &index), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQ(MPI_T_pvar_get_index("posted_receives", MPI_T_PVAR_CLASS_TIMER, &index),
             MPI_T_ERR_INVALID_NAME);
}

static void queues_are_measured(void) {
    enum { MANY = 20 };
    MPI_T_pvar_handle posted = measure(MPI_T_PVAR_CLASS_LEVEL, "posted", "_receives");
    MPI_T_pvar_handle unexpected = measure(MPI_T_PVAR_CLASS_LEVEL, "unexpected", "_messages");
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
        MPI_Send(NULL, 0, MPI_INT, 0, MANY + i, MPI_COMM_SELF);
    }
    MPI_Probe(0, 2 * MANY - 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    CHECK_EQ(value_of(posted), MANY);
    /* The other rank may have gone on to the barrier. */
    CHECK(value_of(unexpected) - MANY <= 1);
    for (int i = 0; i < MANY; i++) {
        MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
        MPI_Recv(NULL, 0, MPI_INT, 0, MANY + i, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    CHECK(value_of(posted) == 0 && value_of(unexpected) <= 1);
    CHECK_EQ(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQ(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
}

static void bytes_are_counted_while_a_handle_runs(void) {
    const char *other = strcmp(transport, "sm") == 0 ? "tcp" : "sm";
    MPI_T_pvar_handle sent = measure(MPI_T_PVAR_CLASS_AGGREGATE, transport, "_bytes_sent");
    MPI_T_pvar_handle received = measure(MPI_T_PVAR_CLASS_AGGREGATE, transport, "_bytes_received");
    MPI_T_pvar_handle idle = measure(MPI_T_PVAR_CLASS_AGGREGATE, other, "_bytes_sent");
    pass_around(WORLD, 0, 1000);
    CHECK_EQ(value_of(sent), 0);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    MPI_Barrier(WORLD);
    Total expected = 0;
    for (int bytes = 8; bytes <= 4 << 20; bytes *= 8) {
        STEP("%d bytes", bytes);
        Total before = value_of(sent);
        pass_around(WORLD, 0, bytes);
        CHECK(value_of(sent) - before - bytes < 200 + (Total)bytes / 100);
        expected += bytes;
        CHECK(value_of(received) >= expected);
    }
    CHECK(value_of(received) < expected + expected / 50);
    CHECK_EQ(value_of(idle), 0);

    OK(MPI_T_pvar_stop(session, sent));
    Total stopped = value_of(sent), taken, seven = 7;
    pass_around(WORLD, 0, 1000);
    OK(MPI_T_pvar_readreset(session, sent, &taken));
    CHECK(taken == stopped && value_of(sent) == 0);
    OK(MPI_T_pvar_write(session, sent, &seven));
    CHECK_EQ(value_of(sent), 7);
    CHECK_EQ(MPI_T_pvar_read(session, MPI_T_PVAR_ALL_HANDLES, &taken), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(MPI_T_pvar_read(MPI_T_PVAR_SESSION_NULL, sent, &taken), MPI_T_ERR_INVALID_SESSION);
}

static void *await_posted_receive(void *path) {
    MPI_T_pvar_handle posted = measure(MPI_T_PVAR_CLASS_LEVEL, "posted", "_receives");
    while (value_of(posted) == 0)
        sched_yield();
    create_file(path);
    return NULL;
}

static char *flag_file;

static void a_tools_thread_sees_a_blocked_receive(void) {
    if (rank == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, await_posted_receive, flag_file);
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        pthread_join(thread, NULL);
    } else {
        await_file(flag_file);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    }
}

typedef struct {
    int calls, freed, elements[2];
    MPI_Count time;
} Heard;

static void on_event(MPI_T_event_instance instance, MPI_T_event_registration registration,
                     MPI_T_cb_safety safety, void *data) {
    Heard *heard = data;
    int code, source;
    (void)registration;
    CHECK_EQ(safety, MPI_T_CB_REQUIRE_NONE);
    OK(MPI_T_event_copy(instance, heard->elements));
    OK(MPI_T_event_read(instance, 1, &code));
    CHECK_EQ(code, heard->elements[1]);
    CHECK_EQ(MPI_T_event_read(instance, 2, &code), MPI_T_ERR_INVALID_INDEX);
    OK(MPI_T_event_get_source(instance, &source));
    CHECK_EQ(source, 0);
    OK(MPI_T_event_get_timestamp(instance, &heard->time));
    heard->calls++;
}

static void on_free(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *data) {
    (void)registration;
    (void)safety;
    ((Heard *)data)->freed++;
}

static void a_failed_call_is_an_event(void) {
    int index, elements = 2, value;
    char name[100];
    MPI_Datatype types[2];
    MPI_Aint places[2];
    MPI_T_enum names;
    OK(MPI_T_event_get_index("call_failed", &index));
    OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, &elements, &names, NULL, NULL,
                            NULL, NULL));
    CHECK(elements == 2 && types[1] == MPI_INT && places[1] == sizeof(int));
    OK(MPI_T_enum_get_item(names, 1, &value, name, &(int){sizeof name}));
    CHECK(value == 1 && strcmp(name, "error_code") == 0);

    Heard heard = {0};
    MPI_Count before, after;
    MPI_T_event_registration registration;
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                     &heard, on_event));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    OK(MPI_T_source_get_timestamp(0, &before));
    int code = MPI_Send(NULL, 0, MPI_INT, 0, -7, WORLD);
    OK(MPI_T_source_get_timestamp(0, &after));
    CHECK(heard.calls == 1 && heard.elements[0] == MPI_ERR_TAG && heard.elements[1] == code);
    CHECK(before <= heard.time && heard.time <= after);
    OK(MPI_T_event_handle_free(registration, &heard, on_free));
    MPI_Send(NULL, 0, MPI_INT, 0, -7, WORLD);
    CHECK(heard.calls == 1 && heard.freed == 1);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    int provided, count;
    CHECK_EQ(argc, 3);
    transport = argv[1];
    flag_file = argv[2];
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided));
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    settings_are_written_before_init();
    OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle whole = measure(MPI_T_PVAR_CLASS_AGGREGATE, transport, "_bytes_sent");
    OK(MPI_T_pvar_start(session, whole));

    start();
    RUN(settings_are_fixed_after_init);
    RUN(every_variable_is_in_one_category);
    RUN(queues_are_measured);
    RUN(bytes_are_counted_while_a_handle_runs);
    RUN(a_tools_thread_sees_a_blocked_receive);
    RUN(a_failed_call_is_an_event);
    Total before = value_of(whole);
    finish();

    CHECK(before > 0 && value_of(whole) >= before);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_finalize());
    OK(MPI_T_pvar_session_free(&session));
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
