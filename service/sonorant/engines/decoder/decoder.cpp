// A stack of decoder layers in one call, with weights of 16, 8 or 4 bits, for AVX2 and AVX-512.
//
// Decoding is bound by reading the weights. They are packed in the order of use, so each thread
// reads one stream, once, for all the rows of a batch. A row's arithmetic never depends on the
// other rows or on the number of threads, so a batch gives each row the bits that it gets alone.

#include <immintrin.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <thread>

#if defined(__AVX512VNNI__)
constexpr int LANES = 16, TILE = 8;  // TILE: rows that are summed together, in registers
#elif defined(__AVX2__)
constexpr int LANES = 8, TILE = 4;
#else
#error "these kernels need AVX2"
#endif

constexpr int PANEL = 2 * LANES;  // outputs that are summed together
constexpr int GROUP = 64;         // inputs that share a step
constexpr int AHEAD = 4096;       // bytes of weights that are requested before their use

typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Eight __attribute__((vector_size(32)));

// These three are mirrored in native.py.
struct Matrix {
    // [panel][group][word][PANEL]. A word holds one output's weights for consecutive inputs.
    // Integer groups begin with one more word: a bf16 step, and above it a bf16 offset.
    const Ints* words;
    const float* bias;
    int inputs, outputs, bits;
};

struct Layer {
    const float *attention_norm, *feed_forward_norm;
    Matrix qkv, out, gate_and_up, down;  // a panel of gate_and_up is LANES of each
};

struct Stack {
    const Layer* layers;
    const float* turns;  // [position][pair][cosine, sine]
    int depth, dim, heads, kv_heads, head_dim, hidden;
    float eps;
};

struct Cache {
    float* data;  // [layer][keys, values][head][capacity][head_dim]
    int64_t capacity, start;
};

static int ceil_div(int a, int b) { return (a + b - 1) / b; }
static inline Floats low_half(Ints words) { return (Floats)(words << 16); }
static inline Floats high_half(Ints words) { return (Floats)(words & ~0xffff); }

template <class Vector>
static inline Vector exponential(Vector x) {
    using Whole = decltype(x < x);
    x = x < -80.f ? -80.f : x > 80.f ? 80.f : x;
    Whole power = __builtin_convertvector(x * 1.44269504f + 127.5f, Whole);
    Vector twos = __builtin_convertvector(power - 127, Vector);
    Vector rest = x - twos * 0.693359375f + twos * 2.12194440e-4f, sum = Vector{} + 1.f;
    for (int term = 7; term; term--) sum = 1.f + sum * rest * (1.f / term);
    return sum * (Vector)(power << 23);
}

// One group of one row's inputs, as the products want it.
struct Block {
    union {
        float floats[GROUP];
        uint16_t halves[GROUP];
        int8_t levels[GROUP];
        int32_t words[GROUP];
    };
    float step, sum;
    int32_t first_total;
};

static void fill_block(Block& block, const float* inputs, int count, int bits) {
    float x[GROUP] = {};
    std::copy_n(inputs, count, x);
    if (bits == 16) {
#ifdef __AVX512BF16__
        for (int i = 0; i < GROUP; i += 32) {
            __m512bh pair = _mm512_cvtne2ps_pbh(_mm512_loadu_ps(x + i + 16), _mm512_loadu_ps(x + i));
            memcpy(block.halves + i, &pair, sizeof pair);
        }
#else
        std::copy_n(x, GROUP, block.floats);
#endif
        return;
    }
    float largest = 1e-20f;
    for (float value : x) largest = std::max(largest, std::fabs(value));
    int total = 0;
    for (int i = 0; i < GROUP; i++) total += block.levels[i] = std::nearbyint(x[i] * (127 / largest));
    block.step = largest / 127;
    block.sum = block.step * total;
    block.first_total = 128 * total;
}

// Adds four products of unsigned weights and signed inputs to each lane.
#if defined(__AVX512VNNI__)
constexpr bool CENTRES_BYTES = false;
template <int BITS>
static inline Ints dot(Ints sum, Ints weights, int32_t inputs) {
    return (Ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)weights, _mm512_set1_epi32(inputs));
}
#else
// Pairs of whole bytes would saturate, so 128 is taken off the weights and the inputs take their
// signs. `first_total` puts it back.
constexpr bool CENTRES_BYTES = true;
template <int BITS>
static inline Ints dot(Ints sum, Ints weights, int32_t inputs) {
    __m256i w = (__m256i)weights, x = _mm256_set1_epi32(inputs);
    if (BITS == 8) {
        w = _mm256_xor_si256(w, _mm256_set1_epi8(-128));
        x = _mm256_sign_epi8(x, w), w = _mm256_abs_epi8(w);
    }
    return sum + (Ints)_mm256_madd_epi16(_mm256_maddubs_epi16(w, x), _mm256_set1_epi16(1));
}
#endif

