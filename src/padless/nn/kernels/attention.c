// Self-attention over sequences of different lengths: the forward and the backward pass.
//
//     probabilities = softmax(queries @ keys.T / sqrt(head_size))
//     outputs = dropout(probabilities) @ values
//
// `nn/self_attention.py` has the same in PyTorch, and `attention.py` here allocates all memory.
// A name such as d_x means the loss's gradient for x.
//
// One thread computes one head of one sequence, for BLOCK queries at a time. The probabilities are
// never stored whole: the backward pass computes them again. So memory grows with a sequence's
// length, and not with its square.
#include <math.h>

#include "cpu.h"
#include "simd.h"

#define BLOCK 32
#define TILE_ROWS 4
#define TILE_COLUMNS (2 * LANES)

// `Attention` in attention.py must list these fields in this order.
typedef struct {
    int64_t sequences, longest, heads, head_size, is_causal;
    int64_t dropped;  // how many of the 2^24 possible random draws drop a probability
    int64_t seed;     // the same in both passes, so that both drop the same probabilities
    int64_t shards;   // how many threads share the work
    const int64_t *offsets;  // [sequences + 1]: where each sequence starts in `rows`
    const int64_t *rows;     // [tokens]: each token's row in the arrays below, sequence by sequence
    const float *qkv;        // [tokens][3][heads][head_size]: the queries, keys and values
    float *outputs;          // [tokens][heads][head_size]; NULL in the backward pass
    const float *d_outputs;  // [tokens][heads][head_size]; NULL in the forward pass
    float *d_qkv;            // shaped like `qkv`
    float *scratch;          // [shards][scratch_size()]
} Attention;

// A matrix in the scratch space. Its rows are `stride` floats apart, a whole number of tiles.
typedef struct {
    float *values;
    int64_t stride;
} Matrix;

// One head of one sequence, copied into the scratch space, where it stays in the CPU's cache.
typedef struct {
    int64_t length, head;
    const int64_t *rows;  // [length]: this sequence's part of `Attention.rows`
    Matrix queries, keys, values, d_outputs, d_keys, d_values;  // [length][head_size]
    Matrix keys_t, values_t;                                    // [head_size][length]
    Matrix probabilities, d_scores;                             // [BLOCK][length]
    Matrix result;  // [length][head_size]: the outputs, or in the backward pass d_queries
} Head;

// ---- Matrices

INLINE int64_t in_whole_tiles(int64_t columns) {
    return (columns + TILE_COLUMNS - 1) / TILE_COLUMNS * TILE_COLUMNS;
}

INLINE float *row_of(Matrix m, int64_t row) { return m.values + row * m.stride; }

INLINE Matrix from_row(Matrix m, int64_t row) { return (Matrix){row_of(m, row), m.stride}; }

// Return how many floats of scratch space one thread needs: the sum of the matrices of a `Head`.
int64_t FOR_ISA(attention_scratch_size)(int64_t longest, int64_t head_size) {
    return 7 * longest * in_whole_tiles(head_size) +
           2 * (head_size + BLOCK) * in_whole_tiles(longest);
}

// Take a matrix from the start of the free scratch space.
INLINE Matrix take(float **scratch, int64_t rows, int64_t columns) {
    Matrix m = {*scratch, in_whole_tiles(columns)};
    *scratch += rows * m.stride;
    return m;
}

static void transpose(Matrix to, Matrix from, int64_t rows, int64_t size) {
    for (int64_t j = 0; j < size; j++) {
        memset(row_of(to, j + 1) - TILE_COLUMNS, 0, 2 * sizeof(vec));
        for (int64_t i = 0; i < rows; i++) row_of(to, j)[i] = row_of(from, i)[j];
    }
}

