// Detecting the CPU's instruction sets, and running tasks on threads.
// Unlike the kernels, this file is compiled only once, with flags that suit any CPU.
#define _GNU_SOURCE  // for RTLD_DEFAULT
#include "cpu.h"

#include <dlfcn.h>
#include <pthread.h>

// Return the instruction sets that this CPU supports, fastest first, as build.py names them.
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
// A forked child has none of its parent's OpenMP threads, so a parallel loop in the child, here or
// in PyTorch, would wait for them forever. To prevent that, the threads are released before a fork.
// An old OpenMP, such as PyTorch 2.6's, lacks the function for this. `in_parallel` then uses plain
// pthreads in the child. The function is looked up by name, because linking to it, even weakly,
// would stop this library from loading beside an old OpenMP. It is looked up at each fork, because
// PyTorch and its OpenMP may be loaded after this library.
static _Thread_local int released;
static int has_openmp = 1;

static void before_fork(void) {
    int (*pause_threads)(int kind) = (int (*)(int))dlsym(RTLD_DEFAULT, "omp_pause_resource_all");
    released = pause_threads && !pause_threads(1);
}
static void in_child(void) { has_openmp &= released; }
__attribute__((constructor)) static void register_fork_handlers(void) {
    pthread_atfork(before_fork, NULL, in_child);
}
#endif

// The tasks from `first` to `end` - 1, and the number of threads that may run them.
typedef struct {
    Work *work;
    const void *job;
    int first, end, threads;
} TaskRange;

// Run a TaskRange without OpenMP: give half of the tasks to a new thread, and recurse in both
// threads. With only one thread, or if no thread can be created, run the tasks here.
static void *run_range(void *argument) {
    TaskRange mine = *(TaskRange *)argument, other = mine;
    other.threads = mine.threads / 2;
    other.first = mine.end - (mine.end - mine.first) * other.threads / mine.threads;
    pthread_t thread;
    if (other.first < other.end && !pthread_create(&thread, NULL, run_range, &other)) {
        mine.end = other.first;
        mine.threads -= other.threads;
        run_range(&mine);
        pthread_join(thread, NULL);
    } else {
        for (int task = mine.first; task < mine.end; task++) mine.work(mine.job, task);
    }
    return NULL;
}

void in_parallel(Work *work, const void *job, int tasks, int threads) {
#ifdef _OPENMP
    // This loop shares PyTorch's OpenMP thread pool. It asks for all `threads` even when there are
    // fewer tasks, because asking for fewer would make OpenMP end the pool's other threads.
    if (has_openmp && threads > 1 && tasks > 1) {
#pragma omp parallel for num_threads(threads)
        for (int task = 0; task < tasks; task++) work(job, task);
        return;
    }
#endif
    run_range(&(TaskRange){work, job, 0, tasks, threads < tasks ? threads : tasks});
}
