// Decoding a batch's logits (`scores`) into its best tags and entities, and their probabilities.
//
// `crf.py` and `transitions.py` are the same algorithms in PyTorch. Here, forward-backward sums
// plain probabilities, rescaled at each token, instead of working in log space. If a sum nearly
// underflows, the sentence gets a NaN, and the caller finds its probabilities in log space.
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "cpu.h"

#define MIN_PROBABILITY 1e-150  // A smaller forward probability counts as underflow.

// A tagging scheme such as BIO lets any tag that may end a sentence be followed by any tag that may
// start one. Its few other legal transitions, such as B-PER to I-PER, are the `links`. With them, a
// step takes time linear in the tags. `links` is NULL if every transition has its own score.
typedef struct {
    int64_t tags, num_links;
    const float *transitions;      // [2][tags + 1][tags + 1]: the scores, then their transpose
    const float *exp_transitions;  // the same shape: exp of each score
    const int64_t *links;          // [num_links][2]: from, to
    const int64_t *type_of;        // [tags]: each tag's entity type, or -1 outside an entity
    const uint8_t *breaks;         // [tags][tags]: [a][b] is 1 unless b continues a's entity
} Crf;

typedef struct {
    int64_t sentences, tags;
    int64_t longest;         // the length of the longest sentence
    int64_t shards;          // the work is split among this many threads
    const Crf *crf;          // NULL if each token's tag is independent of the others
    const int64_t *offsets;  // [sentences + 1]: where each sentence starts; none is empty
    const float *scores;     // [tokens][tags]
    double *scratch;         // [shards][3 * longest + 2][tags]
    int64_t *best;           // [2][tokens]: the tag; the length of the entity starting here, or 0
    float *probabilities;    // [2][tokens]: of that tag; of that entity
} Job;

// Return the [tags] transitions out of `tag`, or with `reverse` those into `tag`. Tag -1 stands for
// the sentence's boundary, so it gives the start scores, or with `reverse` the end scores.
static const float *row(const Crf *c, const float *matrices, int reverse, int64_t tag) {
    return matrices + (reverse * (c->tags + 1) + tag + 1) * (c->tags + 1) + 1;
}

static double larger(double a, double b) { return a > b ? a : b; }

// Take a Viterbi step: out[b] is the maximum over a of in[a] + transitions[a][b].
static void max_step(const Crf *c, const double *restrict in, double *restrict out) {
    const int64_t tags = c->tags;
    if (c->links) {
        const float *start = row(c, c->transitions, 0, -1), *end = row(c, c->transitions, 1, -1);
        double ended = -INFINITY;  // the best path whose last tag may end a sentence
        for (int64_t a = 0; a < tags; a++) ended = larger(in[a] + end[a], ended);
        for (int64_t b = 0; b < tags; b++) out[b] = ended + start[b];
        for (const int64_t *link = c->links; link < c->links + 2 * c->num_links; link += 2)
            out[link[1]] = larger(in[link[0]], out[link[1]]);
        return;
    }
    for (int64_t b = 0; b < tags; b++) out[b] = -INFINITY;
    for (int64_t a = 0; a < tags; a++) {
        const float *transitions = row(c, c->transitions, 0, a);
        for (int64_t b = 0; b < tags; b++) out[b] = larger(in[a] + transitions[b], out[b]);
    }
}

// Take a step of forward-backward: out[b] is the sum over a of in[a] * exp_transitions[a][b].
// With `reverse`, the step goes from a token to the previous token.
static void sum_step(const Crf *c, int reverse, const double *restrict in, double *restrict out) {
    const int64_t tags = c->tags;
    if (c->links) {
        const float *start = row(c, c->exp_transitions, reverse, -1),
                    *end = row(c, c->exp_transitions, !reverse, -1);
        double ended = 0;  // all paths whose last tag may end a sentence
        for (int64_t a = 0; a < tags; a++) ended += in[a] * end[a];
        for (int64_t b = 0; b < tags; b++) out[b] = ended * start[b];
        for (const int64_t *link = c->links; link < c->links + 2 * c->num_links; link += 2)
            out[link[!reverse]] += in[link[reverse]];
        return;
    }
    for (int64_t b = 0; b < tags; b++) out[b] = 0;
    for (int64_t a = 0; a < tags; a++) {
        const float *exp_transitions = row(c, c->exp_transitions, reverse, a);
        for (int64_t b = 0; b < tags; b++) out[b] += in[a] * exp_transitions[b];
    }
}

