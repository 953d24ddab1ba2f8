/* Every group constructor, against lists of world ranks. */
#include "check.h"

enum { MOST_RANKS = 64 };

typedef struct {
    int count, ranks[MOST_RANKS];
} List;

static MPI_Group world;

static List sequence(int first, int step) {
    List list = {0};
    for (int each = first; each >= 0 && each < size; each += step)
        list.ranks[list.count++] = each;
    return list;
}

static int position(const List *list, int world_rank) {
    for (int i = 0; i < list->count; i++)
        if (list->ranks[i] == world_rank)
            return i;
    return MPI_UNDEFINED;
}

/* Appends the members of `from` that are in `other`, or those that are not. */
static List with(List list, const List *from, const List *other, int inside) {
    for (int i = 0; i < from->count; i++)
        if ((position(other, from->ranks[i]) != MPI_UNDEFINED) == inside)
            list.ranks[list.count++] = from->ranks[i];
    return list;
}

static MPI_Group group_of(const List *list) {
    MPI_Group group;
    MPI_Group_incl(world, list->count, list->ranks, &group);
    return group;
}

static int compare(MPI_Group a, MPI_Group b) {
    int result = -1;
    MPI_Group_compare(a, b, &result);
    return result;
}

static void check_and_free(MPI_Group group, List expected) {
    List all = sequence(0, 1);
    int value = -1, translated[MOST_RANKS];
    MPI_Group_size(group, &value);
    CHECK_EQ(value, expected.count);
    MPI_Group_rank(group, &value);
    CHECK_EQ(value, position(&expected, rank));
    MPI_Group_translate_ranks(world, size, all.ranks, group, translated);
    for (int i = 0; i < size; i++)
        CHECK_EQ(translated[i], position(&expected, i));
    CHECK_EQ(compare(group, MPI_GROUP_EMPTY), expected.count ? MPI_UNEQUAL : MPI_IDENT);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

static void ranks_are_included_or_excluded(void) {
    for (int step = 1; step <= 3; step++) {
        STEP("step %d", step);
        List all = sequence(0, 1), chosen = sequence(size - 1, -step);
        List rest = with((List){0}, &all, &chosen, 0);
        int range[1][3] = {{size - 1, 0, -step}};
        MPI_Group group;
        check_and_free(group_of(&chosen), chosen);
        MPI_Group_excl(world, chosen.count, chosen.ranks, &group);
        check_and_free(group, rest);
        MPI_Group_range_incl(world, 1, range, &group);
        check_and_free(group, chosen);
        MPI_Group_range_excl(world, 1, range, &group);
        check_and_free(group, rest);
    }
}

static void set_operations_keep_the_first_groups_order(void) {
    const List none = {0}, lists[] = {none, sequence(0, 2), sequence(size - 1, -1), sequence(1, 3)};
    for (int i = 0; i < LENGTH(lists); i++)
        for (int j = 0; j < LENGTH(lists); j++) {
            STEP("lists %d and %d", i, j);
            const List *a = &lists[i], *b = &lists[j];
            MPI_Group first = group_of(a), second = group_of(b), group;
            MPI_Group_union(first, second, &group);
            check_and_free(group, with(*a, b, a, 0));
            MPI_Group_intersection(first, second, &group);
            check_and_free(group, with(none, a, b, 1));
            MPI_Group_difference(first, second, &group);
            check_and_free(group, with(none, a, b, 0));
            check_and_free(first, *a);
            check_and_free(second, *b);
        }
}

static void comparison_tells_order_from_membership(void) {
    List forwards = sequence(0, 1), backwards = sequence(size - 1, -1);
    MPI_Group same = group_of(&forwards), reversed = group_of(&backwards);
    CHECK_EQ(compare(world, same), MPI_IDENT);
    CHECK_EQ(compare(world, reversed), size == 1 ? MPI_IDENT : MPI_SIMILAR);
    MPI_Group_free(&same);
    MPI_Group_free(&reversed);
}

static void the_null_process_translates_to_itself(void) {
    int null = MPI_PROC_NULL, translated = 0;
    MPI_Group_translate_ranks(world, 1, &null, world, &translated);
    CHECK_EQ(translated, MPI_PROC_NULL);
}

int main(void) {
    start();
    CHECK(size <= MOST_RANKS);
    MPI_Comm_group(WORLD, &world);
    RUN(ranks_are_included_or_excluded);
    RUN(set_operations_keep_the_first_groups_order);
    RUN(comparison_tells_order_from_membership);
    RUN(the_null_process_translates_to_itself);
    MPI_Group_free(&world);
    return finish();
}