// Compute the [rows][columns] matrix `out` = a @ b, or with `adds_transposed`, out += a.T @ b.
// A tile of sums stays in registers, so that each vector of b is loaded once for TILE_ROWS rows.
INLINE void product(Matrix out, Matrix a, Matrix b, int64_t rows, int64_t depth, int64_t columns,
                    int adds_transposed) {
    const int64_t row_step = adds_transposed ? 1 : a.stride;
    const int64_t depth_step = adds_transposed ? a.stride : 1;
    for (int64_t j = 0; j < columns; j += TILE_COLUMNS)
        for (int64_t i = 0; i < rows; i += TILE_ROWS) {
            vec sums[TILE_ROWS][2] = {{{0}}};
            const float *a_rows[TILE_ROWS];  // Past the last row, a tile repeats its first row.
#pragma GCC unroll 4
            for (int r = 0; r < TILE_ROWS; r++)
                a_rows[r] = a.values + (i + r < rows ? i + r : i) * row_step;
            for (int64_t k = 0; k < depth; k++)
#pragma GCC unroll 8
                for (int s = 0; s < 2 * TILE_ROWS; s++)
                    sums[s / 2][s % 2] += a_rows[s / 2][k * depth_step] *
                                          load(row_of(b, k) + j + s % 2 * LANES, LANES);
#pragma GCC unroll 8
            for (int s = 0; s < 2 * TILE_ROWS; s++) {
                if (i + s / 2 >= rows) break;
                float *to = row_of(out, i + s / 2) + j + s % 2 * LANES;
                if (adds_transposed) sums[s / 2][s % 2] += load(to, LANES);
                store(to, sums[s / 2][s % 2], LANES);
            }
        }
}

static void multiply(Matrix out, Matrix a, Matrix b, int64_t rows, int64_t depth, int64_t columns) {
    product(out, a, b, rows, depth, columns, 0);
}

static void add_transposed_product(Matrix out, Matrix a, Matrix b, int64_t rows, int64_t depth,
                                   int64_t columns) {
    product(out, a, b, rows, depth, columns, 1);
}

// ---- Softmax and dropout, on one query's row

INLINE float sum_of_lanes(vec values) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += values[lane];
    return sum;
}

// Replace the first `visible` scores of a row by their softmax, and the others by zeros.
static void softmax(float *row, int64_t visible, int64_t size) {
    for (int64_t j = visible; j < size || j % LANES; j++) row[j] = -INFINITY;
    vec largest = load(row, LANES), sum = {0};
    for (int64_t j = LANES; j < size; j += LANES) largest = maximum(largest, load(row + j, LANES));
    float shift = largest[0];  // Subtracting the largest score keeps e^score from overflowing.
    for (int lane = 1; lane < LANES; lane++) shift = largest[lane] > shift ? largest[lane] : shift;
    for (int64_t j = 0; j < size; j += LANES) {
        vec power = exp_of_negative(load(row + j, LANES) - shift);
        store(row + j, power, LANES);
        sum += power;
    }
    const float scale = 1 / sum_of_lanes(sum);
    for (int64_t j = 0; j < size; j += LANES) store(row + j, load(row + j, LANES) * scale, LANES);
}

// Scramble each lane's bits. This is the final mixing step of the MurmurHash3 hash function.
INLINE bits scramble(bits x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}

// Multiply a query's row by its dropout mask. Each random draw is a hash of the seed, the query,
// the head and the key, so the backward pass gets the same mask without storing it.
static void apply_dropout(const Attention *a, const Head *h, int64_t query, float *row,
                          int64_t size) {
    const int32_t draws = 1 << 24, dropped = (int32_t)a->dropped;
    if (!dropped) return;
    const float scale = (float)draws / (float)(draws - dropped);
    const uint32_t row_number = (uint32_t)(h->rows[query] * a->heads + h->head);
    const bits row_seed = scramble(scramble((bits){0} + row_number) ^ (uint32_t)a->seed);
    bits keys;
    for (int lane = 0; lane < LANES; lane++) keys[lane] = lane;
    for (int64_t j = 0; j < size; j += LANES, keys += LANES) {
        mask draw = (mask)(scramble(row_seed ^ scramble(keys)) >> 8);
        store(row + j, replace(load(row + j, LANES) * scale, draw < dropped, 0.0f), LANES);
    }
}

