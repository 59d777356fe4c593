// The product of a few rows with a matrix of weights, which is most of an LSTM step's work.
//
// The weights are first rearranged into panels of PANEL columns, so that the product reads them
// in order. It then keeps a tile of sums in registers, and loads each weight once for ROWS rows.
// Every sum adds its terms in one order, whatever its tile or thread, so results repeat exactly.
#include "simd.h"

#define ROWS 6
#if LANES == 16 || defined(__aarch64__)
#define VECTORS 4  // 24 sums, in 32 registers
#else
#define VECTORS 2  // 12 sums, in 16 registers
#endif
#define PANEL (VECTORS * LANES)

typedef struct {
    int64_t depth, columns;
    float *panels;  // [columns / PANEL, rounded up][depth][PANEL]
} Weights;

// Fill one panel in every `shares` from a matrix whose entry (k, j) is from[k * down + j * across].
static void rearrange(Weights w, const float *from, int64_t down, int64_t across, int share,
                      int shares) {
    for (int64_t first = share * PANEL; first < w.columns; first += shares * PANEL) {
        float *to = w.panels + first * w.depth;
        int64_t used = w.columns - first < PANEL ? w.columns - first : PANEL;
        if (used < PANEL) memset(to, 0, w.depth * PANEL * sizeof *to);
        for (int64_t k = 0; k < w.depth; k++, to += PANEL) {
            const float *row = from + k * down + first * across;
            if (across == 1 && used == PANEL) memcpy(to, row, PANEL * sizeof *to);
            else for (int64_t j = 0; j < used; j++) to[j] = row[j * across];
        }
    }
}

// `rows` and `vectors` are constants once this is inlined, so their loops unroll into registers.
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
    // A last panel that is short goes by way of `spare`, so that every store is a whole vector.
    float spare[ROWS * PANEL];
    const int64_t left = w.columns - first, is_short = left < vectors * LANES;
    const int64_t apart = is_short ? PANEL : stride * w.columns;
    float *to = is_short ? spare : out + first;
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) store(to + r * apart + v * LANES, sums[r][v], LANES);
    for (int r = 0; is_short && r < rows; r++)
        memcpy(out + r * stride * w.columns + first, spare + r * PANEL, left * sizeof *out);
}

INLINE void tile_of(int rows, Weights w, int64_t first, const float *in, float *out, int stride) {
    if (w.columns - first > PANEL / 2) tile(rows, VECTORS, w, first, in, out, stride);
    else tile(rows, VECTORS / 2, w, first, in, out, stride);
}

// A lone row would wait on its few sums in one panel, so it reads several whole panels abreast.
#define ABREAST (8 / VECTORS)

INLINE void lone_row(Weights w, int64_t first, const float *in, float *out) {
    const float *panel = w.panels + first * w.depth;
    vec sums[ABREAST * VECTORS] = {{0}};
    for (int64_t k = 0; k < w.depth; k++, panel += PANEL) {
#pragma GCC unroll 8
        for (int v = 0; v < ABREAST * VECTORS; v++) {
            const float *its_panel = panel + v / VECTORS * PANEL * w.depth;
            sums[v] += in[k] * load(its_panel + v % VECTORS * LANES, LANES);
        }
    }
#pragma GCC unroll 8
    for (int v = 0; v < ABREAST * VECTORS; v++) store(out + first + v * LANES, sums[v], LANES);
}

// out = in @ weights, for `count` rows that lie `stride` rows apart in both.
// A step that starts `from_last` panel finds in the cache what the step before it ended with.
static void multiply(Weights w, const float *in, float *out, int64_t count, int stride,
                     int from_last) {
    int64_t panels = (w.columns + PANEL - 1) / PANEL, tiles = (count + ROWS - 1) / ROWS;
    const int64_t groups = count == 1 ? w.columns / (ABREAST * PANEL) : 0;
    for (int64_t g = 0; g < groups; g++)
        lone_row(w, (from_last ? groups - 1 - g : g) * ABREAST * PANEL, in, out);
    for (int64_t done = groups * ABREAST, p = 0; done + p < panels; p++) {
        int64_t first = (from_last ? panels - 1 - p : done + p) * PANEL;
        for (int64_t t = 0, row = 0; t < tiles; t++) {
            // Tiles of even height, since one of 1 or 2 rows would wait on its own sums.
            int rows = (int)((count - row) / (tiles - t));
            const float *a = in + row * stride * w.depth;
            float *b = out + row * stride * w.columns;
            switch (rows) {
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
