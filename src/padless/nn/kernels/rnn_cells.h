// The LSTM's and the GRU's cell: what happens to one token, after rnn.c has multiplied the previous
// hidden state by the weight. Include simd.h first. `rnn_cells.py` has the same cells in PyTorch.
//
// Below, x is the token's projected input plus bias_ih, and s is weight @ prev_h plus bias_hh. Both
// have a part for each gate. A name such as d_x means the loss's gradient for x.

// The arguments for one direction. `Direction` in rnn_c.py must list its fields in this order.
typedef struct {
    int64_t is_gru;  // 1 for a GRU, and 0 for an LSTM
    int64_t width;   // that of all gates together: 4 * hidden for an LSTM, 3 * hidden for a GRU
    int64_t hidden, steps, tokens, rows, directions;
    int64_t has_state;           // 0 if the initial state is zero, and needs no gradient
    const int64_t *batch_sizes;  // [steps]: how many sentences have a token at each step
    const int64_t *input_rows;   // [tokens]: each token's row of `projected`; NULL for row = token
    const int64_t *output_rows;  // [tokens]: each token's row of `outputs`; NULL for row = token
    const float *weight;         // [width][hidden]: PyTorch's weight_hh
    float *panels;               // scratch space for the rearranged weight (see matmul.h)

    const float *projected;  // [rows][width]: the inputs times PyTorch's weight_ih
    const float *biases;     // [2][width]: bias_ih, then bias_hh
    float *sums;             // [sentences][width]: scratch space for a step's weight @ prev_h
    float *h, *c;            // [sentences][hidden]: the initial state, updated to the final state
    float *outputs;          // [tokens][directions][hidden]

    // What the forward pass saves for the backward pass. NULL if there will be no backward pass.
    float *gates;   // [tokens][width]: after sigmoid and tanh; may share memory with `projected`
    float *prev_h;  // [tokens][hidden]: the hidden state before each token
    float *saved;   // [tokens][hidden]: an LSTM's c before each token, or a GRU's s_n

    const float *d_outputs;  // [tokens][directions][hidden]
    float *d_h, *d_c;        // [sentences][hidden]: for the final state, updated to the initial one
    float *d_gates;          // [tokens][width]: the gradient of x; may overwrite `gates`
    float *d_sums;           // [tokens][width]: the gradient of s; for an LSTM, the same memory
    float *d_projected;      // [rows][width]; NULL if `input_rows` is, as it equals `d_gates`
} Direction;

INLINE int64_t row_of(const int64_t *rows, int64_t token) { return rows ? rows[token] : token; }

// Return the offset of a token's vector in `outputs` or `d_outputs`.
INLINE int64_t output_offset(const Direction *d, int reverse, int64_t token) {
    return (row_of(d->output_rows, token) * d->directions + reverse) * d->hidden;
}

// ---- The LSTM
//
//     i, f, g, o = sigmoid, sigmoid, tanh, sigmoid of (x + s)
//     c = f * prev_c + i * g
//     h = o * tanh(c)

// Compute one token's gates, state and output. `sums` must already hold weight @ prev_h.
INLINE void lstm_forward(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *projected = d->projected + row_of(d->input_rows, token) * d->width;
    const float *bias_ih = d->biases, *bias_hh = d->biases + d->width;
    float *sums = d->sums + sentence * d->width;
    float *h = d->h + sentence * hidden, *c = d->c + sentence * hidden;
    float *gates = d->gates ? d->gates + token * d->width : sums;
    float *output = d->outputs + output_offset(d, reverse, token);
    if (d->gates) {
        memcpy(d->prev_h + token * hidden, h, hidden * sizeof *h);
        memcpy(d->saved + token * hidden, c, hidden * sizeof *c);
    }

    for (int gate = 0; gate < 4; gate++)
        for (int64_t j = gate * hidden, left = hidden; left > 0; j += LANES, left -= LANES) {
            vec bias = load(bias_ih + j, left) + load(bias_hh + j, left);
            vec sum = load(projected + j, left) + bias + load(sums + j, left);
            store(gates + j, gate == 2 ? tanh_of(sum) : sigmoid(sum), left);
        }
    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + hidden + j, left);
        vec g = load(gates + 2 * hidden + j, left), o = load(gates + 3 * hidden + j, left);
        vec new_c = f * load(c + j, left) + i * g, new_h = o * tanh_of(new_c);
        store(c + j, new_c, left);
        store(h + j, new_h, left);
        store(output + j, new_h, left);
    }
}

