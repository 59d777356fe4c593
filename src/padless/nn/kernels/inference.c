// Inference-only layers of a trained network: embeddings, linear layers and a bidirectional LSTM.
//
// Weights are rearranged once, and nothing is saved for a backward pass. No row's result depends on
// the other rows or on the number of threads, so a word or a sentence gives bit for bit the same
// result in any batch. A function that needs scratch space allocates it, since that would take
// microseconds in Python, and returns 0 if there is no memory.
#include <stdlib.h>

#include "cpu.h"
#include "matmul.h"
#include "char_conv.h"

// ---- A word's vector: its embedding, its character CNN's output and its summed features.

typedef struct {
    int64_t word_size;                       // of a word embedding; 0 if the model has none
    int64_t filters, width, alphabet, edge;  // as in `Filters`, in char_conv.h
    int64_t feature_size;                    // of a feature embedding; 0 if the model has none
    int64_t size;                            // word_size + filters + feature_size
    const float *words;                      // [words][word_size]
    const float *contributions;              // [width][alphabet][filters]: see char_conv.h
    const float *bias;                       // [filters]
    const float *features;                   // [features][feature_size]
} Tables;

// Write the character CNN's output for one word. An empty word leaves `out` unchanged.
static void convolve(const Tables *t, const int64_t *word, int64_t length, float *out) {
    const Filters filters = {t->width, t->alphabet, t->filters, t->edge, t->contributions};
    for (int64_t next = 0; length && next < t->filters; next += LANES) {
        const int64_t j = vector_start(next, t->filters), left = t->filters - j;
        mask centres;  // unused here, since only training needs the argmax
        vec highest = max_activation(filters, word, length, j, &centres);
        store(out + j, highest + load(t->bias + j, left), left);
    }
}

// Write one word's vector to `out`. `ids` has the word's id, its numbers of characters and of
// features, its character ids and its feature ids. Return where the next word's ids start.
static const int64_t *embed(const Tables *t, const int64_t *ids, float *out) {
    const int64_t word = ids[0], length = ids[1], num_features = ids[2];
    const int64_t *characters = ids + 3, *features = characters + length;
    memset(out, 0, t->size * sizeof *out);
    if (t->word_size) add(out, t->words + word * t->word_size, t->word_size);
    convolve(t, characters, length, out + t->word_size);
    for (int64_t i = 0; t->feature_size && i < num_features; i++)
        add(out + t->word_size + t->filters, t->features + features[i] * t->feature_size,
            t->feature_size);
    return features + num_features;
}

// ---- Linear layers of equal shape with the same input, such as an LSTM's two directions.

#define BLOCK (8 * ROWS)  // how many input rows to multiply at once, so that they stay in the cache

typedef struct {
    int64_t layers, in_features, out_features, layer_size;
    float *panels;      // [layers][layer_size]: the rearranged weights (see matmul.h)
    const float *bias;  // [layers][out_features]
} LinearStack;

INLINE Weights weights_of(const LinearStack *s, int64_t layer) {
    return (Weights){s->in_features, s->out_features, s->panels + layer * s->layer_size};
}

// Fill `panels` from `weights`, which has PyTorch's layout: [layers][out_features][in_features].
void FOR_ISA(rearrange)(const LinearStack *s, const float *weights) {
    for (int64_t layer = 0; layer < s->layers; layer++)
        rearrange(weights_of(s, layer), weights + layer * s->out_features * s->in_features, 1,
                  s->in_features, 0, 1);
}

typedef struct {
    const LinearStack *stack;
    const float *in;  // [rows][in_features]
    float *out;       // [layers][out_rows][out_features]; each layer writes its first `rows` rows
    int64_t rows, out_rows, shards;
} LinearJob;

// Apply one layer to one shard of the rows.
static void linear_task(const void *job, int task) {
    const LinearJob *p = job;
    const int64_t layer = task / p->shards, shard = task % p->shards;
    const int64_t end = p->rows * (shard + 1) / p->shards;
    const Weights w = weights_of(p->stack, layer);
    for (int64_t first = p->rows * shard / p->shards; first < end; first += BLOCK) {
        const int64_t rows = end - first < BLOCK ? end - first : BLOCK;
        float *out = p->out + (layer * p->out_rows + first) * w.columns;
        multiply(w, p->in + first * w.depth, out, rows, 1, 0);
        for (int64_t row = 0; row < rows; row++)
            add(out + row * w.columns, p->stack->bias + layer * w.columns, w.columns);
    }
}

