// The part of an LSTM layer that has to go step by step, forwards and backwards.
//
//     i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (projected input + bias + weight @ last h)
//     c = f * last c + i * g
//     h = o * tanh(c)
//
// `lstm_torch.py` is the same in PyTorch. `lstm_c.py` owns all memory, and checks it before a call.
// Tokens are in packed order: step after step, each with its sentences, the longest first.
// Neither directions nor sentences depend on each other. So a thread takes one direction, and one
// sentence in every `shares`, through all the steps without waiting for another thread.
#include "cpu.h"
#include "matmul.h"

typedef struct {
    int64_t width, steps, tokens, rows, directions;
    int64_t has_state;      // or else the first h is zero, and needs no gradient
    const int64_t *sizes;   // [steps]: the sentences of each step
    const int64_t *reads;   // [tokens]: each one's row of `projected`; NULL for its own number
    const int64_t *writes;  // [tokens]: each one's row of `outputs`; likewise
    const float *weight;    // [4 * width][width]
    float *panels;          // room for the weight, rearranged

    const float *projected;  // [rows][4 * width]
    const float *bias;       // [4 * width]
    float *sums;             // [sentences][4 * width]: room for one step's weight @ last h
    float *h, *c;            // [sentences][width]: the first state, which becomes the last
    float *outputs;          // [tokens][directions][width]

    // What the forward pass keeps for the backward pass; NULL if there will be none.
    float *gates;            // [tokens][4 * width]; may be the same memory as `projected`
    float *last_h, *last_c;  // [tokens][width]

    const float *d_outputs;  // [tokens][directions][width]
    float *d_h, *d_c;        // [sentences][width]: of the last state, then of the first
    float *d_gates;          // [tokens][4 * width]: before sigmoid and tanh; may be `gates` itself
    float *d_projected;      // [rows][4 * width]; NULL without `reads`, when it is `d_gates`
} Direction;

INLINE int64_t row_of(const int64_t *rows, int64_t token) { return rows ? rows[token] : token; }

INLINE void forward_token(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t width = d->width;
    const float *x = d->projected + row_of(d->reads, token) * 4 * width;
    const float *sums = d->sums + sentence * 4 * width;
    float *h = d->h + sentence * width, *c = d->c + sentence * width;
    float *gates = d->gates ? d->gates + token * 4 * width : d->sums + sentence * 4 * width;
    float *output = d->outputs + (row_of(d->writes, token) * d->directions + reverse) * width;
    if (d->gates) {
        memcpy(d->last_h + token * width, h, width * sizeof *h);
        memcpy(d->last_c + token * width, c, width * sizeof *c);
    }

    for (int gate = 0; gate < 4; gate++)
        for (int64_t j = gate * width, left = width; left > 0; j += LANES, left -= LANES) {
            vec sum = load(x + j, left) + load(d->bias + j, left) + load(sums + j, left);
            store(gates + j, gate == 2 ? tanh_of(sum) : sigmoid(sum), left);
        }
    for (int64_t j = 0, left = width; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + width + j, left);
        vec g = load(gates + 2 * width + j, left), o = load(gates + 3 * width + j, left);
        vec new_c = f * load(c + j, left) + i * g, new_h = o * tanh_of(new_c);
        store(c + j, new_c, left);
        store(h + j, new_h, left);
        store(output + j, new_h, left);
    }
}

INLINE void backward_token(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t width = d->width;
    const float *gates = d->gates + token * 4 * width, *last_c = d->last_c + token * width;
    const float *d_output =
        d->d_outputs + (row_of(d->writes, token) * d->directions + reverse) * width;
    const float *later_d_h = d->d_h + sentence * width;
    float *later_d_c = d->d_c + sentence * width, *d_gates = d->d_gates + token * 4 * width;

    for (int64_t j = 0, left = width; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + width + j, left);
        vec g = load(gates + 2 * width + j, left), o = load(gates + 3 * width + j, left);
        vec old_c = load(last_c + j, left), tanh_c = tanh_of(f * old_c + i * g);
        vec d_h = load(d_output + j, left) + load(later_d_h + j, left);
        vec d_c = d_h * o * (1.0f - tanh_c * tanh_c) + load(later_d_c + j, left);
        store(d_gates + j, d_c * g * (1.0f - i) * i, left);
        store(d_gates + width + j, d_c * old_c * (1.0f - f) * f, left);
        store(d_gates + 2 * width + j, d_c * i * (1.0f - g * g), left);
        store(d_gates + 3 * width + j, d_h * tanh_c * (1.0f - o) * o, left);
        store(later_d_c + j, d_c * f, left);
    }
}