static inline Floats dot_halves(Floats sum, Ints weights, const Block& block, int word) {
#ifdef __AVX512BF16__
    return _mm512_dpbf16_ps(sum, (__m512bh)weights, (__m512bh)_mm512_set1_epi32(block.words[word]));
#else
    sum += low_half(weights) * block.floats[2 * word];
    return sum + high_half(weights) * block.floats[2 * word + 1];
#endif
}

static inline Ints read_ahead(const Ints* words) {
    __builtin_prefetch((const char*)words + AHEAD);
    return *words;
}

#define EACH_SUM(r, v) \
    _Pragma("GCC unroll 8") for (int r = 0; r < ROWS; r++) _Pragma("GCC unroll 2") for (int v = 0; v < 2; v++)

template <int BITS, int ROWS>
static inline void add_group(const Ints* words, const Block* blocks, Floats (&sums)[ROWS][2]) {
    if constexpr (BITS == 16) {
        for (int word = 0; word < GROUP / 2; word++, words += 2) {
            Ints w[2] = {read_ahead(words), read_ahead(words + 1)};
            EACH_SUM(r, v) sums[r][v] = dot_halves(sums[r][v], w[v], blocks[r], word);
        }
    } else {
        Ints scales[2] = {read_ahead(words), read_ahead(words + 1)}, totals[ROWS][2];
        EACH_SUM(r, v) totals[r][v] = Ints{} + (BITS == 8 && CENTRES_BYTES ? blocks[r].first_total : 0);
#pragma GCC unroll 16
        for (int word = 0; word < GROUP * BITS / 32; word++) {
            words += 2;
            Ints w[2] = {read_ahead(words), read_ahead(words + 1)};
            for (int part = 0; part < 8 / BITS; part++) {
                Ints bytes[2];
                for (int v = 0; v < 2; v++) bytes[v] = BITS == 8 ? w[v] : w[v] >> 4 * part & 0x0f0f0f0f;
                int at = word * (8 / BITS) + part;
                EACH_SUM(r, v) totals[r][v] = dot<BITS>(totals[r][v], bytes[v], blocks[r].words[at]);
            }
        }
        EACH_SUM(r, v) {
            Floats steps = low_half(scales[v]) * blocks[r].step;
            sums[r][v] += __builtin_convertvector(totals[r][v], Floats) * steps;
            sums[r][v] += high_half(scales[v]) * blocks[r].sum;
        }
    }
}

// One panel times `count` rows. Blocks are [group][rows].
template <int BITS, int ROWS = TILE>
static void multiply_tile(const Ints* words, const Block* blocks, int groups, int rows, int count,
                          Floats (*results)[2]) {
    if constexpr (ROWS > 1)
        if (count < ROWS) return multiply_tile<BITS, ROWS - 1>(words, blocks, groups, rows, count, results);
    Floats sums[ROWS][2] = {};
    for (int group = 0; group < groups; group++, blocks += rows) {
        add_group<BITS, ROWS>(words, blocks, sums);
        words += 2 * (GROUP * BITS / 32 + (BITS < 16));
    }
    EACH_SUM(r, v) results[r][v] = sums[r][v];
}

enum Ending { STORE, ADD, GATE };

static inline void finish(const Matrix& m, int panel, Floats (&sums)[2], Ending ending, float* y) {
    int width = ending == GATE ? LANES : PANEL, first = panel * width;
    int count = std::min(width, m.outputs - first);
    if (ending == GATE) sums[0] = sums[0] / (1.f + exponential(-sums[0])) * sums[1];
    const float* results = (const float*)sums;
    for (int i = 0; i < count; i++)
        y[first + i] = results[i] + (ending == ADD ? y[first + i] : m.bias ? m.bias[first + i] : 0.f);
}