// Write one sentence's best tags to `best`. `paths` is scratch space of [length][tags].
static void viterbi(const Crf *c, const float *scores, int64_t length, double *paths,
                    int64_t *best) {
    const int64_t tags = c->tags;
    for (int64_t t = 0; t < length; t++) {
        double *here = paths + t * tags;
        if (t) max_step(c, here - tags, here);
        else for (int64_t b = 0; b < tags; b++) here[b] = row(c, c->transitions, 0, -1)[b];
        for (int64_t b = 0; b < tags; b++) here[b] += scores[t * tags + b];
    }
    // Backtrack from the sentence's end (tag -1): choose each tag given the tag after it.
    for (int64_t t = length - 1, tag = -1; t >= 0; t--) {
        const float *into_next = row(c, c->transitions, 1, tag);
        double highest = -INFINITY;
        tag = 0;
        for (int64_t a = 0; a < tags; a++)
            if (paths[t * tags + a] + into_next[a] > highest)
                highest = paths[t * tags + a] + into_next[a], tag = a;
        best[t] = tag;
    }
}

// Forward-backward's arrays for one sentence. The first three are [length][tags], and are scaled so
// that alpha * beta is a tag's marginal probability.
typedef struct {
    double *emission;  // exp of the tag's logit
    double *alpha;     // all paths from the sentence's start to this tag, including its emission
    double *beta;      // all paths from this tag to the sentence's end, excluding its emission
    double *temp;      // [2][tags]: scratch space
} Paths;

static int64_t argmax(const float *scores, int64_t tags) {
    int64_t best = 0;
    float highest = scores[0];
    for (int64_t b = 1; b < tags; b++)
        if (scores[b] > highest) highest = scores[b], best = b;
    return best;
}

// Fill `p` and return 1. Return 0 if there is no legal path, if there is a NaN, or if a path's
// probability underflows, since later logits could still make that path the most probable.
static int forward_backward(const Crf *c, const float *scores, int64_t length, Paths p) {
    const int64_t tags = c->tags, last = (length - 1) * tags;
    for (int64_t at = 0; at <= last; at += tags) {
        double *emission = p.emission + at, *alpha = p.alpha + at, sum = 0;
        const double highest = scores[at + argmax(scores + at, tags)];
        if (at) sum_step(c, 0, alpha - tags, alpha);
        else for (int64_t b = 0; b < tags; b++) alpha[b] = row(c, c->exp_transitions, 0, -1)[b];
        for (int64_t b = 0; b < tags; b++) emission[b] = exp(scores[at + b] - highest);
        for (int64_t b = 0; b < tags; b++) {
            if (alpha[b] * emission[b] < MIN_PROBABILITY && alpha[b] && scores[at + b] != -INFINITY)
                return 0;
            alpha[b] *= emission[b];
            sum += alpha[b];
        }
        if (!(sum > 0)) return 0;
        const double scale = 1 / sum;
        for (int64_t b = 0; b < tags; b++) {
            alpha[b] *= scale;
            // An unreachable tag gets 0, since `beta` could otherwise overflow through that tag.
            emission[b] *= alpha[b] ? scale : 0;
        }
    }

    const float *end = row(c, c->exp_transitions, 1, -1);
    double sum = 0;
    for (int64_t a = 0; a < tags; a++) sum += p.alpha[last + a] * end[a];
    for (int64_t a = 0; a < tags; a++) p.beta[last + a] = end[a] / sum;
    for (int64_t at = last; at; at -= tags) {
        for (int64_t b = 0; b < tags; b++) p.temp[b] = p.emission[at + b] * p.beta[at + b];
        sum_step(c, 1, p.temp, p.beta + at - tags);
    }
    return sum > 0;
}

// Return how much of the previous token's probability `mass` continues its entity into tag `b`.
// `members` lists the `count` tags of the entity's type, and `emission` is the current token's row.
static double continuing(const Crf *c, const int64_t *members, int64_t count, const double *mass,
                         const double *emission, int64_t b) {
    double sum = 0;
    for (const int64_t *a = members; a < members + count; a++)
        if (!c->breaks[*a * c->tags + b]) sum += mass[*a] * row(c, c->exp_transitions, 0, *a)[b];
    return sum * emission[b];
}

