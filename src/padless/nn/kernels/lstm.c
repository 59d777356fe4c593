// The LSTM's C kernel: the loop over time steps of one layer's forward and backward pass.
//
//     i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + bias + weight @ prev_h)
//     c = f * prev_c + i * g
//     h = o * tanh(c)
//
// `lstm_torch.py` is the same loop in PyTorch, and is easier to read first. `lstm_c.py` allocates
// all memory, and checks it before a call. A name such as d_x means the loss's gradient for x.
//
// Tokens are in packed order: step after step, and within a step the longest sentence first.
// Directions and sentences are independent of each other. So a thread takes one shard of one
// direction through all the steps, without waiting for another thread. Shard k has the sentences
// k, k + shards, k + 2 * shards and so on.
#include "cpu.h"
#include "matmul.h"

// The arguments for one direction. `Direction` in lstm_c.py must list its fields in this order.
typedef struct {
    int64_t hidden, steps, tokens, rows, directions;
    int64_t has_state;           // 0 if the initial state is zero, and needs no gradient
    const int64_t *batch_sizes;  // [steps]: how many sentences have a token at each step
    const int64_t *input_rows;   // [tokens]: each token's row of `projected`; NULL for row = token
    const int64_t *output_rows;  // [tokens]: each token's row of `outputs`; NULL for row = token
    const float *weight;         // [4 * hidden][hidden]: PyTorch's weight_hh
    float *panels;               // scratch space for the rearranged weight (see matmul.h)

    const float *projected;  // [rows][4 * hidden]: the inputs times PyTorch's weight_ih
    const float *bias;       // [4 * hidden]
    float *sums;             // [sentences][4 * hidden]: scratch space for a step's weight @ prev_h
    float *h, *c;            // [sentences][hidden]: the initial state, updated to the final state
    float *outputs;          // [tokens][directions][hidden]

    // What the forward pass saves for the backward pass. NULL if there will be no backward pass.
    float *gates;            // [tokens][4 * hidden]: i, f, g, o; may share memory with `projected`
    float *prev_h, *prev_c;  // [tokens][hidden]: the state before each token

    const float *d_outputs;  // [tokens][directions][hidden]
    float *d_h, *d_c;        // [sentences][hidden]: for the final state, updated to the initial one
    float *d_gates;          // [tokens][4 * hidden]: before sigmoid and tanh; may overwrite `gates`
    float *d_projected;      // [rows][4 * hidden]; NULL if `input_rows` is, as it equals `d_gates`
} Direction;

INLINE int64_t row_of(const int64_t *rows, int64_t token) { return rows ? rows[token] : token; }

// Compute one token's gates, state and output. `sums` must already hold weight @ prev_h.
INLINE void forward_token(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *x = d->projected + row_of(d->input_rows, token) * 4 * hidden;
    const float *sums = d->sums + sentence * 4 * hidden;
    float *h = d->h + sentence * hidden, *c = d->c + sentence * hidden;
    float *gates = d->gates ? d->gates + token * 4 * hidden : d->sums + sentence * 4 * hidden;
    float *output = d->outputs + (row_of(d->output_rows, token) * d->directions + reverse) * hidden;
    if (d->gates) {
        memcpy(d->prev_h + token * hidden, h, hidden * sizeof *h);
        memcpy(d->prev_c + token * hidden, c, hidden * sizeof *c);
    }

    for (int gate = 0; gate < 4; gate++)
        for (int64_t j = gate * hidden, left = hidden; left > 0; j += LANES, left -= LANES) {
            vec sum = load(x + j, left) + load(d->bias + j, left) + load(sums + j, left);
            store(gates + j, gate == 2 ? tanh_of(sum) : sigmoid(sum), left);
        }
    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + hidden + j, left);
        vec g = load(gates + 2 * hidden + j, left), o = load(gates + 3 * hidden + j, left);
        vec new_c = f * load(c + j, left) + i * g, new_h = o * tanh_of(new_c);
        store(c + j, new_c, left);
        store(h + j, new_h, left);
        store(output + j, new_h, left);
    }
}

