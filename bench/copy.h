/* The ways to copy many bytes, of which the limits try each. */
#ifndef COPY_H
#define COPY_H

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef enum { BY_LIBRARY, BY_VECTORS, BY_THIRDS, BY_CLAIMED_THIRDS, BY_STRING, PAST_CACHES } Copy;

#ifdef __x86_64__
__attribute__((target("avx2"))) static inline void copy_vectors(char *to, const char *from,
                                                                size_t length, Copy how) {
    enum { EACH = sizeof(__m256i) };
    for (size_t at = 0; at < length; at += 2 * EACH) {
        __m256i low = _mm256_load_si256((const void *)(from + at));
        __m256i high = _mm256_load_si256((const void *)(from + at + EACH));
        if (how == PAST_CACHES) {
            _mm256_stream_si256((void *)(to + at), low);
            _mm256_stream_si256((void *)(to + at + EACH), high);
        } else {
            *(volatile __m256i *)(to + at) = low;
            *(volatile __m256i *)(to + at + EACH) = high;
        }
    }
    if (how == PAST_CACHES) _mm_sfence();
}

/* Three runs of addresses keep more lines under way than one does. So may asking ahead for those
 * that will be written. */
__attribute__((target("avx2"))) static inline void copy_thirds(char *to, const char *from,
                                                               size_t length, int claims) {
    enum { STEP = 128, AHEAD = 4 * STEP };
    size_t third = length / (3 * STEP) * STEP;
    for (size_t at = 0; at < third; at += STEP) {
        for (size_t run = 0; claims && at + AHEAD < third && run < 3; run++) {
            const char *ahead = to + at + run * third + AHEAD;
            __asm__ volatile("prefetchw %0\n\tprefetchw %1" : : "m"(ahead[0]), "m"(ahead[STEP / 2]));
        }
        copy_vectors(to + at, from + at, STEP, BY_VECTORS);
        copy_vectors(to + at + third, from + at + third, STEP, BY_VECTORS);
        copy_vectors(to + at + 2 * third, from + at + 2 * third, STEP, BY_VECTORS);
    }
    copy_vectors(to + 3 * third, from + 3 * third, length - 3 * third, BY_VECTORS);
}
#endif

/* Both places begin a cache line. */
static inline void copy(char *to, const char *from, size_t length, Copy how) {
#ifdef __x86_64__
    if (how == BY_STRING) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
        return;
    }
    if (how != BY_LIBRARY && length % 64 == 0 && __builtin_cpu_supports("avx2")) {
        if (how == BY_THIRDS || how == BY_CLAIMED_THIRDS) copy_thirds(to, from, length, how != BY_THIRDS);
        else copy_vectors(to, from, length, how);
        return;
    }
#endif
    (void)how;
    memcpy(to, from, length);
}

/* The same, for data that is wanted in the caches. */
static inline void copy_to_use(char *to, const char *from, size_t length, Copy how) {
    copy(to, from, length, how == PAST_CACHES ? BY_VECTORS : how);
}

#endif