// Return into how many shards to split each layer's `count` rows or sentences: one for each of the
// layer's threads, as long as every shard can fill a tile of ROWS rows.
INLINE int64_t num_shards(int64_t count, int64_t layers, int64_t threads) {
    const int64_t shards = threads / layers < count / ROWS ? threads / layers : count / ROWS;
    return shards ? shards : 1;
}

// Apply every layer to `in`. `LinearJob` gives the shapes.
void FOR_ISA(linear)(const LinearStack *s, const float *in, int64_t rows, float *out,
                     int64_t out_rows, int64_t threads) {
    LinearJob job = {s, in, out, rows, out_rows, num_shards(rows, s->layers, threads)};
    in_parallel(linear_task, &job, (int)(s->layers * job.shards), (int)threads);
}

// Embed the words, append each one's row of `extra` to its vector, and do `linear` on the vectors.
int64_t FOR_ISA(embed_and_project)(const Tables *t, const int64_t *ids, int64_t words,
                                   const float *extra, const LinearStack *s, float *out,
                                   int64_t out_rows, int64_t threads) {
    float *vectors = malloc(words * s->in_features * sizeof *vectors);
    if (!vectors) return 0;
    const int64_t extra_size = s->in_features - t->size;
    for (int64_t n = 0; n < words; n++) {
        float *vector = vectors + n * s->in_features;
        ids = embed(t, ids, vector);
        if (extra_size) memcpy(vector + t->size, extra + n * extra_size, extra_size * sizeof *extra);
    }
    FOR_ISA(linear)(s, vectors, words, out, out_rows, threads);
    free(vectors);
    return 1;
}

// ---- A bidirectional LSTM's loop over time steps, with the equations of rnn_cells.h.
//
// A thread runs one shard of the sentences in one direction, with continuous batching: each step
// advances the sentence in every slot by one token, and a finished sentence's slot is reused for
// the next sentence. So the sentences need no sorting or packing, and no slot computes on padding.

#define SLOTS (8 * ROWS)  // the most sentences that a thread has in progress

typedef struct {
    const LinearStack *stack;   // each direction's weight_hh
    const float *projected;     // [2][rows][4 * hidden]: the inputs times weight_ih, plus biases
    const int64_t *input_rows;  // [tokens]: each token's row of `projected`
    const int64_t *offsets;     // [sentences + 1]: where each sentence starts; none is empty
    float *scratch;             // [2][shards][slots * (6 * hidden + LANES)]: for sums, h and c
    float *outputs;             // [tokens][2][hidden]
    int64_t rows, sentences, slots, shards;
} LstmJob;

typedef struct {
    int64_t token, left;  // the sentence's current token, and how many of its tokens remain
} Slot;

// Update one sentence's h and c, and copy h to `out`. `x` is the token's row of `projected`, and
// `sums` is weight_hh @ h. `left` is how many floats to load for a vector. Meanwhile, prefetch
// `out` and the next call's row, `next_x`, since these are seldom in the cache.
INLINE void step(int64_t hidden, int64_t left, const float *x, const float *next_x,
                 const float *sums, float *h, float *c, float *out) {
    for (int64_t next = 0; next < hidden; next += LANES) {
        // If `hidden` isn't a multiple of LANES, the last vector shifts back to stay in the row.
        const int64_t j = vector_start(next, hidden);
        vec gate[3];  // i, f and g, before their activations
#pragma GCC unroll 3
        for (int n = 0; n < 3; n++) {
            gate[n] = load(x + n * hidden + j, left) + load(sums + n * hidden + j, left);
            __builtin_prefetch(next_x + n * hidden + j);
        }
        __builtin_prefetch(out + j, 1);
        // The last vector's `j` may overlap the previous vector. Indexing c by `next` instead gives
        // each vector its own memory, so that the overlapping lanes aren't updated twice.
        vec retained = load(c + next, LANES) / sigmoid_divisor(gate[1]);
        store(c + next, retained + sigmoid_times_tanh(gate[0], gate[2]), LANES);
    }
    // h has a separate loop, since the CPU overlaps short iterations better than long ones.
    for (int64_t next = 0; next < hidden; next += LANES) {
        const int64_t j = vector_start(next, hidden);
        vec o = load(x + 3 * hidden + j, left) + load(sums + 3 * hidden + j, left);
        vec new_h = sigmoid_times_tanh(o, load(c + next, LANES));
        __builtin_prefetch(next_x + 3 * hidden + j);
        store(h + j, new_h, left);
        store(out + j, new_h, left);
    }
}

