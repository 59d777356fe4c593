// Vectors of floats, as wide as the instruction set that this file is compiled for.
// GCC and Clang give them the operators of a float, and turn those into SIMD instructions.
#include <stdint.h>
#include <string.h>
#if defined(__AVX2__)
#include <immintrin.h>
#endif

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4  // SSE2 or NEON
#endif
#endif

#define INLINE static inline __attribute__((always_inline))

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

// `left` floats remain in the row. A row's last vector may be short, and is filled with zeros.
INLINE vec load(const float *from, int64_t left) {
    vec whole, part = {0};
    if (left >= LANES) {
        memcpy(&whole, from, sizeof whole);
        return whole;
    }
    for (int lane = 0; lane < left; lane++) part[lane] = from[lane];
    return part;
}

INLINE void store(float *to, vec values, int64_t left) {
    if (left >= LANES) memcpy(to, &values, sizeof values);
    else for (int lane = 0; lane < left; lane++) to[lane] = values[lane];
}

// A short last vector is slow to load, so it moves back over the one before it.
INLINE int64_t within(int64_t j, int64_t size) { return j && j + LANES > size ? size - LANES : j; }

INLINE void add(float *restrict to, const float *restrict from, int64_t size) {
    for (int64_t j = 0; j < size; j++) to[j] += from[j];
}

// A comparison with NaN is false, so a NaN is never replaced.
INLINE vec replace(vec values, mask where, float by) {
    return (vec)(((mask)values & ~where) | ((mask)(by + (vec){0}) & where));
}

// The instructions answer their second argument if it is NaN.
INLINE vec clamp(vec x, float limit) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_min_ps(_mm512_set1_ps(limit), _mm512_max_ps(_mm512_set1_ps(-limit), x));
#elif defined(__AVX2__) && LANES == 8
    return _mm256_min_ps(_mm256_set1_ps(limit), _mm256_max_ps(_mm256_set1_ps(-limit), x));
#else
    return replace(replace(x, x < -limit, -limit), x > limit, limit);
#endif
}

// e^x - 1, which unlike e^x keeps its precision near 0. With x = n ln 2 + r, e^x is 2^n e^r.
INLINE vec exp_minus_1(vec x, float limit) {
    x = clamp(x, limit);  // at most 87, for 2^n must fit a float
    const float shift = 0x1.8p23f;  // adding it rounds to a whole number, kept in the low bits
    vec shifted = x * 1.44269504f + shift, n = shifted - shift;
    vec power = (vec)(((bits)shifted + 127) << 23);
    vec r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;  // ln 2 in two parts: the first is exact
    vec tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    vec series = r + r * r * (1.0f / 2 + r * (1.0f / 6 + r * tail));  // Taylor's, of e^r - 1
    return power * series + (power - 1.0f);
}

INLINE vec over_sigmoid(vec x) { return 2.0f + exp_minus_1(-x, 87.0f); }

INLINE vec sigmoid(vec x) { return replace(1.0f / over_sigmoid(x), x < -87.0f, 0.0f); }

INLINE vec tanh_of(vec x) {
    vec e = exp_minus_1(x + x, 87.0f);
    return e / (e + 2.0f);
}

// With one division, as those are slow. Beyond 10, tanh rounds to 1; the limit keeps e small, so
// the divisor overflows only where the answer is next to 0.
INLINE vec sigmoid_times_tanh(vec gate, vec x) {
    vec e = exp_minus_1(x + x, 20.0f);
    return e / ((e + 2.0f) * over_sigmoid(gate));
}