// Compute one token's d_gates, and carry d_c to the previous token. The caller then updates d_h.
INLINE void lstm_backward(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *gates = d->gates + token * d->width, *prev_c = d->saved + token * hidden;
    const float *d_output = d->d_outputs + output_offset(d, reverse, token);
    const float *later_d_h = d->d_h + sentence * hidden;
    float *later_d_c = d->d_c + sentence * hidden, *d_gates = d->d_gates + token * d->width;

    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        vec i = load(gates + j, left), f = load(gates + hidden + j, left);
        vec g = load(gates + 2 * hidden + j, left), o = load(gates + 3 * hidden + j, left);
        vec old_c = load(prev_c + j, left), tanh_c = tanh_of(f * old_c + i * g);
        vec d_h = load(d_output + j, left) + load(later_d_h + j, left);
        vec d_c = d_h * o * (1.0f - tanh_c * tanh_c) + load(later_d_c + j, left);
        store(d_gates + j, d_c * g * (1.0f - i) * i, left);
        store(d_gates + hidden + j, d_c * old_c * (1.0f - f) * f, left);
        store(d_gates + 2 * hidden + j, d_c * i * (1.0f - g * g), left);
        store(d_gates + 3 * hidden + j, d_h * tanh_c * (1.0f - o) * o, left);
        store(later_d_c + j, d_c * f, left);
    }
}

// ---- The GRU
//
//     r, z = sigmoid of (x_r + s_r), (x_z + s_z)
//     n = tanh(x_n + r * s_n)
//     h = n + z * (prev_h - n)
//
// A GRU has no cell state. But prev_h reaches h directly, and not only through the weight. `d_c`
// carries that direct part of its gradient, so the whole gradient of a hidden state is d_h + d_c.

// Compute one token's gates, state and output. `sums` must already hold weight @ prev_h.
INLINE void gru_forward(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *projected = d->projected + row_of(d->input_rows, token) * d->width;
    const float *bias_ih = d->biases, *bias_hh = d->biases + d->width;
    float *sums = d->sums + sentence * d->width, *h = d->h + sentence * hidden;
    float *gates = d->gates ? d->gates + token * d->width : sums;
    float *output = d->outputs + output_offset(d, reverse, token);
    if (d->gates) memcpy(d->prev_h + token * hidden, h, hidden * sizeof *h);

    for (int64_t j = 0, left = 2 * hidden; left > 0; j += LANES, left -= LANES) {
        vec x = load(projected + j, left) + load(bias_ih + j, left);
        vec s = load(sums + j, left) + load(bias_hh + j, left);
        store(gates + j, sigmoid(x + s), left);
    }
    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        const int64_t j_n = 2 * hidden + j;
        vec r = load(gates + j, left), z = load(gates + hidden + j, left);
        vec x_n = load(projected + j_n, left) + load(bias_ih + j_n, left);
        vec s_n = load(sums + j_n, left) + load(bias_hh + j_n, left);
        vec n = tanh_of(x_n + r * s_n), new_h = n + z * (load(h + j, left) - n);
        store(gates + j_n, n, left);
        if (d->gates) store(d->saved + token * hidden + j, s_n, left);
        store(h + j, new_h, left);
        store(output + j, new_h, left);
    }
}

// Compute one token's d_gates and d_sums, and set d_c. The caller then updates d_h.
INLINE void gru_backward(const Direction *d, int reverse, int64_t sentence, int64_t token) {
    const int64_t hidden = d->hidden;
    const float *gates = d->gates + token * d->width;
    const float *prev_h = d->prev_h + token * hidden, *s_n = d->saved + token * hidden;
    const float *d_output = d->d_outputs + output_offset(d, reverse, token);
    const float *later_d_h = d->d_h + sentence * hidden;
    float *direct_d_h = d->d_c + sentence * hidden;
    float *d_gates = d->d_gates + token * d->width, *d_sums = d->d_sums + token * d->width;

    for (int64_t j = 0, left = hidden; left > 0; j += LANES, left -= LANES) {
        vec r = load(gates + j, left), z = load(gates + hidden + j, left);
        vec n = load(gates + 2 * hidden + j, left);
        vec d_h = load(d_output + j, left) + load(later_d_h + j, left) + load(direct_d_h + j, left);
        vec d_n = (d_h - d_h * z) * (1.0f - n * n);
        vec d_r = d_n * load(s_n + j, left) * (1.0f - r) * r;
        vec d_z = d_h * (load(prev_h + j, left) - n) * (1.0f - z) * z;
        store(d_gates + j, d_r, left);
        store(d_gates + hidden + j, d_z, left);
        store(d_gates + 2 * hidden + j, d_n, left);
        store(d_sums + j, d_r, left);
        store(d_sums + hidden + j, d_z, left);
        store(d_sums + 2 * hidden + j, d_n * r, left);
        store(direct_d_h + j, d_h * z, left);
    }
}