// Run one direction over one shard of the sentences: shard, shard + shards and so on.
static void lstm_task(const void *job, int task) {
    const LstmJob l = *(const LstmJob *)job;
    const int64_t reverse = task / l.shards, hidden = l.stack->in_features, c_size = hidden + LANES;
    const float *projected = l.projected + reverse * l.rows * 4 * hidden;
    float *sums = l.scratch + task * l.slots * (5 * hidden + c_size);
    float *h = sums + l.slots * 4 * hidden, *c = h + l.slots * hidden;
    Slot slots[SLOTS];  // The first `active` of these are in use.

    for (int64_t next = task % l.shards, active = 0, iteration = 0;; iteration++) {
        // Fill the free slots with new sentences, which start from the zero state.
        for (; active < l.slots && next < l.sentences; active++, next += l.shards) {
            const int64_t start = l.offsets[next], end = l.offsets[next + 1];
            slots[active] = (Slot){reverse ? end - 1 : start, end - start};
            memset(sums + active * 4 * hidden, 0, 4 * hidden * sizeof *sums);
            memset(c + active * c_size, 0, c_size * sizeof *c);
        }
        if (!active) return;
        for (int64_t s = active - 1; s >= 0; s--) {
            const int64_t token = slots[s].token, next_token = slots[s ? s - 1 : 0].token;
            const float *x = projected + l.input_rows[token] * 4 * hidden,
                        *sum = sums + s * 4 * hidden;
            const float *next_x = projected + l.input_rows[next_token] * 4 * hidden;
            float *out = l.outputs + (token * 2 + reverse) * hidden;
            // Passing the constant LANES lets the compiler drop the checks for partial vectors.
            if (hidden >= LANES)
                step(hidden, LANES, x, next_x, sum, h + s * hidden, c + s * c_size, out);
            else step(hidden, hidden, x, next_x, sum, h + s * hidden, c + s * c_size, out);
            slots[s].token += reverse ? -1 : 1;
            // If the sentence has ended, free its slot by moving the last active sentence into it.
            slots[s].left--;
            if (slots[s].left) continue;
            active--;
            if (s == active) continue;
            slots[s] = slots[active];
            memcpy(h + s * hidden, h + active * hidden, hidden * sizeof *h);
            memcpy(c + s * c_size, c + active * c_size, c_size * sizeof *c);
        }
        // Reading the weights in alternating order reuses those that are still in the CPU cache.
        multiply(weights_of(l.stack, reverse), h, sums, active, 1, iteration % 2);
    }
}

// Run both directions over all sentences. `LstmJob` gives the shapes.
int64_t FOR_ISA(recur)(const LinearStack *s, const float *projected, int64_t rows,
                       const int64_t *input_rows, const int64_t *offsets, int64_t sentences,
                       float *outputs, int64_t threads) {
    const int64_t slots = sentences < SLOTS ? sentences : SLOTS;
    const int64_t shards = num_shards(sentences, 2, threads);
    const int64_t floats = 2 * shards * slots * (6 * s->in_features + LANES);
    // Start at a cache line of 16 floats, so that no SIMD load spans two lines.
    float *scratch = aligned_alloc(64, (floats + 15) / 16 * 64);
    if (!scratch) return 0;
    LstmJob job = {s, projected, input_rows, offsets, scratch, outputs,
                   rows, sentences, slots, shards};
    in_parallel(lstm_task, &job, (int)(2 * shards), (int)threads);
    free(scratch);
    return 1;
}