// Threads meet ten times a layer. OpenMP's own barrier sleeps as soon as the process has more
// threads than cores, and waking takes longer than the work between two meetings.
class Barrier {
    alignas(64) std::atomic<int> arrivals{0};

  public:
    void wait() {
        int team = omp_get_num_threads(), goal = (arrivals++ / team + 1) * team;
        for (int spins = 0; arrivals < goal; spins++) spins < 2000 ? _mm_pause() : std::this_thread::yield();
    }
};

// From here on, every thread of a team calls each function, and they divide its loops.
static void multiply(const Matrix& m, const float* x, int rows, Block* blocks, Ending ending, float* y, Barrier& barrier) {
    int groups = ceil_div(m.inputs, GROUP), panels = ceil_div(m.outputs, ending == GATE ? LANES : PANEL);
#pragma omp for collapse(2) nowait
    for (int group = 0; group < groups; group++)
        for (int row = 0; row < rows; row++) {
            int first = group * GROUP, count = std::min(GROUP, m.inputs - first);
            fill_block(blocks[group * rows + row], x + (size_t)row * m.inputs + first, count, m.bits);
        }
    barrier.wait();
    auto tile = m.bits == 16 ? multiply_tile<16> : m.bits == 8 ? multiply_tile<8> : multiply_tile<4>;
    size_t stride = groups * 2 * (GROUP * m.bits / 32 + (m.bits < 16));
#pragma omp for nowait
    for (int panel = 0; panel < panels; panel++)
        for (int row = 0; row < rows; row += TILE) {
            Floats sums[TILE][2];
            int count = std::min(TILE, rows - row);
            tile(m.words + panel * stride, blocks + row, groups, rows, count, sums);
            for (int r = 0; r < count; r++) finish(m, panel, sums[r], ending, y + (size_t)(row + r) * m.outputs);
        }
    barrier.wait();
}

static void normalise(const Stack& s, const float* x, const float* gains, int rows, float* y) {
#pragma omp for nowait
    for (int row = 0; row < rows; row++) {
        const float* in = x + row * s.dim;
        float squares = 0;
#pragma omp simd reduction(+ : squares)
        for (int i = 0; i < s.dim; i++) squares += in[i] * in[i];
        float scale = 1 / std::sqrt(squares / s.dim + s.eps);
        for (int i = 0; i < s.dim; i++) y[row * s.dim + i] = in[i] * scale * gains[i];
    }
}

static float* stored(const Stack& s, const Cache& cache, int layer, int keys_or_values, int head) {
    return cache.data + ((layer * 2 + keys_or_values) * s.kv_heads + head) * cache.capacity * s.head_dim;
}

static void rotate_and_store(const Stack& s, int layer, const Cache* caches, int rows, int steps, float* qkv) {
#pragma omp for nowait
    for (int row = 0; row < rows; row++) {
        const Cache& cache = caches[row / steps];
        int64_t at = (cache.start + row % steps) * s.head_dim;
        const float* turns = s.turns + at;
        float* x = qkv + row * (s.heads + 2 * s.kv_heads) * s.head_dim;
        for (int head = -s.heads; head < 2 * s.kv_heads; head++, x += s.head_dim) {
            if (head < s.kv_heads)
                for (int i = 0; i < s.head_dim; i += 2) {
                    float even = x[i], odd = x[i + 1];
                    x[i] = even * turns[i] - odd * turns[i + 1];
                    x[i + 1] = odd * turns[i] + even * turns[i + 1];
                }
            if (head >= 0) std::copy_n(x, s.head_dim, stored(s, cache, layer, head / s.kv_heads, head % s.kv_heads) + at);
        }
    }
}