// Compute one token's d_gates, and carry d_c to the previous token. The caller then updates d_h.
INLINE void backward_token(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *gates = d->gates + token * 4 * hidden, *prev_c = d->prev_c + token * hidden;
    const float *d_output =
        d->d_outputs + (row_of(d->output_rows, token) * d->directions + reverse) * hidden;
    const float *later_d_h = d->d_h + sentence * hidden;
    float *later_d_c = d->d_c + sentence * hidden, *d_gates = d->d_gates + token * 4 * hidden;

    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + hidden + j, left);
        vec g = load(gates + 2 * hidden + j, left), o = load(gates + 3 * hidden + j, left);
        vec old_c = load(prev_c + j, left), tanh_c = tanh_of(f * old_c + i * g);
        vec d_h = load(d_output + j, left) + load(later_d_h + j, left);
        vec d_c = d_h * o * (1.0f - tanh_c * tanh_c) + load(later_d_c + j, left);
        store(d_gates + j, d_c * g * (1.0f - i) * i, left);
        store(d_gates + hidden + j, d_c * old_c * (1.0f - f) * f, left);
        store(d_gates + 2 * hidden + j, d_c * i * (1.0f - g * g), left);
        store(d_gates + 3 * hidden + j, d_h * tanh_c * (1.0f - o) * o, left);
        store(later_d_c + j, d_c * f, left);
    }
}

// What the threads share. Task t is shard t % shards of direction t / shards.
typedef struct {
    const Direction *directions;
    int shards;       // for each direction
    int is_backward;  // 1 for the backward pass; the right-to-left direction is called `reverse`
} Job;

// The forward pass multiplies h by the weight's transpose, the backward pass d_gates by the weight.
static Weights weights_of(const Direction *d, int is_backward) {
    return is_backward ? (Weights){4 * d->hidden, d->hidden, d->panels}
                       : (Weights){d->hidden, 4 * d->hidden, d->panels};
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
    float *sums = d->sums + shard * 4 * d->hidden;

    if (!d->has_state) {  // All sentences start from h = 0, so they share their first product.
        multiply(weights_of(d, 0), h, sums, 1, shards, 1);
        for (int64_t s = shard + shards; s < d->batch_sizes[0]; s += shards)
            memcpy(d->sums + s * 4 * d->hidden, sums, 4 * d->hidden * sizeof *sums);
    }
    for (int64_t n = 0, done = 0; n < d->steps; n++) {
        int64_t size = size_of(d, n, reverse), before = size_of(d, n - 1, reverse);
        int64_t first = reverse ? d->tokens - done - size : done;  // the step's first token
        // The sentences that need a product: all but those that start here from the zero state.
        int64_t started = d->has_state || size < before ? size : before;
        multiply(weights_of(d, 0), h, sums, in_shard(started, shard, shards), shards, n % 2);
        for (int64_t s = shard; s < size; s += shards) forward_token(d, reverse, s, first + s);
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
        for (int64_t s = shard; s < size; s += shards) backward_token(d, reverse, s, first + s);
        if (needed)
            multiply(weights_of(d, 1), d->d_gates + (first + shard) * 4 * d->hidden,
                     d->d_h + shard * d->hidden, needed, shards, n % 2);
        done += size;
    }
}

// Sum into each row of d_projected the d_gates of the tokens that read that row. Each task owns a
// range of rows and adds the tokens in order, so the sums are deterministic.
static void sum_by_row(const void *argument, int task) {
    const Job *job = argument;
    const Direction *d = &job->directions[task / job->shards];
    const int64_t size = 4 * d->hidden, shard = task % job->shards;
    const int64_t first = d->rows * shard / job->shards, end = d->rows * (shard + 1) / job->shards;
    memset(d->d_projected + first * size, 0, (end - first) * size * sizeof(float));
    for (int64_t token = 0; token < d->tokens; token++) {
        if (d->input_rows[token] < first || d->input_rows[token] >= end) continue;
        add(d->d_projected + d->input_rows[token] * size, d->d_gates + token * size, size);
    }
}

// The entry point: run the forward or the backward pass. `directions` has one or two structs.
void FOR_ISA(lstm)(const Direction *directions, int is_backward, int shards, int threads) {
    Job job = {directions, shards, is_backward};
    int tasks = (int)directions->directions * shards;
    in_parallel(rearrange_weight, &job, tasks, threads);
    in_parallel(is_backward ? backward : forward, &job, tasks, threads);
    if (directions->d_projected) in_parallel(sum_by_row, &job, tasks, threads);
}
