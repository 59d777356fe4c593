// For a character CNN: which window of each word makes each filter respond most.
//
// A window's response is a sum of rows of `terms`, one for each of its characters at its place.
// This finds the winners' rows. PyTorch adds them up again, and so knows their gradient.
#include "machine.h"
#include "vector.h"

typedef struct {
    int64_t words, width, alphabet, filters, edge, shares;
    const int64_t *characters;  // of all words, end to end
    const int64_t *offsets;     // [words + 1]: where each word starts
    const float *terms;         // [width][alphabet][filters]
    int64_t *winners;           // [width][words][filters]: a character for each place
} Windows;

// For the filters from `j` on that fit a vector, the middle of the window that wins.
INLINE mask best_centres(const Windows *w, const int64_t *word, int32_t length, int64_t j) {
    vec highest = -__builtin_inff() + (vec){0};
    mask best = {0};
    for (int32_t centre = 0; centre < length; centre++) {
        vec response = {0};
        for (int64_t place = 0, at = centre - w->width / 2; place < w->width; place++, at++) {
            int64_t row = place * w->alphabet + (at >= 0 && at < length ? word[at] : w->edge);
            response += load(w->terms + row * w->filters + j, w->filters - j);
        }
        mask wins = (response > highest) | (response != response);  // NaN must show
        highest = (vec)(((mask)response & wins) | ((mask)highest & ~wins));
        best = (centre & wins) | (best & ~wins);
    }
    return best;
}

static void search(const void *job, int share) {
    const Windows w = *(const Windows *)job;  // a copy, or each store might change the sizes
    for (int64_t n = w.words * share / w.shares; n < w.words * (share + 1) / w.shares; n++) {
        const int64_t *word = w.characters + w.offsets[n];
        const int32_t length = (int32_t)(w.offsets[n + 1] - w.offsets[n]);
        for (int64_t next = 0; next < w.filters; next += LANES) {
            // A short last vector is slow to load, so it moves back over the one before it.
            int64_t j = next && next + LANES > w.filters ? w.filters - LANES : next;
            mask best = best_centres(&w, word, length, j);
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