// Up to eight query heads that share their keys, one in each lane, so that nothing is summed
// across lanes. `scratch` holds head_dim + length + 8 vectors.
static void attend_heads(const float* queries, int count, const float* keys, const float* values,
                         int length, int head_dim, Eight* scratch, float* y) {
    Eight *asked = scratch, *scores = scratch + head_dim, largest = Eight{} - 1e30f, total = {};
    std::fill_n(asked, head_dim, Eight{});
    float scale = 1 / std::sqrt((float)head_dim);
    for (int head = 0; head < count; head++)
        for (int i = 0; i < head_dim; i++) asked[i][head] = queries[head * head_dim + i] * scale;
    for (int first = 0; first < length; first += 8) {
        const float* key[8];
        Eight sums[8] = {};
        for (int p = 0; p < 8; p++) key[p] = keys + (size_t)std::min(first + p, length - 1) * head_dim;
        for (int i = 0; i < head_dim; i++) {
            __builtin_prefetch(key[0] + 16 * head_dim + 8 * i);
            __builtin_prefetch(values + (size_t)first * head_dim + 8 * i, 0, 2);
            for (int p = 0; p < 8; p++) sums[p] += asked[i] * key[p][i];
        }
        for (int p = 0; p < 8; p++) scores[first + p] = sums[p], largest = sums[p] > largest ? sums[p] : largest;
    }
    for (int p = 0; p < length; p++) total += scores[p] = exponential(scores[p] - largest);
    for (int first = 0; first < head_dim; first += 8) {
        Eight sums[8] = {};
        for (int p = 0; p < length; p++)
            for (int i = 0; i < 8; i++) sums[i] += scores[p] * values[(size_t)p * head_dim + first + i];
        for (int i = 0; i < 8; i++) sums[i] /= total;
        for (int head = 0; head < count; head++)
            for (int i = 0; i < 8; i++) y[head * head_dim + first + i] = sums[i][head];
    }
}

static void attend(const Stack& s, int layer, const Cache* caches, int rows, int steps,
                   const float* qkv, Eight* scratch, float* y) {
    int sharing = s.heads / s.kv_heads, width = (s.heads + 2 * s.kv_heads) * s.head_dim;
#pragma omp for collapse(3) schedule(static, 1) nowait
    for (int row = 0; row < rows; row++)
        for (int head = 0; head < s.kv_heads; head++)
            for (int first = 0; first < sharing; first += 8) {
                const Cache& cache = caches[row / steps];
                int offset = (head * sharing + first) * s.head_dim;
                attend_heads(qkv + row * width + offset, std::min(8, sharing - first),
                             stored(s, cache, layer, 0, head), stored(s, cache, layer, 1, head),
                             cache.start + row % steps + 1, s.head_dim, scratch,
                             y + row * s.heads * s.head_dim + offset);
            }
}

template <class Item>
static std::unique_ptr<Item[]> uninitialised(size_t count) {
    return std::unique_ptr<Item[]>(new Item[count]);
}

extern "C" int lanes() { return LANES; }

extern "C" void run_linear(const Matrix* m, const float* x, int rows, float* y, int threads) {
    auto blocks = uninitialised<Block>(rows * ceil_div(m->inputs, GROUP));
    Barrier barrier;
#pragma omp parallel num_threads(threads)
    multiply(*m, x, rows, blocks.get(), STORE, y, barrier);
}

// `x` is [batch][steps][dim], and is replaced by the result.
extern "C" void run_stack(const Stack* stack, float* x, const Cache* caches, int batch, int steps, int threads) {
    const Stack& s = *stack;
    int rows = batch * steps, widest = std::max({s.dim, s.hidden, (s.heads + 2 * s.kv_heads) * s.head_dim});
    int64_t longest = 0;
    for (int i = 0; i < batch; i++) longest = std::max(longest, caches[i].start + steps);
    auto blocks = uninitialised<Block>(rows * ceil_div(widest, GROUP));
    auto floats = uninitialised<float>(2 * (size_t)rows * widest);
    float *narrow = floats.get(), *wide = narrow + (size_t)rows * widest;
    Barrier barrier;
#pragma omp parallel num_threads(threads)
    {
        auto scratch = uninitialised<Eight>(s.head_dim + longest + 8);
        for (int index = 0; index < s.depth; index++) {
            const Layer& layer = s.layers[index];
            normalise(s, x, layer.attention_norm, rows, narrow);
            barrier.wait();
            multiply(layer.qkv, narrow, rows, blocks.get(), STORE, wide, barrier);
            rotate_and_store(s, index, caches, rows, steps, wide);
            barrier.wait();
            attend(s, index, caches, rows, steps, wide, scratch.get(), narrow);
            barrier.wait();
            multiply(layer.out, narrow, rows, blocks.get(), ADD, x, barrier);
            normalise(s, x, layer.feed_forward_norm, rows, narrow);
            barrier.wait();
            multiply(layer.gate_and_up, narrow, rows, blocks.get(), GATE, wide, barrier);
            multiply(layer.down, wide, rows, blocks.get(), ADD, x, barrier);
        }
    }
}
