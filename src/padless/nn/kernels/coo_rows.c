// Where rows lie among a COO matrix's entries, which are sorted by row.
//
// A binary search in a large array waits for memory at nearly every step. So a group of searches
// takes each step together, and their waits overlap.
#include <stdint.h>

#include "cpu.h"

#define GROUP 64

// Entry e is in row ordered[e * stride]. Returns how many entries the wanted rows have in all.
int64_t FOR_ISA(find_rows)(const int64_t *ordered, int64_t size, int64_t stride,
                           const int64_t *wanted, int64_t count, int64_t *starts, int64_t *ends) {
    int64_t total = 0;
    for (int64_t first = 0; first < count; first += GROUP) {
        const int64_t end = first + GROUP < count ? first + GROUP : count;
        for (int64_t n = first; n < end; n++) starts[n] = 0;
        for (int64_t left = size; left;) {  // each answer is from starts[n] to starts[n] + left
            const int64_t half = (left + 1) / 2;
            left -= half;
            for (int64_t n = first; n < end; n++) {
                starts[n] += half * (ordered[(starts[n] + half - 1) * stride] < wanted[n]);
                __builtin_prefetch(ordered + (starts[n] + left / 2) * stride);
            }
        }
        // The row is about to be copied, so walking to its end costs no more than that.
        for (int64_t n = first; n < end; n++) {
            int64_t entry = starts[n];
            while (entry < size && ordered[entry * stride] == wanted[n]) entry++;
            ends[n] = entry;
            total += entry - starts[n];
        }
    }
    return total;
}

// Every entry of those rows, and which of them it is in.
void FOR_ISA(list_entries)(const int64_t *starts, const int64_t *ends, int64_t count,
                           int64_t *entries, int64_t *owners) {
    for (int64_t n = 0; n < count; n++)
        for (int64_t entry = starts[n]; entry < ends[n]; entry++) *entries++ = entry, *owners++ = n;
}
