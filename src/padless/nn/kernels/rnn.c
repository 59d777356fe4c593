// The C kernel of the LSTM and the GRU: one layer's loop over time steps, forward and backward.
//
// A step multiplies the hidden states by the weight, and then applies a cell from rnn_cells.h to
// each token. That file also has the arguments, `Direction`.
//
// `rnn_torch.py` is the same loop in PyTorch, and is easier to read first. `rnn_c.py` allocates
// all memory, and checks it before a call. A name such as d_x means the loss's gradient for x.
//
// Tokens are in packed order: step after step, and within a step the longest sentence first.
// Directions and sentences are independent of each other. So a thread takes one shard of one
// direction through all the steps, without waiting for another thread. Shard k has the sentences
// k, k + shards, k + 2 * shards and so on.
#include "cpu.h"
#include "matmul.h"
#include "rnn_cells.h"

// What the threads share. Task t is shard t % shards of direction t / shards.
typedef struct {
    const Direction *directions;
    int shards;       // for each direction
    int is_backward;  // 1 for the backward pass; the right-to-left direction is called `reverse`
} Job;

// The forward pass multiplies h by the weight's transpose, the backward pass d_sums by the weight.
static Weights weights_of(const Direction *d, int is_backward) {
    return is_backward ? (Weights){d->width, d->hidden, d->panels}
                       : (Weights){d->hidden, d->width, d->panels};
}

// Copy this task's part of `weight` into `panels`, transposed for the forward pass.
static void rearrange_weight(const void *argument, int task) {
    const Job *job = argument;
    const Direction *d = &job->directions[task / job->shards];
    int64_t row_stride = job->is_backward ? d->hidden : 1,
            column_stride = job->is_backward ? 1 : d->hidden;
    rearrange(weights_of(d, job->is_backward), d->weight, row_stride, column_stride,
              task % job->shards, job->shards);
}

// Return how many of the first `size` sentences are in this shard.
INLINE int64_t in_shard(int64_t size, int shard, int shards) {
    return (size - shard + shards - 1) / shards;
}

// Return the batch size of the n-th step that a loop visits, or 0 outside the steps. In a loop from
// the last step down, a short sentence joins late. Until then, its state waits in h and c.
INLINE int64_t size_of(const Direction *d, int64_t n, int from_last) {
    return n < 0 || n == d->steps ? 0 : d->batch_sizes[from_last ? d->steps - 1 - n : n];
}

// Run the forward pass for one shard of one direction.
static void forward(const void *argument, int task) {
    const Job *job = argument;
    const int shards = job->shards, shard = task % shards, reverse = task / shards;
    const Direction *d = &job->directions[reverse];
    const float *h = d->h + shard * d->hidden;
    float *sums = d->sums + shard * d->width;

    if (!d->has_state) {  // All sentences start from h = 0, so they share their first product.
        multiply(weights_of(d, 0), h, sums, 1, shards, 1);
        for (int64_t s = shard + shards; s < d->batch_sizes[0]; s += shards)
            memcpy(d->sums + s * d->width, sums, d->width * sizeof *sums);
    }
    for (int64_t n = 0, done = 0; n < d->steps; n++) {
        int64_t size = size_of(d, n, reverse), before = size_of(d, n - 1, reverse);
        int64_t first = reverse ? d->tokens - done - size : done;  // the step's first token
        // The sentences that need a product: all but those that start here from the zero state.
        int64_t started = d->has_state || size < before ? size : before;
        multiply(weights_of(d, 0), h, sums, in_shard(started, shard, shards), shards, n % 2);
        for (int64_t s = shard; s < size; s += shards) {
            if (d->is_gru) gru_forward(d, reverse, s, first + s);
            else lstm_forward(d, reverse, s, first + s);
        }
        done += size;
    }
}

// Run the backward pass for one shard of one direction, through the steps in the opposite order.
static void backward(const void *argument, int task) {
    const Job *job = argument;
    const int shards = job->shards, shard = task % shards, reverse = task / shards;
    const Direction *d = &job->directions[reverse];

    for (int64_t n = 0, done = 0; n < d->steps; n++) {
        int64_t size = size_of(d, n, !reverse), next = size_of(d, n + 1, !reverse);
        int64_t first = reverse ? done : d->tokens - done - size;
        // The sentences that need d_h: all but those that started here from the zero state.
        int64_t needed = in_shard(d->has_state || size < next ? size : next, shard, shards);
        for (int64_t s = shard; s < size; s += shards) {
            if (d->is_gru) gru_backward(d, reverse, s, first + s);
            else lstm_backward(d, reverse, s, first + s);
        }
        if (needed)
            multiply(weights_of(d, 1), d->d_sums + (first + shard) * d->width,
                     d->d_h + shard * d->hidden, needed, shards, n % 2);
        done += size;
    }
}

// Sum into each row of d_projected the d_gates of the tokens that read that row. Each task owns a
// range of rows and adds the tokens in order, so the sums are deterministic.
static void sum_by_row(const void *argument, int task) {
    const Job *job = argument;
    const Direction *d = &job->directions[task / job->shards];
    const int64_t size = d->width, shard = task % job->shards;
    const int64_t first = d->rows * shard / job->shards, end = d->rows * (shard + 1) / job->shards;
    memset(d->d_projected + first * size, 0, (end - first) * size * sizeof(float));
    for (int64_t token = 0; token < d->tokens; token++) {
        if (d->input_rows[token] < first || d->input_rows[token] >= end) continue;
        add(d->d_projected + d->input_rows[token] * size, d->d_gates + token * size, size);
    }
}

// The entry point: run the forward or the backward pass. `directions` has one or two structs.
void FOR_ISA(rnn)(const Direction *directions, int is_backward, int shards, int threads) {
    Job job = {directions, shards, is_backward};
    int tasks = (int)directions->directions * shards;
    in_parallel(rearrange_weight, &job, tasks, threads);
    in_parallel(is_backward ? backward : forward, &job, tasks, threads);
    if (directions->d_projected) in_parallel(sum_by_row, &job, tasks, threads);
}
