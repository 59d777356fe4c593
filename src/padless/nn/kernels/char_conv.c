// The argmax of a character CNN's max-pooling: for each word and filter, the best window.
//
// This file only finds the ids of the characters in each best window. char_conv.py then sums their
// contributions in PyTorch, so that autograd provides the gradient.
#include "cpu.h"
#include "simd.h"
#include "char_conv.h"

typedef struct {
    int64_t words;
    int64_t width, alphabet, filters, edge;  // as in `Filters`, in char_conv.h
    int64_t shards;                          // the words are split among this many threads
    const int64_t *characters;               // the character ids of all words, concatenated
    const int64_t *offsets;                  // [words + 1]: where each word starts
    const float *contributions;              // [width][alphabet][filters]
    int64_t *best_ids;                       // [width][words][filters]: the result
} WindowSearch;

// Fill `best_ids` for one shard of the words.
static void search(const void *job, int shard) {
    // Copy the struct. Otherwise the compiler must assume that each store may change its sizes.
    const WindowSearch w = *(const WindowSearch *)job;
    const Filters filters = {w.width, w.alphabet, w.filters, w.edge, w.contributions};
    for (int64_t n = w.words * shard / w.shards; n < w.words * (shard + 1) / w.shards; n++) {
        const int64_t *word = w.characters + w.offsets[n];
        const int32_t length = (int32_t)(w.offsets[n + 1] - w.offsets[n]);
        for (int64_t next = 0; next < w.filters; next += LANES) {
            const int64_t j = vector_start(next, w.filters);
            mask centres;
            max_activation(filters, word, length, j, &centres);
            for (int64_t place = 0; place < w.width; place++) {
                // In each lane, ids = word[positions], or the edge id if that is outside the word.
                mask positions = centres + (int32_t)(place - w.width / 2);
                mask ids = (int32_t)w.edge + (mask){0};
                for (int32_t at = 0; at < length; at++)
                    ids = ((int32_t)word[at] & (positions == at)) | (ids & (positions != at));
                int64_t *best_ids = w.best_ids + (place * w.words + n) * w.filters + j;
                for (int lane = 0; lane < LANES && lane < w.filters; lane++)
                    best_ids[lane] = ids[lane];
            }
        }
    }
}

void FOR_ISA(find_best_windows)(const WindowSearch *w) {
    in_parallel(search, w, (int)w->shards, (int)w->shards);
}