typedef struct {
    const Direction *directions;
    int shares;       // of each direction's sentences
    int is_backward;  // the pass, not the direction
} Job;

// The forward pass multiplies h by the weight's transpose, the backward pass d_gates by the weight.
static Weights weights_of(const Direction *d, int is_backward) {
    return is_backward ? (Weights){4 * d->width, d->width, d->panels}
                       : (Weights){d->width, 4 * d->width, d->panels};
}

static void prepare(const void *argument, int task) {
    const Job *job = argument;
    const Direction *d = &job->directions[task / job->shares];
    int64_t down = job->is_backward ? d->width : 1, across = job->is_backward ? 1 : d->width;
    rearrange(weights_of(d, job->is_backward), d->weight, down, across, task % job->shares,
              job->shares);
}

// How many of the first `size` sentences are in this share.
INLINE int64_t count(int64_t size, int share, int shares) {
    return (size - share + shares - 1) / shares;
}

// The size of the n-th step that a pass visits. When it goes down from the last step, a short
// sentence simply joins later: its state waits in h and c.
INLINE int64_t size_of(const Direction *d, int64_t n, int goes_down) {
    return n < 0 || n == d->steps ? 0 : d->sizes[goes_down ? d->steps - 1 - n : n];
}

static void forward(const void *argument, int task) {
    const Job *job = argument;
    const int shares = job->shares, share = task % shares, reverse = task / shares;
    const Direction *d = &job->directions[reverse];
    const float *h = d->h + share * d->width;
    float *sums = d->sums + share * 4 * d->width;

    if (!d->has_state) {  // one product serves the first step of all sentences
        multiply(weights_of(d, 0), h, sums, 1, shares, 1);
        for (int64_t s = share + shares; s < d->sizes[0]; s += shares)
            memcpy(d->sums + s * 4 * d->width, sums, 4 * d->width * sizeof *sums);
    }
    for (int64_t n = 0, done = 0; n < d->steps; n++) {
        int64_t size = size_of(d, n, reverse), before = size_of(d, n - 1, reverse);
        int64_t first = reverse ? d->tokens - done - size : done;  // the step's first token
        int64_t begun = d->has_state || size < before ? size : before;
        multiply(weights_of(d, 0), h, sums, count(begun, share, shares), shares, n % 2);
        for (int64_t s = share; s < size; s += shares) forward_token(d, reverse, s, first + s);
        done += size;
    }
}

static void backward(const void *argument, int task) {
    const Job *job = argument;
    const int shares = job->shares, share = task % shares, reverse = task / shares;
    const Direction *d = &job->directions[reverse];

    for (int64_t n = 0, done = 0; n < d->steps; n++) {
        int64_t size = size_of(d, n, !reverse), next = size_of(d, n + 1, !reverse);
        int64_t first = reverse ? done : d->tokens - done - size;
        int64_t needed = count(d->has_state || size < next ? size : next, share, shares);
        for (int64_t s = share; s < size; s += shares) backward_token(d, reverse, s, first + s);
        if (needed)
            multiply(weights_of(d, 1), d->d_gates + (first + share) * 4 * d->width,
                     d->d_h + share * d->width, needed, shares, n % 2);
        done += size;
    }
}

// Tokens that read one row of `projected` add up their gradients there, always in one order.
static void add_up(const void *argument, int task) {
    const Job *job = argument;
    const Direction *d = &job->directions[task / job->shares];
    const int64_t size = 4 * d->width, share = task % job->shares;
    const int64_t first = d->rows * share / job->shares, end = d->rows * (share + 1) / job->shares;
    memset(d->d_projected + first * size, 0, (end - first) * size * sizeof(float));
    for (int64_t token = 0; token < d->tokens; token++) {
        if (d->reads[token] < first || d->reads[token] >= end) continue;
        add(d->d_projected + d->reads[token] * size, d->d_gates + token * size, size);
    }
}

void FOR_ISA(lstm)(const Direction *directions, int is_backward, int shares, int threads) {
    Job job = {directions, shares, is_backward};
    int tasks = (int)directions->directions * shares;
    in_parallel(prepare, &job, tasks, threads);
    in_parallel(is_backward ? backward : forward, &job, tasks, threads);
    if (directions->d_projected) in_parallel(add_up, &job, tasks, threads);
}
