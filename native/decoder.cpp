// A Llama-style decoder, all of its layers in one call, with weights of 16 or 8 bits.
//
// Decoding is bound by reading the weights. They are packed in the order of use, so each thread
// reads one stream, once, for all the rows of a batch. A row's arithmetic never depends on the
// other rows or on the number of threads, so a batch gives each row the bits that it gets alone.
//
// Every thread runs each function that takes a `Team`, and does its share of the work.

#include <cmath>

#include "simd.h"
#include "threads.h"

namespace {

constexpr int PANEL = 2 * LANES;         // outputs that are summed together
constexpr int TILE = LANES > 8 ? 8 : 4;  // rows that are summed together: what the registers hold
constexpr int GROUP = 64;                // inputs that share a quantisation scale
constexpr int PREFETCH = 4096;           // bytes of weights that are requested before their use

// Matrix products

constexpr int words_in_group(int bits) { return GROUP * bits / 32 + (bits < 16); }

// One group of one row's inputs, in the form that the weights' width calls for.
struct InputGroup {
    union {
        float floats[GROUP];
        int8_t levels[GROUP];
        int32_t words[GROUP];  // of four levels, or of two bf16 numbers
    };
    float scale, sum;
    int32_t centring;  // what taking 128 off every weight takes off the dot product
};

void prepare_group(InputGroup& group, const float* inputs, int count, int bits) {
    float x[GROUP] = {};
    std::copy_n(inputs, count, x);
    if (bits == 16) {
#if HAS_BF16
        for (int i = 0; i < GROUP; i += 2 * LANES)
            store_bf16(group.words + i / 2, load(x + i), load(x + i + LANES));
#else
        std::copy_n(x, GROUP, group.floats);
#endif
        return;
    }
    float largest = 1e-20f;
    for (float value : x) largest = std::max(largest, std::fabs(value));
    int total = 0;
    for (int i = 0; i < GROUP; i++)
        total += group.levels[i] = std::nearbyint(x[i] * (127 / largest));
    group.scale = largest / 127;
    group.sum = group.scale * total;
    group.centring = 128 * total;
}

inline Floats add_bf16_word(Floats sum, Ints weights, const InputGroup& inputs, int word) {
#if HAS_BF16
    return dot_bf16(sum, weights, broadcast(inputs.words[word]));
#else
    sum += low_bf16(weights) * inputs.floats[2 * word];
    return sum + high_bf16(weights) * inputs.floats[2 * word + 1];
#endif
}

// Vector `v` of a word's two. Where both are only half of a cache line, one request is enough.
inline Ints load_and_prefetch(const Ints* weights, int v) {
    if (v == 0 || LANES > 4) __builtin_prefetch((const char*)(weights + v) + PREFETCH);
    return weights[v];
}

#define EACH_SUM(r, v) UNROLL for (int r = 0; r < ROWS; r++) UNROLL for (int v = 0; v < 2; v++)

// Adds one group's part of the product to the sums of a tile.
template <int BITS, int ROWS>
inline void add_group(const Ints* weights, const InputGroup* inputs, Floats (&sums)[ROWS][2]) {
    if constexpr (BITS == 16) {
        for (int word = 0; word < GROUP / 2; word++, weights += 2) {
            Ints w[2] = {load_and_prefetch(weights, 0), load_and_prefetch(weights, 1)};
            EACH_SUM(r, v) sums[r][v] = add_bf16_word(sums[r][v], w[v], inputs[r], word);
        }
    } else {
        // Without VNNI, unsigned 8-bit weights would saturate or be read as signed, so 128 is
        // taken off each.
        constexpr bool CENTRED = !HAS_VNNI;
        Ints header[2] = {load_and_prefetch(weights, 0), load_and_prefetch(weights, 1)};
        Ints totals[ROWS][2];
        EACH_SUM(r, v) totals[r][v] = broadcast(CENTRED ? inputs[r].centring : 0);
#pragma GCC unroll 16
        for (int word = 0; word < GROUP / 4; word++) {
            weights += 2;
            Ints w[2] = {load_and_prefetch(weights, 0), load_and_prefetch(weights, 1)};
            if (CENTRED)
                for (Ints& bytes : w) bytes ^= int32_t(0x80808080);
            EACH_SUM(r, v)
                totals[r][v] = dot_word<CENTRED>(totals[r][v], w[v], inputs[r].words, word);
        }
        EACH_SUM(r, v) {
            const Floats scale = low_bf16(header[v]) * inputs[r].scale;
            sums[r][v] += to_floats(totals[r][v]) * scale;
            sums[r][v] += high_bf16(header[v]) * inputs[r].sum;
        }
    }
}

// One panel times `count` rows, which are at most TILE. `inputs` is [groups][rows].
template <int BITS, int ROWS = TILE>
void multiply_tile(const Ints* weights, const InputGroup* inputs, int groups, int rows, int count,
                   Floats (*results)[2]) {
    if constexpr (ROWS > 1)
        if (count < ROWS)
            return multiply_tile<BITS, ROWS - 1>(weights, inputs, groups, rows, count, results);
    Floats sums[ROWS][2] = {};
    for (int group = 0; group < groups; group++, inputs += rows) {
        add_group<BITS, ROWS>(weights, inputs, sums);
        weights += 2 * words_in_group(BITS);
    }
    EACH_SUM(r, v) results[r][v] = sums[r][v];
}

// What becomes of a product: y = product + bias, y += product, or y = silu(gate) * up.
enum Epilogue { STORE, ACCUMULATE, SWIGLU };

constexpr int outputs_in_panel(Epilogue epilogue) { return epilogue == SWIGLU ? LANES : PANEL; }

inline void store_row(const sn_matrix& matrix, int panel, Floats (&sums)[2], Epilogue epilogue,
                      float* y) {
    const int width = outputs_in_panel(epilogue), first = panel * width;
    const int count = std::min(width, matrix.outputs - first);
    if (epilogue == SWIGLU) sums[0] = sums[0] / (1.f + exp_vector(-sums[0])) * sums[1];
    const float* results = (const float*)sums;
    const float* added = epilogue == ACCUMULATE ? y : matrix.bias;
    for (int i = 0; i < count; i++) y[first + i] = results[i] + (added ? added[first + i] : 0.f);
}

// `inputs` is scratch memory. All of y is written by the time that any thread returns.
void multiply(const Team& team, const sn_matrix& matrix, const float* x, int rows,
              InputGroup* inputs, Epilogue epilogue, float* y) {
    const int groups = ceil_div(matrix.inputs, GROUP);
    for (auto [task, end] = team.share(groups * rows); task < end; task++) {
        const int first = task / rows * GROUP, count = std::min(GROUP, matrix.inputs - first);
        const size_t row = task % rows;
        prepare_group(inputs[task], x + row * matrix.inputs + first, count, matrix.bits);
    }
    team.barrier();
    const auto tile = matrix.bits == 16 ? multiply_tile<16> : multiply_tile<8>;
    const int panels = ceil_div(matrix.outputs, outputs_in_panel(epilogue));
    const size_t stride = groups * 2 * words_in_group(matrix.bits);
    for (auto [panel, end] = team.share(panels); panel < end; panel++)
        for (int row = 0; row < rows; row += TILE) {
            Floats sums[TILE][2];
            const int count = std::min(TILE, rows - row);
            const Ints* weights = (const Ints*)matrix.weights + panel * stride;
            tile(weights, inputs + row, groups, rows, count, sums);
            for (int r = 0; r < count; r++)
                store_row(matrix, panel, sums[r], epilogue, y + size_t(row + r) * matrix.outputs);
        }
    team.barrier();
}

// The rest of a layer

constexpr int HEADS = std::min(LANES, 8);                     // query heads that attend together
typedef float Heads __attribute__((vector_size(4 * HEADS)));  // a number for each of them

enum CachePart { KEYS, VALUES };

// The rows of one call: `steps` consecutive positions of each sequence.
struct Batch {
    const sn_kv_cache* caches;
    int rows, steps;
    const sn_kv_cache& cache(int row) const { return caches[row / steps]; }
    int64_t position(int row) const { return cache(row).start + row % steps; }
};

int qkv_width(const sn_decoder& model) {
    return (model.heads + 2 * model.kv_heads) * model.head_dim;
}

// [capacity][head_dim]
float* cached(const sn_decoder& model, const sn_kv_cache& cache, int layer, CachePart part,
              int head) {
    const int index = (layer * 2 + part) * model.kv_heads + head;
    return cache.data + index * cache.capacity * model.head_dim;
}

void rms_norm(const Team& team, const sn_decoder& model, const float* x, const float* weight,
              int rows, float* y) {
    const int dim = model.dim;
    for (auto [row, end] = team.share(rows); row < end; row++) {
        const float* in = x + row * dim;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (int i = 0; i < dim; i++) squares += in[i] * in[i];
        const float scale = 1 / std::sqrt(squares / dim + model.norm_eps);
        for (int i = 0; i < dim; i++) y[row * dim + i] = in[i] * scale * weight[i];
    }
    team.barrier();
}

// Rotates queries and keys in place, and copies keys and values to the caches.
void apply_rope_and_cache(const Team& team, const sn_decoder& model, int layer, const Batch& batch,
                          float* qkv) {
    for (auto [row, end] = team.share(batch.rows); row < end; row++) {
        const int64_t at = batch.position(row) * model.head_dim;
        const float* rope = model.rope_table + at;
        float* x = qkv + row * qkv_width(model);
        // Query heads have negative numbers here. Key heads follow from 0, and then value heads.
        for (int head = -model.heads; head < 2 * model.kv_heads; head++, x += model.head_dim) {
            const CachePart part = head < model.kv_heads ? KEYS : VALUES;
            if (part != VALUES)
                for (int i = 0; i < model.head_dim; i += 2) {
                    const float even = x[i], odd = x[i + 1];
                    x[i] = even * rope[i] - odd * rope[i + 1];
                    x[i + 1] = odd * rope[i] + even * rope[i + 1];
                }
            if (head < 0) continue;
            float* to = cached(model, batch.cache(row), layer, part, head % model.kv_heads);
            std::copy_n(x, model.head_dim, to + at);
        }
    }
    team.barrier();
}

// Attention for up to HEADS query heads that share a key head. Each has a lane of its own, so
// nothing is summed across lanes. `scratch` holds head_dim + length + 8 vectors.
void attend_heads(const float* queries, int count, const float* keys, const float* values,
                  int length, int head_dim, Heads* scratch, float* y) {
    Heads *query = scratch, *scores = scratch + head_dim, largest = Heads{} - 1e30f, total = {};
    std::fill_n(query, head_dim, Heads{});
    const float scale = 1 / std::sqrt(float(head_dim));
    for (int head = 0; head < count; head++)
        for (int i = 0; i < head_dim; i++) query[i][head] = queries[head * head_dim + i] * scale;
    for (int first = 0; first < length; first += 8) {
        const float* key[8];
        Heads sums[8] = {};
        for (int p = 0; p < 8; p++)
            key[p] = keys + size_t(std::min(first + p, length - 1)) * head_dim;
        for (int i = 0; i < head_dim; i++) {
            __builtin_prefetch(key[0] + 16 * head_dim + 8 * i);
            __builtin_prefetch(values + size_t(first) * head_dim + 8 * i, 0, 2);
            for (int p = 0; p < 8; p++) sums[p] += query[i] * key[p][i];
        }
        for (int p = 0; p < 8; p++)
            scores[first + p] = sums[p], largest = sums[p] > largest ? sums[p] : largest;
    }
    for (int p = 0; p < length; p++) total += scores[p] = exp_vector(scores[p] - largest);
    for (int first = 0; first < head_dim; first += 8) {
        Heads sums[8] = {};
        for (int p = 0; p < length; p++)
            for (int i = 0; i < 8; i++)
                sums[i] += scores[p] * values[size_t(p) * head_dim + first + i];
        for (int i = 0; i < 8; i++) sums[i] /= total;
        for (int head = 0; head < count; head++)
            for (int i = 0; i < 8; i++) y[head * head_dim + first + i] = sums[i][head];
    }
}

// Threads take tasks in turn, not in runs, because later rows have more positions to read.
void attend(const Team& team, const sn_decoder& model, int layer, const Batch& batch,
            const float* qkv, Heads* scratch, float* y) {
    const int sharing = model.heads / model.kv_heads, vectors = ceil_div(sharing, HEADS);
    const int tasks_in_row = model.kv_heads * vectors;
    for (int task = team.thread; task < batch.rows * tasks_in_row; task += team.size) {
        const int row = task / tasks_in_row, head = task % tasks_in_row / vectors;
        const int first = task % vectors * HEADS;
        const int offset = (head * sharing + first) * model.head_dim;
        attend_heads(qkv + row * qkv_width(model) + offset, std::min(HEADS, sharing - first),
                     cached(model, batch.cache(row), layer, KEYS, head),
                     cached(model, batch.cache(row), layer, VALUES, head), batch.position(row) + 1,
                     model.head_dim, scratch, y + row * model.heads * model.head_dim + offset);
    }
    team.barrier();
}

}  // namespace

