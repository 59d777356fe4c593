// What the kernels need of the machine.

// `build.py` compiles a kernel once for each instruction set, as lstm_avx2, lstm_sse2 and so on.
#define FOR_ISA(name) JOIN(name, ISA)
#define JOIN(name, isa) JOIN_NOW(name, isa)
#define JOIN_NOW(name, isa) name##_##isa

typedef void Work(const void *job, int task);

// Call work(job, 0) to work(job, tasks - 1) on up to `threads` threads, and wait for them all.
void in_parallel(Work *work, const void *job, int tasks, int threads);
