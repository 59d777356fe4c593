// For a character CNN: which window of each word makes each filter respond most.
//
// A window's response is a sum of rows of `terms`, one for each of its characters at its place.
// This finds the winners' rows. PyTorch adds them up again, and so knows their gradient.
#include "vector.h"

typedef struct {
    int64_t words, width, alphabet, filters, edge;
    const int64_t *characters;  // of all words, end to end
    const int64_t *offsets;     // [words + 1]: where each word starts
    const float *terms;         // [width][alphabet][filters]
    int64_t *winners;           // [width][words][filters]: a character for each place
} Windows;

INLINE int64_t character_at(const Windows *w, int64_t word, int64_t centre, int64_t place) {
    int64_t at = w->offsets[word] + centre + place - w->width / 2;
    return at >= w->offsets[word] && at < w->offsets[word + 1] ? w->characters[at] : w->edge;
}

void find_winners(const Windows *given) {
    const Windows copy = *given, *w = &copy;  // or each store might change the sizes, for all C knows
    for (int64_t word = 0; word < w->words; word++)
        for (int64_t j = 0, left = w->filters; left > 0; j += LANES, left -= LANES) {
            vec highest = -__builtin_inff() + (vec){0};
            mask best = {0};
            for (int32_t centre = 0; centre < w->offsets[word + 1] - w->offsets[word]; centre++) {
                vec response = {0};
                for (int64_t place = 0; place < w->width; place++) {
                    int64_t row = place * w->alphabet + character_at(w, word, centre, place);
                    response += load(w->terms + row * w->filters + j, left);
                }
                mask wins = (response > highest) | (response != response);  // NaN must show
                highest = (vec)(((mask)response & wins) | ((mask)highest & ~wins));
                best = (centre & wins) | (best & ~wins);
            }
            for (int64_t place = 0; place < w->width; place++)
                for (int lane = 0; lane < LANES && lane < left; lane++)
                    w->winners[(place * w->words + word) * w->filters + j + lane] =
                        character_at(w, word, best[lane], place);
        }
}
