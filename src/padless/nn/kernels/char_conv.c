// For a character CNN: which window of each word makes each filter respond most.
//
// This finds the winners' rows of `terms`. PyTorch adds them up, and so knows their gradient.
#include "cpu.h"
#include "simd.h"
#include "char_conv.h"

typedef struct {
    int64_t words, width, alphabet, filters, edge, shares;
    const int64_t *characters;  // of all words, end to end
    const int64_t *offsets;     // [words + 1]: where each word starts
    const float *terms;         // [width][alphabet][filters]
    int64_t *winners;           // [width][words][filters]: a character for each place
} Windows;

static void search(const void *job, int share) {
    const Windows w = *(const Windows *)job;  // a copy, or each store might change the sizes
    const Filters filters = {w.width, w.alphabet, w.filters, w.edge, w.terms};
    for (int64_t n = w.words * share / w.shares; n < w.words * (share + 1) / w.shares; n++) {
        const int64_t *word = w.characters + w.offsets[n];
        const int32_t length = (int32_t)(w.offsets[n + 1] - w.offsets[n]);
        for (int64_t next = 0; next < w.filters; next += LANES) {
            const int64_t j = within(next, w.filters);
            mask best;
            highest_response(filters, word, length, j, &best);
            for (int64_t place = 0; place < w.width; place++) {
                mask wanted = best + (int32_t)(place - w.width / 2);
                mask found = (int32_t)w.edge + (mask){0};
                for (int32_t at = 0; at < length; at++)
                    found = ((int32_t)word[at] & (wanted == at)) | (found & (wanted != at));
                int64_t *winners = w.winners + (place * w.words + n) * w.filters + j;
                for (int lane = 0; lane < LANES && lane < w.filters; lane++)
                    winners[lane] = found[lane];
            }
        }
    }
}

void FOR_ISA(find_winners)(const Windows *w) {
    in_parallel(search, w, (int)w->shares, (int)w->shares);
}
