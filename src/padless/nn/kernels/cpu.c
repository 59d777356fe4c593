// The machine's instruction sets and threads. This file is compiled once, for any CPU.
#include "cpu.h"

#include <pthread.h>

// The names that `build.py` gives the instruction sets which this CPU can run, the best first.
const char *instruction_sets(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return "sse2";
    return __builtin_cpu_supports("avx512f") ? "avx512 avx2 sse2" : "avx2 sse2";
#elif defined(__aarch64__)
    return "neon";
#else
    return "generic";
#endif
}

#if defined(_OPENMP) || defined(__linux__)
// A forked child has none of its parent's OpenMP threads, and it or PyTorch would wait for ever.
// So they are let go before a fork, or, if OpenMP is too old for that, the child does without it.
extern int omp_pause_resource_all(int kind) __attribute__((weak));
static _Thread_local int let_go;
static int has_openmp = 1;

static void before_fork(void) { let_go = omp_pause_resource_all && !omp_pause_resource_all(1); }
static void in_child(void) { has_openmp &= let_go; }
__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, NULL, in_child);
}
#endif

typedef struct {
    Work *work;
    const void *job;
    int first, end, threads;
} Share;

// Give half of the tasks to a new thread, which does likewise.
static void *divide(void *argument) {
    Share mine = *(Share *)argument, other = mine;
    other.threads = mine.threads / 2;
    other.first = mine.end - (mine.end - mine.first) * other.threads / mine.threads;
    pthread_t thread;
    if (other.first < other.end && !pthread_create(&thread, NULL, divide, &other)) {
        mine.end = other.first;
        mine.threads -= other.threads;
        divide(&mine);
        pthread_join(thread, NULL);
    } else {
        for (int task = mine.first; task < mine.end; task++) mine.work(mine.job, task);
    }
    return NULL;
}

void in_parallel(Work *work, const void *job, int tasks, int threads) {
#ifdef _OPENMP
    // These are PyTorch's own threads. Asking for fewer than it does would end the others.
    if (has_openmp && threads > 1 && tasks > 1) {
#pragma omp parallel for num_threads(threads)
        for (int task = 0; task < tasks; task++) work(job, task);
        return;
    }
#endif
    divide(&(Share){work, job, 0, tasks, threads < tasks ? threads : tasks});
}
