// Multiplying a few rows by a weight matrix, which is most of the work in an RNN step.
//
// The weights are first rearranged into panels of PANEL columns, so that the product reads them
// sequentially. The product keeps a tile of sums in registers, and loads each weight once for ROWS
// rows. Every sum adds its terms in the same order, whatever its tile or thread, so the results are
// deterministic.
#include "simd.h"

// A tile has up to ROWS rows and VECTORS vectors of columns.
#define ROWS 6
#if LANES == 16 || defined(__aarch64__)
#define VECTORS 4  // The tile takes 24 of the CPU's 32 vector registers.
#else
#define VECTORS 2  // The tile takes 12 of the CPU's 16 vector registers.
#endif
#define PANEL (VECTORS * LANES)

// A rearranged [depth][columns] matrix: `depth` is the input size, and `columns` the output size.
typedef struct {
    int64_t depth, columns;
    float *panels;  // [columns / PANEL, rounded up][depth][PANEL]
} Weights;

// Copy a matrix into w.panels. Its entry (k, j) is from[k * row_stride + j * column_stride].
// So that threads can split the work, a call fills only panels shard, shard + shards and so on.
static void rearrange(Weights w, const float *from, int64_t row_stride, int64_t column_stride,
                      int shard, int shards) {
    for (int64_t first = shard * PANEL; first < w.columns; first += shards * PANEL) {
        float *to = w.panels + first * w.depth;
        int64_t used = w.columns - first < PANEL ? w.columns - first : PANEL;
        if (used < PANEL) memset(to, 0, w.depth * PANEL * sizeof *to);
        for (int64_t k = 0; k < w.depth; k++, to += PANEL) {
            const float *row = from + k * row_stride + first * column_stride;
            if (used < PANEL) {
                for (int64_t j = 0; j < used; j++) to[j] = row[j * column_stride];
            } else if (column_stride == 1) {
                __builtin_prefetch(row + PANEL);  // this row's part of the next panel
                memcpy(to, row, PANEL * sizeof *to);
            } else {
#pragma GCC unroll 64
                for (int j = 0; j < PANEL; j++) to[j] = row[j * column_stride];
            }
        }
    }
}

// Compute one tile of the product: `rows` rows, and `vectors` vectors from column `first` on.
// Both counts are constants once this is inlined, so the loops unroll and `sums` is in registers.
INLINE void tile(int rows, int vectors, Weights w, int64_t first, const float *in, float *out,
                 int stride) {
    const float *panel = w.panels + first * w.depth;
    vec sums[ROWS][VECTORS] = {{{0}}};
#pragma GCC unroll 2
    for (int64_t k = 0; k < w.depth; k++, panel += PANEL) {
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[r][v] += in[r * stride * w.depth + k] * load(panel + v * LANES, LANES);
    }
    // A partial last panel is stored in `buffer` and then copied, so every store is a full vector.
    float buffer[ROWS * PANEL];
    const int64_t left = w.columns - first, is_partial = left < vectors * LANES;
    const int64_t to_stride = is_partial ? PANEL : stride * w.columns;
    float *to = is_partial ? buffer : out + first;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) store(to + r * to_stride + v * LANES, sums[r][v], LANES);
    for (int r = 0; is_partial && r < rows; r++)
        memcpy(out + r * stride * w.columns + first, buffer + r * PANEL, left * sizeof *out);
}

// Compute a tile of one panel, at half the width if the matrix has no more columns than that left.
INLINE void tile_of(int rows, Weights w, int64_t first, const float *in, float *out, int stride) {
    if (w.columns - first > PANEL / 2) tile(rows, VECTORS, w, first, in, out, stride);
    else tile(rows, VECTORS / 2, w, first, in, out, stride);
}

// A single row has so few sums in one panel that each multiply-add would wait for the previous one.
// So `single_row` reads this many full panels at once, which gives it 8 independent sums.
#define GROUP_PANELS (8 / VECTORS)

INLINE void single_row(Weights w, int64_t first, const float *in, float *out) {
    const float *panel = w.panels + first * w.depth;
    vec sums[GROUP_PANELS * VECTORS] = {{0}};
    for (int64_t k = 0; k < w.depth; k++, panel += PANEL) {
#pragma GCC unroll 8
        for (int v = 0; v < GROUP_PANELS * VECTORS; v++) {
            const float *panel_row = panel + v / VECTORS * PANEL * w.depth;
            sums[v] += in[k] * load(panel_row + v % VECTORS * LANES, LANES);
        }
    }
#pragma GCC unroll 8
    for (int v = 0; v < GROUP_PANELS * VECTORS; v++) store(out + first + v * LANES, sums[v], LANES);
}

// Compute out = in @ weights for `count` rows, which are `stride` rows apart in both arrays.
// With `from_last`, the panels are visited from last to first. An RNN alternates this flag, so
// that each step starts with the weights that the previous step left in the CPU cache.
static void multiply(Weights w, const float *in, float *out, int64_t count, int stride,
                     int from_last) {
    int64_t panels = (w.columns + PANEL - 1) / PANEL, tiles = (count + ROWS - 1) / ROWS;
    const int64_t groups = count == 1 ? w.columns / (GROUP_PANELS * PANEL) : 0;
    for (int64_t g = 0; g < groups; g++)
        single_row(w, (from_last ? groups - 1 - g : g) * GROUP_PANELS * PANEL, in, out);
    for (int64_t done = groups * GROUP_PANELS, p = 0; done + p < panels; p++) {
        int64_t first = (from_last ? panels - 1 - p : done + p) * PANEL;
        for (int64_t t = 0, row = 0; t < tiles; t++) {
            // Spread the rows evenly over the tiles. A leftover tile of 1 or 2 rows would have too
            // few independent sums to keep the CPU busy.
            int rows = (int)((count - row) / (tiles - t));
            const float *a = in + row * stride * w.depth;
            float *b = out + row * stride * w.columns;
            switch (rows) {  // Each case passes a constant, so that `tile` is unrolled for it.
                case 1: tile_of(1, w, first, a, b, stride); break;
                case 2: tile_of(2, w, first, a, b, stride); break;
                case 3: tile_of(3, w, first, a, b, stride); break;
                case 4: tile_of(4, w, first, a, b, stride); break;
                case 5: tile_of(5, w, first, a, b, stride); break;
                default: tile_of(6, w, first, a, b, stride);
            }
            row += rows;
        }
    }
}
