// Where rows lie among a sparse matrix's sorted entries.
//
// A binary search in a large array waits for memory at nearly every step. So a group of searches
// takes each step together, and their waits overlap.
#include <stdint.h>

#include "machine.h"

#define GROUP 64

// For each wanted number, count the smaller ones in ordered[0], ordered[stride], and so on.
void FOR_ISA(count_smaller)(const int64_t *ordered, int64_t size, int64_t stride,
                            const int64_t *wanted, int64_t count, int64_t *smaller) {
    for (int64_t first = 0; first < count; first += GROUP) {
        const int64_t end = first + GROUP < count ? first + GROUP : count;
        for (int64_t n = first; n < end; n++) smaller[n] = 0;
        // Each answer is from smaller[n] to smaller[n] + left.
        for (int64_t left = size; left;) {
            const int64_t half = (left + 1) / 2;
            left -= half;
            for (int64_t n = first; n < end; n++) {
                smaller[n] += half * (ordered[(smaller[n] + half - 1) * stride] < wanted[n]);
                if (left) __builtin_prefetch(ordered + (smaller[n] + (left - 1) / 2) * stride);
            }
        }
    }
}
