// What lstm.c needs of the machine, whatever its instruction set.
typedef void Work(const void *job, int task);

// Call work(job, 0) to work(job, tasks - 1) on up to `threads` threads, and wait for them all.
void in_parallel(Work *work, const void *job, int tasks, int threads);
