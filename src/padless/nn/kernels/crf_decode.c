// From a batch's scores to its best tags and entities, and their probabilities.
//
// `crf.py` and `transitions.py` are the same in PyTorch. Sums over paths are plain numbers here, not
// logarithms, and are scaled at each token. If one gets too small for that, the call says so.
#include <math.h>
#include <stdint.h>

#include "cpu.h"

#define SMALLEST 1e-150

typedef struct {
    int64_t tags, count;
    const float *moves;      // [2][tags + 1][tags + 1]: the transitions, then their transpose
    const float *weights;    // likewise: e to the power of each
    const int64_t *links;    // [count][2]: see `within_entity_transitions`; NULL if every move has its own score
    const int64_t *type_of;  // [tags]: -1 outside an entity
    const uint8_t *breaks;   // [tags][tags]: the second doesn't go on with the first one's entity
} Chain;

typedef struct {
    int64_t sentences, tags, longest, shares;
    const Chain *chain;      // NULL if each token stands by itself
    const int64_t *offsets;  // [sentences + 1]: where each starts; none is empty
    const float *scores;     // [tokens][tags]
    double *room;            // [shares][3 * longest + 2][tags]
    int64_t *best;           // [2][tokens]: its tag; the length of the entity that it starts, or 0
    float *probabilities;    // [2][tokens]: of that tag; of that entity
} Job;

// The moves out of a tag (or, in `way` 1, into it), by the other tag. Tag -1 is the edge.
static const float *row(const Chain *c, const float *matrices, int way, int64_t tag) {
    return matrices + (way * (c->tags + 1) + tag + 1) * (c->tags + 1) + 1;
}

static double larger(double a, double b) { return a > b ? a : b; }

// out[b] is the best of in[a] + moves[a][b].
static void carry_best(const Chain *c, const double *restrict in, double *restrict out) {
    const int64_t tags = c->tags;
    if (c->links) {
        const float *start = row(c, c->moves, 0, -1), *end = row(c, c->moves, 1, -1);
        double free = -INFINITY;
        for (int64_t a = 0; a < tags; a++) free = larger(in[a] + end[a], free);
        for (int64_t b = 0; b < tags; b++) out[b] = free + start[b];
        for (const int64_t *link = c->links; link < c->links + 2 * c->count; link += 2)
            out[link[1]] = larger(in[link[0]], out[link[1]]);
        return;
    }
    for (int64_t b = 0; b < tags; b++) out[b] = -INFINITY;
    for (int64_t a = 0; a < tags; a++) {
        const float *moves = row(c, c->moves, 0, a);
        for (int64_t b = 0; b < tags; b++) out[b] = larger(in[a] + moves[b], out[b]);
    }
}

// out[b] is the sum of in[a] * weights[a][b]. `way` 1 goes from a sentence's end to its start.
static void carry_sum(const Chain *c, int way, const double *restrict in, double *restrict out) {
    const int64_t tags = c->tags;
    if (c->links) {
        const float *start = row(c, c->weights, way, -1), *end = row(c, c->weights, !way, -1);
        double free = 0;
        for (int64_t a = 0; a < tags; a++) free += in[a] * end[a];
        for (int64_t b = 0; b < tags; b++) out[b] = free * start[b];
        for (const int64_t *link = c->links; link < c->links + 2 * c->count; link += 2)
            out[link[!way]] += in[link[way]];
        return;
    }
    for (int64_t b = 0; b < tags; b++) out[b] = 0;
    for (int64_t a = 0; a < tags; a++) {
        const float *weights = row(c, c->weights, way, a);
        for (int64_t b = 0; b < tags; b++) out[b] += in[a] * weights[b];
    }
}

static void viterbi(const Chain *c, const float *scores, int64_t length, double *paths,
                    int64_t *best) {
    const int64_t tags = c->tags;
    for (int64_t t = 0; t < length; t++) {
        double *here = paths + t * tags;
        if (t) carry_best(c, here - tags, here);
        else for (int64_t b = 0; b < tags; b++) here[b] = row(c, c->moves, 0, -1)[b];
        for (int64_t b = 0; b < tags; b++) here[b] += scores[t * tags + b];
    }
    for (int64_t t = length - 1, tag = -1; t >= 0; best[t--] = tag) {
        const float *onward = row(c, c->moves, 1, tag);
        double highest = -INFINITY;
        tag = 0;
        for (int64_t a = 0; a < tags; a++)
            if (paths[t * tags + a] + onward[a] > highest)
                highest = paths[t * tags + a] + onward[a], tag = a;
    }
}

// Each is [length][tags], scaled so that up_to * after is a tag's probability.
typedef struct {
    double *own;    // e to the power of the tag's score
    double *up_to;  // all paths from the start to this tag, with it
    double *after;  // all paths from this tag to the end, without it
    double *spare;  // [2][tags]
} Paths;

static int64_t highest_of(const float *scores, int64_t tags) {
    int64_t best = 0;
    float highest = scores[0];
    for (int64_t b = 1; b < tags; b++)
        if (scores[b] > highest) highest = scores[b], best = b;
    return best;
}

