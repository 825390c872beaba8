// Kokoro's convolutions and recurrences in 8- and 16-bit integers, for AVX2 and AVX-512.
//
// One dot-product instruction does two (16-bit) or four (8-bit) multiply-adds in each 32-bit lane,
// against one for floats. Signals stay floats between layers: each chunk of rows is activated and
// quantised on its way into the cache, and scaled back on its way out of the registers.

#include <immintrin.h>
#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#if defined(__AVX512BW__)
constexpr int LANES = 16, VECTORS = 4;
#define SIMD(name) _mm512_##name
typedef __m512i Packed;
#elif defined(__AVX2__)
constexpr int LANES = 8, VECTORS = 2;
#define SIMD(name) _mm256_##name
typedef __m256i Packed;
#else
#error "these kernels need AVX2"
#endif

#if defined(__AVX512VNNI__)
#define VNNI(name) _mm512_##name##_epi32
#elif defined(__AVXVNNI__) && !defined(__AVX512BW__)
#define VNNI(name) _mm256_##name##_avx_epi32
#endif

constexpr int PANEL = LANES * VECTORS;  // output channels that are summed together
constexpr int TILE = 6;                 // rows that are summed together: what the registers hold
constexpr int CHUNK = 40 * TILE;        // most rows that share one quantisation step

typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

// Mirrored by `_Layer` in layers.py.
struct Layer {
    const int32_t* weights;  // [panel][tap][group of inputs][PANEL], a group in each 32-bit word
    const float *steps, *bias, *sums;  // for each output: its weights' step, and their sum
    int inputs, outputs, taps, dilation, padding, bits, levels;
};

struct Activation {
    const float *scale, *shift, *alpha;
    float slope;
};

static int ceil_div(int a, int b) { return (a + b - 1) / b; }

template <class Cell>
static inline Ints dot(Ints sum, Ints inputs, Ints weights) {
#ifdef VNNI
    if (sizeof(Cell) == 1) return (Ints)VNNI(dpbusd)((Packed)sum, (Packed)inputs, (Packed)weights);
    return (Ints)VNNI(dpwssd)((Packed)sum, (Packed)inputs, (Packed)weights);
#else
    sum += (Ints)SIMD(madd_epi16)((Packed)inputs, (Packed)weights);
    asm("" : "+v"(sum));  // or the compiler regroups the sums and runs out of registers
    return sum;
#endif
}

// sin(x)^2 has period pi. The polynomial is within 1e-6 over one period.
static inline float sine_squared(float x) {
    float turn = x * 0.31830988f;
    turn -= __builtin_rintf(turn);
    const float t = turn * turn;
    return t * (9.8695217f + t * (-32.465034f + t * (42.642256f + t * (-29.420998f + t * 10.57297f))));
}

static inline void activate(const float* x, int channels, const Activation& f,
                            const float* inverse_alpha, float* __restrict out) {
    const float *scale = f.scale, *shift = f.shift, *alpha = f.alpha, slope = f.slope;
    if (alpha) {
#pragma omp simd
        for (int c = 0; c < channels; c++) {
            const float u = x[c] * scale[c] + shift[c];
            out[c] = u + inverse_alpha[c] * sine_squared(u * alpha[c]);
        }
    } else {
#pragma omp simd
        for (int c = 0; c < channels; c++) {
            const float u = x[c] * scale[c] + shift[c];
            out[c] = std::max(u, u * slope);
        }
    }
}

// The least and the greatest of zero and the values, of which there are a multiple of PANEL.
static std::pair<float, float> extremes(const float* values, long count) {
    Floats lows[VECTORS] = {}, highs[VECTORS] = {};
    for (long at = 0; at < count; at += PANEL) {
#pragma GCC unroll 8
        for (int v = 0; v < VECTORS; v++) {
            const Floats value = *(const Floats*)(values + at + v * LANES);
            lows[v] = SIMD(min_ps)(lows[v], value), highs[v] = SIMD(max_ps)(highs[v], value);
        }
    }
    const float *low = (const float*)lows, *high = (const float*)highs;
    return {*std::min_element(low, low + PANEL), *std::max_element(high, high + PANEL)};
}

// Room for `count` items that starts on a cache line.
template <class Item>
static Item* aligned(std::vector<Item>& storage, size_t count) {
    storage.resize(std::max(storage.size(), count + 64));
    return (Item*)((uintptr_t(storage.data()) + 63) & ~uintptr_t(63));
}

