// A trained network's layers, for tagging: weights are rearranged once, and nothing is kept.
//
// `inference.py` owns all memory. No row's result depends on the other rows or on the threads, so a
// word or a sentence gives the same bits in any company.
#include "cpu.h"
#include "matmul.h"
#include "char_conv.h"

// ---- A word's vector: its own, its characters' and its features', side by side.

typedef struct {
    int64_t word_size, filters, width, alphabet, edge, feature_size, size;
    const float *words;     // [words][word_size]
    const float *terms;     // [width][alphabet][filters]: what a character adds at each place
    const float *bias;      // [filters]
    const float *features;  // [features][feature_size]
} Tables;

static void convolve(const Tables *t, const int64_t *word, int64_t length, float *out) {
    const Filters filters = {t->width, t->alphabet, t->filters, t->edge, t->terms};
    for (int64_t next = 0; length && next < t->filters; next += LANES) {
        const int64_t j = within(next, t->filters), left = t->filters - j;
        mask centres;  // only training needs them
        vec highest = highest_response(filters, word, length, j, &centres);
        store(out + j, highest + load(t->bias + j, left), left);
    }
}

// `numbers` has columns with one for each word: its own, its length, and then its features or -1.
// The characters of all words follow.
void FOR_ISA(embed)(const Tables *t, const int64_t *numbers, int64_t words, int64_t features,
                    float *out) {
    const int64_t *lengths = numbers + words, *characters = numbers + (2 + features) * words;
    for (int64_t n = 0; n < words; characters += lengths[n++], out += t->size) {
        memset(out, 0, t->size * sizeof *out);
        if (t->word_size) add(out, t->words + numbers[n] * t->word_size, t->word_size);
        convolve(t, characters, lengths[n], out + t->word_size);
        for (int64_t column = 0; t->feature_size && column < features; column++) {
            const int64_t feature = numbers[(2 + column) * words + n];
            if (feature < 0) continue;
            add(out + t->word_size + t->filters, t->features + feature * t->feature_size,
                t->feature_size);
        }
    }
}

// ---- Linear layers of one shape that read the same rows, such as an LSTM's two directions.

#define BLOCK (8 * ROWS)  // rows that stay in the cache while the weights pass by

typedef struct {
    int64_t layers, depth, columns, room;
    float *panels;      // [layers][room]
    const float *bias;  // [layers][columns]
} Stack;

INLINE Weights weights_of(const Stack *s, int64_t layer) {
    return (Weights){s->depth, s->columns, s->panels + layer * s->room};
}

// `weights` is [layers][columns][depth], as PyTorch has them.
void FOR_ISA(rearrange)(const Stack *s, const float *weights) {
    for (int64_t layer = 0; layer < s->layers; layer++)
        rearrange(weights_of(s, layer), weights + layer * s->columns * s->depth, 1, s->depth, 0, 1);
}

typedef struct {
    const Stack *stack;
    const float *in;  // [rows][depth]
    float *out;       // [layers][apart][columns]
    int64_t rows, apart, shares;
} Product;

static void apply(const void *job, int task) {
    const Product *p = job;
    const int64_t layer = task / p->shares, share = task % p->shares;
    const int64_t end = p->rows * (share + 1) / p->shares;
    const Weights w = weights_of(p->stack, layer);
    for (int64_t first = p->rows * share / p->shares; first < end; first += BLOCK) {
        const int64_t rows = end - first < BLOCK ? end - first : BLOCK;
        float *out = p->out + (layer * p->apart + first) * w.columns;
        multiply(w, p->in + first * w.depth, out, rows, 1, 0);
        for (int64_t row = 0; row < rows; row++)
            add(out + row * w.columns, p->stack->bias + layer * w.columns, w.columns);
    }
}

// Into how many shares to cut each layer's rows or sentences, so that every thread has some.
INLINE int64_t shares_of(int64_t count, int64_t layers, int64_t threads) {
    const int64_t shares = threads / layers < count / ROWS ? threads / layers : count / ROWS;
    return shares ? shares : 1;
}

void FOR_ISA(linear)(const Stack *s, const float *in, int64_t rows, float *out, int64_t apart,
                     int64_t threads) {
    Product job = {s, in, out, rows, apart, shares_of(rows, s->layers, threads)};
    in_parallel(apply, &job, (int)(s->layers * job.shares), (int)threads);
}

// ---- A bidirectional LSTM's loop, with the equations of lstm.c.
//
// A thread reads a group of sentences in one direction, a token of each at a time. When one ends,
// the next takes its seat. So sentences need no order and no plan, and no seat is padding.

#define SEATS (8 * ROWS)