sn_status sn_linear(sn_context* context, const sn_matrix* matrix, const float* x, int rows,
                    float* y) noexcept {
    Scratch scratch(*context);
    auto* inputs = scratch.shared<InputGroup>(size_t(rows) * ceil_div(matrix->inputs, GROUP));
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;
    parallel(*context,
             [&](const Team& team) { multiply(team, *matrix, x, rows, inputs, STORE, y); });
    return SN_OK;
}

sn_status sn_decode(sn_context* context, const sn_decoder* decoder, float* x,
                    const sn_kv_cache* caches, int batch_size, int steps) noexcept {
    const sn_decoder& model = *decoder;
    if (model.head_dim % 8) return SN_BAD_SHAPE;
    const int rows = batch_size * steps;
    const int widest = std::max({model.dim, model.hidden, qkv_width(model)});
    const Batch batch{caches, rows, steps};
    int64_t longest = 0;
    for (int i = 0; i < batch_size; i++) longest = std::max(longest, caches[i].start + steps);

    Scratch scratch(*context);
    auto* inputs = scratch.shared<InputGroup>(size_t(rows) * ceil_div(widest, GROUP));
    float* narrow = scratch.shared<float>(size_t(rows) * widest);  // norms' and attention's output
    float* wide = scratch.shared<float>(size_t(rows) * widest);    // qkv, and the SwiGLU's output
    const auto attention = scratch.per_thread<Heads>(model.head_dim + longest + 8);
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;

    parallel(*context, [&](const Team& team) {
        for (int index = 0; index < model.depth; index++) {
            const sn_decoder_layer& layer = model.layers[index];
            rms_norm(team, model, x, layer.attention_norm, rows, narrow);
            multiply(team, layer.qkv, narrow, rows, inputs, STORE, wide);
            apply_rope_and_cache(team, model, index, batch, wide);
            attend(team, model, index, batch, wide, attention.of(team), narrow);
            multiply(team, layer.out, narrow, rows, inputs, ACCUMULATE, x);
            rms_norm(team, model, x, layer.feed_forward_norm, rows, narrow);
            multiply(team, layer.gate_and_up, narrow, rows, inputs, SWIGLU, wide);
            multiply(team, layer.down, wide, rows, inputs, ACCUMULATE, x);
        }
    });
    return SN_OK;
}