// Rows of activated and quantised input: a value is (cell - zero) * step.
template <class Cell>
struct Chunk {
    static constexpr int GROUP = 4 / sizeof(Cell);
    std::vector<float> value_storage, alpha_storage;
    std::vector<Cell> cell_storage;
    Cell* cells;
    int groups;
    float step, zero;

    // Rows outside the signal are zeros.
    void load(const Layer& layer, const float* x, int rows, int first, int count, const Activation& f) {
        const int channels = layer.inputs;
        groups = ceil_div(channels, GROUP);
        const int width = groups * GROUP, size = ceil_div(count * width, PANEL) * PANEL;
        float *values = aligned(value_storage, size), *inverse_alpha = aligned(alpha_storage, channels);
        for (int c = 0; f.alpha && c < channels; c++) inverse_alpha[c] = 1 / f.alpha[c];
        for (int row = first; row < first + count; row++) {
            float* out = values + (row - first) * width;
            const int filled = row >= 0 && row < rows ? channels : 0;
            if (filled) activate(x + long(row) * channels, channels, f, inverse_alpha, out);
            std::fill(out + filled, out + width, 0.f);
        }
        std::fill(values + count * width, values + size, 0.f);
        quantise(values, size, layer.levels);
    }

    void quantise(const float* __restrict values, int size, int levels) {
        const auto [low, high] = extremes(values, size);
        // The 8-bit instruction takes unsigned inputs, the 16-bit one signed.
        step = std::max(sizeof(Cell) == 1 ? high - low : std::max(high, -low), 1e-20f) / levels;
        zero = sizeof(Cell) == 1 ? __builtin_rintf(-low / step) : 0;
        const float inverse = 1 / step, offset = zero;
        Cell* __restrict to = cells = aligned(cell_storage, size);
#pragma omp simd
        for (int at = 0; at < size; at++) to[at] = int(__builtin_rintf(values[at] * inverse + offset));
    }
};

// TILE rows of PANEL outputs, of which the first `rows` are stored.
template <class Cell>
static inline void multiply(const Layer& layer, const Chunk<Cell>& chunk, int row, int rows,
                            int panel, const float* residual, float* y) {
    typedef int32_t __attribute__((may_alias)) Group;
    const long groups = chunk.groups;
    const Ints* weights = (const Ints*)layer.weights + panel * layer.taps * groups * VECTORS;
    Ints sums[TILE][VECTORS] = {};
    for (int tap = 0; tap < layer.taps; tap++) {
        const Group* inputs = (const Group*)chunk.cells + (row + tap * layer.dilation) * groups;
        for (long group = 0; group < groups; group++, weights += VECTORS) {
#pragma GCC unroll 8
            for (int r = 0; r < TILE; r++) {
                const Ints spread = (Ints)SIMD(set1_epi32)(inputs[r * groups + group]);
#pragma GCC unroll 8
                for (int v = 0; v < VECTORS; v++) sums[r][v] = dot<Cell>(sums[r][v], spread, weights[v]);
            }
        }
    }
#pragma GCC unroll 8
    for (int v = 0; v < VECTORS; v++) {
        const int column = panel * PANEL + v * LANES;
        const Floats step = *(const Floats*)(layer.steps + column) * chunk.step;
        const Floats bias = *(const Floats*)(layer.bias + column) -
                            *(const Floats*)(layer.sums + column) * chunk.zero * step;
#pragma GCC unroll 8
        for (int r = 0; r < TILE; r++) {
            if (r >= rows) continue;
            const long at = long(r) * layer.outputs + column;
            Floats value = __builtin_convertvector(sums[r][v], Floats) * step + bias;
            if (residual) value += *(const Floats*)(residual + at);
            *(Floats*)(y + at) = value;
        }
    }
}