// Returns 0 if a path that may yet win was lost to rounding, or if there is no path, or NaN.
static int forward_backward(const Chain *c, const float *scores, int64_t length, Paths p) {
    const int64_t tags = c->tags, last = (length - 1) * tags;
    for (int64_t at = 0; at <= last; at += tags) {
        double *own = p.own + at, *up_to = p.up_to + at, sum = 0;
        const double highest = scores[at + highest_of(scores + at, tags)];
        if (at) carry_sum(c, 0, up_to - tags, up_to);
        else for (int64_t b = 0; b < tags; b++) up_to[b] = row(c, c->weights, 0, -1)[b];
        for (int64_t b = 0; b < tags; b++) own[b] = exp(scores[at + b] - highest);
        for (int64_t b = 0; b < tags; b++) {
            if (up_to[b] * own[b] < SMALLEST && up_to[b] && scores[at + b] != -INFINITY) return 0;
            up_to[b] *= own[b];
            sum += up_to[b];
        }
        if (!(sum > 0)) return 0;
        const double scale = 1 / sum;
        for (int64_t b = 0; b < tags; b++) {
            up_to[b] *= scale;
            own[b] *= up_to[b] ? scale : 0;  // or `after` could overflow where no path leads
        }
    }

    const float *end = row(c, c->weights, 1, -1);
    double sum = 0;
    for (int64_t a = 0; a < tags; a++) sum += p.up_to[last + a] * end[a];
    for (int64_t a = 0; a < tags; a++) p.after[last + a] = end[a] / sum;
    for (int64_t at = last; at; at -= tags) {
        for (int64_t b = 0; b < tags; b++) p.spare[b] = p.own[at + b] * p.after[at + b];
        carry_sum(c, 1, p.spare, p.after + at - tags);
    }
    return sum > 0;
}

// An entity of one type goes on to token t. These are the paths that reach its tag b so.
static double going_on(const Chain *c, const int64_t *members, int64_t count, const double *mass,
                       const double *own, int64_t b) {
    double sum = 0;
    for (const int64_t *a = members; a < members + count; a++)
        if (!c->breaks[*a * c->tags + b]) sum += mass[*a] * row(c, c->weights, 0, *a)[b];
    return sum * own[b];
}

// Of the paths with this type at `start`, take away those that had the entity before it, follow
// the rest to `end`, and take away those that go on. Only the type's own few tags take part.
static double probability_of(const Chain *c, Paths p, int64_t length, int64_t type, int64_t start,
                             int64_t end) {
    const int64_t tags = c->tags;
    int64_t members[tags], count = 0;
    for (int64_t b = 0; b < tags; b++)
        if (c->type_of[b] == type) members[count++] = b;

    double *mass = p.spare, *next = p.spare + tags, sum = 0;
    for (int64_t n = 0, at = start * tags; n < count; n++) {
        const int64_t b = members[n];
        mass[b] = p.up_to[at + b];
        if (start) mass[b] -= going_on(c, members, count, p.up_to + at - tags, p.own + at, b);
    }
    for (int64_t at = (start + 1) * tags; at < end * tags; at += tags) {
        for (int64_t n = 0; n < count; n++)
            next[members[n]] = going_on(c, members, count, mass, p.own + at, members[n]);
        for (int64_t n = 0; n < count; n++) mass[members[n]] = next[members[n]];
    }
    for (int64_t n = 0, at = end * tags; n < count; n++) {
        const int64_t b = members[n];
        sum += mass[b] * p.after[at - tags + b];
        if (end < length) sum -= going_on(c, members, count, mass, p.own + at, b) * p.after[at + b];
    }
    return larger(sum, 0);
}

static void whole_sentences(const void *argument, int share) {
    const Job *job = argument;
    const Chain *c = job->chain;
    const int64_t tags = c->tags, size = job->longest * tags, tokens = job->offsets[job->sentences];
    double *room = job->room + share * (3 * size + 2 * tags);
    const Paths p = {room, room + size, room + 2 * size, room + 3 * size};

    for (int64_t n = share; n < job->sentences; n += job->shares) {
        const int64_t first = job->offsets[n], length = job->offsets[n + 1] - first;
        int64_t *best = job->best + first;
        float *probabilities = job->probabilities + first;
        viterbi(c, job->scores + first * tags, length, room, best);
        if (!forward_backward(c, job->scores + first * tags, length, p)) {
            probabilities[0] = NAN;
            continue;
        }
        for (int64_t t = 0; t < length; t++)
            probabilities[t] = (float)(p.up_to[t * tags + best[t]] * p.after[t * tags + best[t]]);
        for (int64_t start = 0, end = 1; start < length; start = end++) {
            const int64_t type = c->type_of[best[start]];
            if (type < 0) continue;
            while (end < length && !c->breaks[best[end - 1] * tags + best[end]]) end++;
            best[tokens + start] = end - start;
            probabilities[tokens + start] = (float)probability_of(c, p, length, type, start, end);
        }
    }
}

static void single_tokens(const void *argument, int share) {
    const Job *job = argument;
    const int64_t tokens = job->offsets[job->sentences], tags = job->tags;
    for (int64_t t = tokens * share / job->shares; t < tokens * (share + 1) / job->shares; t++) {
        const float *scores = job->scores + t * tags;
        const int64_t best = job->best[t] = highest_of(scores, tags);
        double sum = 0;
        for (int64_t b = 0; b < tags; b++) sum += expf(scores[b] - scores[best]);
        job->probabilities[t] = (float)(1 / sum);
    }
}

// A sentence that has no exact answer here gets NaN among its tags' probabilities.
void FOR_ISA(decode)(const Job *job, int64_t threads) {
    in_parallel(job->chain ? whole_sentences : single_tokens, job, (int)job->shares, (int)threads);
}