// ---- The two passes, for one head of one sequence

INLINE float query_scale(const Attention *a) { return 1 / sqrtf((float)a->head_size); }

// Copy a head's vectors, times `scale`, from one part of `from`, [tokens][parts][heads][head_size].
// The rest of each row's last tile becomes zero. The rows are too far apart for the CPU to fetch
// them ahead, so this asks for the next head's vector, which follows this head's.
static void copy_in(const Attention *a, const Head *h, Matrix to, const float *from, int part,
                    int parts, float scale) {
    const int64_t size = a->head_size;
    for (int64_t i = 0; i < h->length; i++) {
        const float *vector = from + ((h->rows[i] * parts + part) * a->heads + h->head) * size;
        if (size < to.stride) memset(row_of(to, i + 1) - TILE_COLUMNS, 0, 2 * sizeof(vec));
        for (int64_t j = 0; j < size; j += LANES) {
            __builtin_prefetch(vector + size + j);
            store(row_of(to, i) + j, load(vector + j, size - j) * scale, LANES);
        }
    }
}

// Copy the other way.
static void copy_out(const Attention *a, const Head *h, Matrix from, float *to, int part, int parts,
                     float scale) {
    const int64_t size = a->head_size;
    for (int64_t i = 0; i < h->length; i++) {
        float *vector = to + ((h->rows[i] * parts + part) * a->heads + h->head) * size;
        for (int64_t j = 0; j < size; j += LANES) {
            __builtin_prefetch(vector + size + j, 1);
            store(vector + j, load(row_of(from, i) + j, LANES) * scale, size - j);
        }
    }
}

// Divide the scratch space into a head's matrices, and copy in its queries, keys and values.
static Head load_head(const Attention *a, int64_t sequence, int64_t head, float *scratch) {
    const int64_t length = a->offsets[sequence + 1] - a->offsets[sequence], size = a->head_size;
    Head h = {.length = length, .head = head, .rows = a->rows + a->offsets[sequence]};
    Matrix *by_token[] = {&h.queries, &h.keys, &h.values, &h.d_outputs, &h.d_keys, &h.d_values};
    for (int m = 0; m < 6; m++) *by_token[m] = take(&scratch, length, size);
    h.keys_t = take(&scratch, size, length);
    h.values_t = take(&scratch, size, length);
    h.probabilities = take(&scratch, BLOCK, length);
    h.d_scores = take(&scratch, BLOCK, length);
    h.result = take(&scratch, length, size);

    copy_in(a, &h, h.queries, a->qkv, 0, 3, query_scale(a));
    copy_in(a, &h, h.keys, a->qkv, 1, 3, 1);
    copy_in(a, &h, h.values, a->qkv, 2, 3, 1);
    transpose(h.keys_t, h.keys, length, size);
    return h;
}

// Compute the probabilities of `count` queries from `first` on. Return how many keys they see.
static int64_t find_probabilities(const Attention *a, const Head *h, int64_t first, int64_t count) {
    const int64_t keys = a->is_causal ? first + count : h->length;
    multiply(h->probabilities, from_row(h->queries, first), h->keys_t, count, a->head_size, keys);
    for (int64_t i = 0; i < count; i++)
        softmax(row_of(h->probabilities, i), a->is_causal ? first + i + 1 : keys, keys);
    return keys;
}

static void forward(const Attention *a, const Head *h) {
    for (int64_t first = 0; first < h->length; first += BLOCK) {
        const int64_t count = h->length - first < BLOCK ? h->length - first : BLOCK;
        const int64_t keys = find_probabilities(a, h, first, count);
        for (int64_t i = 0; i < count; i++)
            apply_dropout(a, h, first + i, row_of(h->probabilities, i), keys);
        const Matrix outputs = from_row(h->result, first);
        multiply(outputs, h->probabilities, h->values, count, keys, a->head_size);
    }
    copy_out(a, h, h->result, a->outputs, 0, 1, 1);
}