// Threads take equal runs of (chunk, panel) pairs. Chunks depend only on the length of the signal,
// so the result does not depend on the number of threads.
template <class Cell>
static void convolve_share(const Layer& layer, const float* x, int rows,
                           const Activation& f, const float* residual, float* y) {
    static thread_local Chunk<Cell> chunk;
    const int reach = (layer.taps - 1) * layer.dilation, length = rows + 2 * layer.padding - reach;
    const int size = ceil_div(ceil_div(length, ceil_div(length, CHUNK)), TILE) * TILE;
    const int panels = layer.outputs / PANEL, tasks = ceil_div(length, size) * panels;
    const int thread = omp_get_thread_num(), threads = omp_get_num_threads();
    const int begin = tasks * thread / threads, end = tasks * (thread + 1) / threads;
    for (int task = begin; task < end; task++) {
        const int first = task / panels * size, panel = task % panels;
        if (task == begin || panel == 0)
            chunk.load(layer, x, rows, first - layer.padding, size + reach, f);
        for (int row = first; row < std::min(first + size, length); row += TILE) {
            const long at = long(row) * layer.outputs;
            multiply(layer, chunk, row - first, length - row, panel, residual ? residual + at : nullptr,
                     y + at);
        }
    }
}

// Within 2e-7, and plain arithmetic, so that loops over it vectorise.
static inline float sigmoid(float x) {
    const float power = std::min(std::max(x * -1.44269504f, -60.f), 60.f);
    const float whole = __builtin_rintf(power), t = power - whole;
    const int32_t exponent = (int32_t(whole) + 127) << 23;
    float scale;
    std::memcpy(&scale, &exponent, 4);
    const float rest =
        1 + t * (0.69314697f + t * (0.24022120f + t * (0.05550713f + t * (0.00967554f + t * 0.00132765f))));
    return 1 / (1 + scale * rest);
}

static inline float hyperbolic_tangent(float x) { return 2 * sigmoid(2 * x) - 1; }

constexpr int HIDDEN = 256;

// Adds the recurrent layer's product with a 16-bit state to `gates`.
static void add_recurrence(const Layer& layer, const int16_t* state, float* gates) {
    const Ints* weights = (const Ints*)layer.weights;
    for (int column = 0; column < 4 * HIDDEN; column += PANEL) {
        Ints sums[VECTORS] = {};
        for (int group = 0; group < HIDDEN / 2; group++, weights += VECTORS) {
            int32_t pair;
            std::memcpy(&pair, state + 2 * group, 4);
#pragma GCC unroll 8
            for (int v = 0; v < VECTORS; v++)
                sums[v] = dot<int16_t>(sums[v], (Ints)SIMD(set1_epi32)(pair), weights[v]);
        }
#pragma GCC unroll 8
        for (int v = 0; v < VECTORS; v++) {
            const Floats step = *(const Floats*)(layer.steps + column + v * LANES) / float(layer.levels);
            *(Floats*)(gates + column + v * LANES) += __builtin_convertvector(sums[v], Floats) * step;
        }
    }
}

extern "C" {

int panel_width() { return PANEL; }

int has_int8() {
#ifdef VNNI
    return 1;
#else
    return 0;
#endif
}

void convolve(const Layer* layer, const float* x, int rows, const float* scale,
              const float* shift, const float* alpha, float slope, const float* residual, float* y,
              int threads) {
    const Activation f{scale, shift, alpha, slope};
#pragma omp parallel num_threads(threads)
    if (layer->bits == 8) convolve_share<uint8_t>(*layer, x, rows, f, residual, y);
    else convolve_share<int16_t>(*layer, x, rows, f, residual, y);
}

// A bidirectional LSTM, a direction a thread. `gates` is [rows][2][4 * HIDDEN], the inputs' share.
void recur(const Layer* forward, const Layer* backward, float* gates, int rows, float* y, int threads) {
#pragma omp parallel for num_threads(threads)
    for (int direction = 0; direction < 2; direction++) {
        const Layer& layer = direction ? *backward : *forward;
        const float levels = layer.levels;
        int16_t state[HIDDEN] = {};
        float cell[HIDDEN] = {};
        for (int step = 0; step < rows; step++) {
            const long at = 2L * (direction ? rows - 1 - step : step) + direction;
            float *gate = gates + at * 4 * HIDDEN, *out = y + at * HIDDEN;
            add_recurrence(layer, state, gate);
#pragma omp simd
            for (int c = 0; c < HIDDEN; c++) {
                cell[c] = sigmoid(gate[HIDDEN + c]) * cell[c] +
                          sigmoid(gate[c]) * hyperbolic_tangent(gate[2 * HIDDEN + c]);
                out[c] = sigmoid(gate[3 * HIDDEN + c]) * hyperbolic_tangent(cell[c]);
                state[c] = int(__builtin_rintf(out[c] * levels));
            }
        }
    }
}
}
