// SIMD vectors of floats, and activation functions on them.
//
// A vector has LANES floats: as many as a register holds in the instruction set being compiled for.
// GCC and Clang let vectors use the operators of a float, and turn those into SIMD instructions.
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

// Comparing two `vec`s gives a `mask`, with all bits set in the lanes where the comparison is true.
// A cast between these three types keeps the bits unchanged.
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t mask __attribute__((vector_size(4 * LANES)));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));

// Load a vector from a row in which `left` floats remain. Lanes past the row's end are zero.
INLINE vec load(const float *from, int64_t left) {
    vec full, partial = {0};
    if (left >= LANES) {
        memcpy(&full, from, sizeof full);
        return full;
    }
    for (int lane = 0; lane < left; lane++) partial[lane] = from[lane];
    return partial;
}

// Store a vector in a row in which `left` floats remain. Lanes past the row's end are dropped.
INLINE void store(float *to, vec values, int64_t left) {
    if (left >= LANES) memcpy(to, &values, sizeof values);
    else for (int lane = 0; lane < left; lane++) to[lane] = values[lane];
}

// Return where to load the vector for offset `j` of a row of `size` floats. A partial vector is
// slow to load, so the row's last vector is shifted back to overlap the previous one, if any.
INLINE int64_t vector_start(int64_t j, int64_t size) {
    return j && j + LANES > size ? size - LANES : j;
}

INLINE void add(float *restrict to, const float *restrict from, int64_t size) {
    for (int64_t j = 0; j < size; j++) to[j] += from[j];
}

// Return `values`, with `by` in the lanes where the mask is set. A comparison with NaN is false, so
// the callers' masks never replace a NaN.
INLINE vec replace(vec values, mask where, float by) {
    return (vec)(((mask)values & ~where) | ((mask)(by + (vec){0}) & where));
}

// Clamp to [-limit, limit], but keep NaN. The order of the arguments matters, since the min and max
// instructions return their second argument if it is NaN.
INLINE vec clamp(vec x, float limit) {
#if defined(__AVX512F__) && LANES == 16
    return _mm512_min_ps(_mm512_set1_ps(limit), _mm512_max_ps(_mm512_set1_ps(-limit), x));
#elif defined(__AVX2__) && LANES == 8
    return _mm256_min_ps(_mm256_set1_ps(limit), _mm256_max_ps(_mm256_set1_ps(-limit), x));
#else
    return replace(replace(x, x < -limit, -limit), x > limit, limit);
#endif
}

// Return the larger of each pair of lanes, or `a` if one of them is NaN.
INLINE vec maximum(vec a, vec b) {
    mask is_larger = b > a;
    return (vec)(((mask)a & ~is_larger) | ((mask)b & is_larger));
}

// With x = n ln 2 + r, e^x is 2^n e^r. Return e^r - 1, from a short Taylor series, and set `power`
// to 2^n, which is written directly into a float's exponent bits. |x| must be at most 87.
INLINE vec exp_in_parts(vec x, vec *power) {
    const float shift = 0x1.8p23f;  // Adding this rounds to an integer, left in the low bits.
    vec shifted = x * 1.44269504f + shift, n = shifted - shift;  // n = round(x / ln 2)
    *power = (vec)(((bits)shifted + 127) << 23);
    vec r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;  // ln 2 in two parts, for precision
    vec tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
    return r + r * r * (1.0f / 2 + r * (1.0f / 6 + r * tail));
}

// Return e^x - 1, which keeps its precision near x = 0. First x is clamped to `limit`, at most 87.
INLINE vec exp_minus_1(vec x, float limit) {
    vec power, series = exp_in_parts(clamp(x, limit), &power);
    return power * series + (power - 1.0f);
}

// Return e^x for x <= 0. Below e^-60 the result is 0, since products of such tiny numbers would be
// denormal, and some CPUs are a hundred times slower on those.
INLINE vec exp_of_negative(vec x) {
    vec power, series = exp_in_parts(clamp(x, 60.0f), &power);
    return replace(power * series + power, x < -60.0f, 0.0f);
}

// Return 1 + e^-x, which is 1 / sigmoid(x).
INLINE vec sigmoid_divisor(vec x) { return 2.0f + exp_minus_1(-x, 87.0f); }

INLINE vec sigmoid(vec x) { return replace(1.0f / sigmoid_divisor(x), x < -87.0f, 0.0f); }

INLINE vec tanh_of(vec x) {
    vec e = exp_minus_1(x + x, 87.0f);
    return e / (e + 2.0f);
}

// Return sigmoid(gate) * tanh(x) with a single division, since divisions are slow. Clamping 2x to
// 20 loses nothing, as tanh rounds to 1 beyond x = 10. It keeps `e` small, so that the divisor
// overflows only where the result is nearly 0.
INLINE vec sigmoid_times_tanh(vec gate, vec x) {
    vec e = exp_minus_1(x + x, 20.0f);
    return e / ((e + 2.0f) * sigmoid_divisor(gate));
}
