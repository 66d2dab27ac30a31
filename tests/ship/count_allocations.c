/* Preloaded by .ci/rsyslog: counts calls to glibc's allocator, and prints the count at exit. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);

static atomic_ulong calls;

void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return calls++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return calls++, __libc_realloc(old, size); }

int posix_memalign(void **block, size_t alignment, size_t size) {
    calls++;
    return (*block = __libc_memalign(alignment, size)) ? 0 : ENOMEM;
}

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "allocations: %lu\n", (unsigned long)calls);
}