// Return the probability that the tokens `start` to `end` - 1 are exactly one entity of `type`.
// Take the paths with this type at `start`, and subtract those whose entity began earlier. Follow
// the entity to its last token, and subtract the paths that continue it. Only the few tags of this
// type are visited.
static double entity_probability(const Crf *c, Paths p, int64_t length, int64_t type, int64_t start,
                                 int64_t end) {
    const int64_t tags = c->tags;
    int64_t members[tags], count = 0;
    for (int64_t b = 0; b < tags; b++)
        if (c->type_of[b] == type) members[count++] = b;

    double *mass = p.temp, *next = p.temp + tags, sum = 0;
    for (int64_t n = 0, at = start * tags; n < count; n++) {
        const int64_t b = members[n];
        mass[b] = p.alpha[at + b];
        if (start)
            mass[b] -= continuing(c, members, count, p.alpha + at - tags, p.emission + at, b);
    }
    for (int64_t at = (start + 1) * tags; at < end * tags; at += tags) {
        for (int64_t n = 0; n < count; n++)
            next[members[n]] = continuing(c, members, count, mass, p.emission + at, members[n]);
        for (int64_t n = 0; n < count; n++) mass[members[n]] = next[members[n]];
    }
    for (int64_t n = 0, at = end * tags; n < count; n++) {
        const int64_t b = members[n];
        sum += mass[b] * p.beta[at - tags + b];
        if (end < length)
            sum -= continuing(c, members, count, mass, p.emission + at, b) * p.beta[at + b];
    }
    return larger(sum, 0);
}

// Decode one shard of the sentences with the transitions: tags, entities and their probabilities.
static void decode_sentences(const void *argument, int shard) {
    const Job *job = argument;
    const Crf *c = job->crf;
    const int64_t tags = c->tags, size = job->longest * tags, tokens = job->offsets[job->sentences];
    double *scratch = job->scratch + shard * (3 * size + 2 * tags);
    const Paths p = {scratch, scratch + size, scratch + 2 * size, scratch + 3 * size};

    for (int64_t n = shard; n < job->sentences; n += job->shards) {
        const int64_t first = job->offsets[n], length = job->offsets[n + 1] - first;
        int64_t *best = job->best + first;
        float *probabilities = job->probabilities + first;
        viterbi(c, job->scores + first * tags, length, scratch, best);
        if (!forward_backward(c, job->scores + first * tags, length, p)) {
            probabilities[0] = NAN;
            continue;
        }
        for (int64_t t = 0; t < length; t++)
            probabilities[t] = (float)(p.alpha[t * tags + best[t]] * p.beta[t * tags + best[t]]);
        // Entities go in the second row of each result, which starts `tokens` elements later.
        for (int64_t start = 0, end = 1; start < length; start = end++) {
            const int64_t type = c->type_of[best[start]];
            if (type < 0) continue;
            while (end < length && !c->breaks[best[end - 1] * tags + best[end]]) end++;
            best[tokens + start] = end - start;
            probabilities[tokens + start] =
                (float)entity_probability(c, p, length, type, start, end);
        }
    }
}

// Decode one shard of the tokens without transitions: the argmax, and its softmax probability.
static void decode_tokens(const void *argument, int shard) {
    const Job *job = argument;
    const int64_t tokens = job->offsets[job->sentences], tags = job->tags;
    for (int64_t t = tokens * shard / job->shards; t < tokens * (shard + 1) / job->shards; t++) {
        const float *scores = job->scores + t * tags;
        const int64_t best = job->best[t] = argmax(scores, tags);
        double sum = 0;
        for (int64_t b = 0; b < tags; b++) sum += expf(scores[b] - scores[best]);
        job->probabilities[t] = (float)(1 / sum);
    }
}

// The entry point, whose arguments `Job` describes. A sentence that can't be decoded exactly gets a
// NaN among its tag probabilities. Return 0 if there is no memory.
int64_t FOR_ISA(decode)(const Crf *crf, int64_t tags, const float *scores, const int64_t *offsets,
                        int64_t sentences, int64_t *best, float *probabilities, int64_t threads) {
    const int64_t shards = threads < sentences ? threads : sentences;
    int64_t longest = 0;
    for (int64_t n = 0; crf && n < sentences; n++)
        if (offsets[n + 1] - offsets[n] > longest) longest = offsets[n + 1] - offsets[n];
    double *scratch = malloc(shards * (3 * longest + 2) * tags * sizeof *scratch);
    if (!scratch) return 0;
    const Job job = {sentences, tags, longest, shards, crf, offsets, scores, scratch, best,
                     probabilities};
    in_parallel(crf ? decode_sentences : decode_tokens, &job, (int)shards, (int)threads);
    free(scratch);
    return 1;
}
