// What every kernel needs: function names for each instruction set, and a parallel for loop.

// `build.py` compiles each kernel once for each instruction set, with -DISA=avx2, -DISA=sse2 and so
// on. FOR_ISA(rnn) then gives rnn_avx2 or rnn_sse2. The extra macro level expands ISA first.
#define FOR_ISA(name) JOIN(name, ISA)
#define JOIN(name, isa) JOIN_EXPANDED(name, isa)
#define JOIN_EXPANDED(name, isa) name##_##isa

typedef void Work(const void *job, int task);

// Call work(job, 0) to work(job, tasks - 1) on up to `threads` threads, and wait for them all.
void in_parallel(Work *work, const void *job, int tasks, int threads);
