// A character CNN's convolution and max-pooling, for training (char_conv.c) and for inference
// (inference.c). Include simd.h first.
//
// A window's activation is a sum of rows of `contributions`: one for each character in the window.

typedef struct {
    int64_t width, alphabet, filters;  // the window size, and the numbers of characters and filters
    int64_t edge;                      // the character id that windows see beyond a word's ends
    // [width][alphabet][filters]: what each character adds at each place of a window
    const float *contributions;
} Filters;

// For the LANES filters from `j` on, return the highest activation over the word's windows, without
// the bias. `best` receives the position in the word of each best window's centre.
INLINE vec max_activation(Filters f, const int64_t *word, int64_t length, int64_t j, mask *best) {
    vec highest = -__builtin_inff() + (vec){0};
    *best = (mask){0};
    for (int64_t centre = 0; centre < length; centre++) {
        vec activation = {0};
        for (int64_t place = 0, at = centre - f.width / 2; place < f.width; place++, at++) {
            int64_t row = place * f.alphabet + (at >= 0 && at < length ? word[at] : f.edge);
            activation += load(f.contributions + row * f.filters + j, f.filters - j);
        }
        // A NaN (which differs from itself) always wins, so that it reaches the output.
        mask wins = (activation > highest) | (activation != activation);
        highest = (vec)(((mask)activation & wins) | ((mask)highest & ~wins));
        *best = ((int32_t)centre & wins) | (*best & ~wins);
    }
    return highest;
}
