// Finding selected rows among the entries of a sparse COO matrix, which are sorted by row.
//
// A binary search in a large array misses the CPU cache at nearly every step. So a group of
// searches takes each step together, which lets their waits for memory overlap.
#include <stdint.h>

#include "cpu.h"

#define GROUP 64  // the number of binary searches that run together

// Find the entries from starts[n] to ends[n] - 1 of each of the `count` selected `rows`, and return
// their total number. The matrix has `size` entries, and entry e is in row entry_rows[e * stride].
int64_t FOR_ISA(find_rows)(const int64_t *entry_rows, int64_t size, int64_t stride,
                           const int64_t *rows, int64_t count, int64_t *starts, int64_t *ends) {
    int64_t total = 0;
    for (int64_t first = 0; first < count; first += GROUP) {
        const int64_t end = first + GROUP < count ? first + GROUP : count;
        for (int64_t n = first; n < end; n++) starts[n] = 0;
        // Invariant: the row's first entry is between starts[n] and starts[n] + left.
        for (int64_t left = size; left;) {
            const int64_t half = (left + 1) / 2;
            left -= half;
            for (int64_t n = first; n < end; n++) {
                starts[n] += half * (entry_rows[(starts[n] + half - 1) * stride] < rows[n]);
                __builtin_prefetch(entry_rows + (starts[n] + left / 2) * stride);
            }
        }
        // A linear scan finds each row's end. That costs no more than copying the row, as the
        // caller is about to do.
        for (int64_t n = first; n < end; n++) {
            int64_t entry = starts[n];
            while (entry < size && entry_rows[entry * stride] == rows[n]) entry++;
            ends[n] = entry;
            total += entry - starts[n];
        }
    }
    return total;
}

// Expand the ranges from `find_rows`: write each entry's index, and the n of its range.
void FOR_ISA(list_entries)(const int64_t *starts, const int64_t *ends, int64_t count,
                           int64_t *entries, int64_t *new_rows) {
    for (int64_t n = 0; n < count; n++)
        for (int64_t entry = starts[n]; entry < ends[n]; entry++)
            *entries++ = entry, *new_rows++ = n;
}