// Turn the gradient of a row's probabilities into that of its scores: p * (d_p - sum(p * d_p)).
static void softmax_backward(const float *probabilities, float *gradient, int64_t size) {
    vec sums = {0};
    for (int64_t j = 0; j < size; j += LANES)
        sums += load(probabilities + j, LANES) * load(gradient + j, LANES);
    const float sum = sum_of_lanes(sums);
    for (int64_t j = 0; j < size; j += LANES) {
        vec centred = load(gradient + j, LANES) - sum;
        store(gradient + j, load(probabilities + j, LANES) * centred, LANES);
    }
}

static void backward(const Attention *a, const Head *h) {
    const int64_t size = a->head_size, length = h->length;
    copy_in(a, h, h->d_outputs, a->d_outputs, 0, 1, 1);
    transpose(h->values_t, h->values, length, size);
    memset(h->d_keys.values, 0, length * h->d_keys.stride * sizeof(float));
    memset(h->d_values.values, 0, length * h->d_values.stride * sizeof(float));

    for (int64_t first = 0; first < length; first += BLOCK) {
        const int64_t count = length - first < BLOCK ? length - first : BLOCK;
        const int64_t keys = find_probabilities(a, h, first, count);
        const Matrix queries = from_row(h->queries, first);
        const Matrix d_outputs = from_row(h->d_outputs, first);
        multiply(h->d_scores, d_outputs, h->values_t, count, size, keys);
        for (int64_t i = 0; i < count; i++) {
            float *probabilities = row_of(h->probabilities, i), *gradient = row_of(h->d_scores, i);
            apply_dropout(a, h, first + i, gradient, keys);
            softmax_backward(probabilities, gradient, keys);
            apply_dropout(a, h, first + i, probabilities, keys);
        }
        add_transposed_product(h->d_values, h->probabilities, d_outputs, keys, count, size);
        add_transposed_product(h->d_keys, h->d_scores, queries, keys, count, size);
        multiply(from_row(h->result, first), h->d_scores, h->keys, count, keys, size);
    }
    copy_out(a, h, h->result, a->d_qkv, 0, 3, query_scale(a));
    copy_out(a, h, h->d_keys, a->d_qkv, 1, 3, 1);
    copy_out(a, h, h->d_values, a->d_qkv, 2, 3, 1);
}

// Estimate the time that one head of a sequence takes: its products, and the copying around them.
INLINE double cost_of(const Attention *a, int64_t sequence) {
    const double length = (double)(a->offsets[sequence + 1] - a->offsets[sequence]);
    return length * (length + BLOCK);
}

// Each thread takes consecutive heads that add up to its share of the cost. Taking turns head by
// head would be simpler, but the cores would then compete for neighbouring memory.
static void run_shard(const void *argument, int shard) {
    const Attention *a = argument;
    float *scratch = a->scratch + shard * FOR_ISA(attention_scratch_size)(a->longest, a->head_size);
    double total = 0, before = 0;
    for (int64_t sequence = 0; sequence < a->sequences; sequence++)
        total += cost_of(a, sequence) * a->heads;
    for (int64_t n = 0; n < a->sequences * a->heads; n++) {
        const double cost = cost_of(a, n / a->heads);
        if (cost > 0 && (int64_t)((before + cost / 2) * a->shards / total) == shard) {
            const Head head = load_head(a, n / a->heads, n % a->heads, scratch);
            (a->d_outputs ? backward : forward)(a, &head);
        }
        before += cost;
    }
}

// The entry point. It runs the backward pass if `d_outputs` is set, and else the forward pass.
void FOR_ISA(attention)(const Attention *attention) {
    in_parallel(run_shard, attention, (int)attention->shards, (int)attention->shards);
}
