// A character CNN's response to a window, for training (char_conv.c) and for tagging (inference.c).
// It needs simd.h. The response is a sum of rows of `terms`, one for each character at its place.

typedef struct {
    int64_t width, alphabet, filters, edge;
    const float *terms;  // [width][alphabet][filters]
} Filters;

// For the filters from `j` on that fit a vector: their highest response, and that window's middle.
INLINE vec highest_response(Filters f, const int64_t *word, int64_t length, int64_t j, mask *best) {
    vec highest = -__builtin_inff() + (vec){0};
    *best = (mask){0};
    for (int64_t centre = 0; centre < length; centre++) {
        vec response = {0};
        for (int64_t place = 0, at = centre - f.width / 2; place < f.width; place++, at++) {
            int64_t row = place * f.alphabet + (at >= 0 && at < length ? word[at] : f.edge);
            response += load(f.terms + row * f.filters + j, f.filters - j);
        }
        mask wins = (response > highest) | (response != response);  // NaN must show
        highest = (vec)(((mask)response & wins) | ((mask)highest & ~wins));
        *best = ((int32_t)centre & wins) | (*best & ~wins);
    }
    return highest;
}