typedef struct {
    const Stack *stack;      // each direction's weight for h
    const float *projected;  // [2][rows][4 * width], with the biases
    const int64_t *reads;    // [tokens]: each one's row of `projected`
    const int64_t *offsets;  // [sentences + 1]: where each starts; none is empty
    float *room;             // [2][shares][seats][6 * width + LANES]
    float *outputs;          // [tokens][2][width]
    int64_t rows, sentences, seats, shares;
} Loop;

typedef struct {
    int64_t token, left;
} Seat;

// Meanwhile `out` and the row that is `coming` next are fetched, since they are seldom in the cache.
INLINE void step(int64_t width, int64_t left, const float *x, const float *coming,
                 const float *sums, float *h, float *c, float *out) {
    for (int64_t next = 0; next < width; next += LANES) {
        const int64_t j = within(next, width);
        vec gate[3];
#pragma GCC unroll 3
        for (int n = 0; n < 3; n++) {
            gate[n] = load(x + n * width + j, left) + load(sums + n * width + j, left);
            __builtin_prefetch(coming + n * width + j);
        }
        __builtin_prefetch(out + j, 1);
        // Each vector has a place of its own in c, so one that has moved back finds the old values.
        vec kept = load(c + next, LANES) / over_sigmoid(gate[1]);
        store(c + next, kept + sigmoid_times_tanh(gate[0], gate[2]), LANES);
    }
    // In a loop of its own, since the CPU overlaps short turns better than long ones.
    for (int64_t next = 0; next < width; next += LANES) {
        const int64_t j = within(next, width);
        vec o = load(x + 3 * width + j, left) + load(sums + 3 * width + j, left);
        vec new_h = sigmoid_times_tanh(o, load(c + next, LANES));
        __builtin_prefetch(coming + 3 * width + j);
        store(h + j, new_h, left);
        store(out + j, new_h, left);
    }
}

static void read_sentences(const void *job, int task) {
    const Loop l = *(const Loop *)job;
    const int64_t reverse = task / l.shares, width = l.stack->depth, wider = width + LANES;
    const float *projected = l.projected + reverse * l.rows * 4 * width;
    float *sums = l.room + task * l.seats * (5 * width + wider);
    float *h = sums + l.seats * 4 * width, *c = h + l.seats * width;
    Seat seats[SEATS];

    for (int64_t next = task % l.shares, taken = 0, turn = 0;; turn++) {
        for (; taken < l.seats && next < l.sentences; taken++, next += l.shares) {
            const int64_t start = l.offsets[next], end = l.offsets[next + 1];
            seats[taken] = (Seat){reverse ? end - 1 : start, end - start};
            memset(sums + taken * 4 * width, 0, 4 * width * sizeof *sums);
            memset(c + taken * wider, 0, wider * sizeof *c);
        }
        if (!taken) return;
        for (int64_t s = taken - 1; s >= 0; s--) {
            const int64_t token = seats[s].token, other = seats[s ? s - 1 : 0].token;
            const float *x = projected + l.reads[token] * 4 * width, *sum = sums + s * 4 * width;
            const float *coming = projected + l.reads[other] * 4 * width;
            float *out = l.outputs + (token * 2 + reverse) * width;
            // Told that every vector is whole, the compiler leaves out the checks.
            if (width >= LANES) step(width, LANES, x, coming, sum, h + s * width, c + s * wider, out);
            else step(width, width, x, coming, sum, h + s * width, c + s * wider, out);
            seats[s].token += reverse ? -1 : 1;
            if (--seats[s].left || s == --taken) continue;
            seats[s] = seats[taken];  // the last one moves up
            memcpy(h + s * width, h + taken * width, width * sizeof *h);
            memcpy(c + s * wider, c + taken * wider, wider * sizeof *c);
        }
        multiply(weights_of(l.stack, reverse), h, sums, taken, 1, turn % 2);
    }
}

// How many floats `recur` needs as its room.
int64_t FOR_ISA(room)(const Stack *s, int64_t sentences, int64_t threads) {
    const int64_t seats = sentences < SEATS ? sentences : SEATS;
    return 2 * shares_of(sentences, 2, threads) * seats * (6 * s->depth + LANES);
}

void FOR_ISA(recur)(const Stack *s, const float *projected, int64_t rows, const int64_t *reads,
                    const int64_t *offsets, int64_t sentences, float *room, float *outputs,
                    int64_t threads) {
    const int64_t seats = sentences < SEATS ? sentences : SEATS;
    const int64_t shares = shares_of(sentences, 2, threads);
    Loop job = {s, projected, reads, offsets, room, outputs, rows, sentences, seats, shares};
    in_parallel(read_sentences, &job, (int)(2 * shares), (int)threads);
}
