// The estimator's transformer block on AVX-512's bfloat16 products. Attention reads each earlier
// chunk's keys and values where they lie, so nothing is copied as the history grows.
// Sums are float32 and in a fixed order: the result does not depend on the number of threads.

#ifndef __AVX512BF16__
#error "these kernels need AVX-512 with bfloat16"
#endif

#include <immintrin.h>
#include <omp.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

constexpr int LANES = 16, VECTORS = 4;
constexpr int PANEL = LANES * VECTORS;  // outputs that are summed together; also a head's width
constexpr int TILE = 5;                 // rows that are summed together: a chunk is ten tiles
constexpr int BRANCHES = 2;             // the guided and the unguided

typedef uint32_t Pair;  // two bfloat16, which one lane multiplies and adds
typedef __m512 Floats;
typedef Floats Row[VECTORS];

// Mirrored in native.py.
struct Matrix {
    const Pair* weights;  // [panel][pair of inputs][PANEL]
    const float* bias;
    int inputs, outputs;
};
struct Norm {
    const float *scale, *shift;
};
struct Block {
    Norm attention_norm, feed_norm;
    Matrix query_key_value, out, widen, narrow;  // the first has three panels for each head in turn
};

// One chunk of one head: its keys, as [pair of channels][row], then its values, as [pair of
// rows][channel].
struct Page {
    Pair* keys;
    int rows;
    Pair* values() const { return keys + rows * PANEL / 2; }
};

static int ceil_div(int a, int b) { return (a + b - 1) / b; }
static int whole_tiles(int rows) { return ceil_div(rows, TILE) * TILE; }
static inline Floats spread(float x) { return _mm512_set1_ps(x); }
static inline Floats load(const float* from) { return _mm512_loadu_ps(from); }

// At least `size` cells of a buffer, aligned to a cache line.
template <class T>
static T* room(std::vector<T>& buffer, size_t size) {
    buffer.resize(std::max(buffer.size(), size + LANES));
    return (T*)((uintptr_t(buffer.data()) + 63) & ~uintptr_t(63));
}

static inline void store_pairs(Pair* to, Floats low, Floats high) {
    _mm512_storeu_si512(to, (__m512i)_mm512_cvtne2ps_pbh(high, low));
}

static inline void store_pairs(Pair* to, const Row& row) {
    store_pairs(to, row[0], row[1]);
    store_pairs(to + LANES, row[2], row[3]);
}

// Within 4e-6 of its value.
static inline Floats power_of_two(Floats x) {
    const Floats whole = _mm512_roundscale_ps(x, 0), t = x - whole;
    const Floats upper = 0.24024745f + t * (0.055917936f + t * 0.0095701166f);
    return _mm512_scalef_ps(0.99999926f + t * (0.69312181f + t * upper), whole);
}

// The polynomial is within 3e-5 of the normal distribution function.
static inline Floats gelu(Floats x) {
    x = _mm512_max_ps(x, spread(-4));
    const Floats u = _mm512_min_ps(x, spread(4)), t = u * u;
    Floats p = 8.0666374e-5f + t * (-4.1007741e-6f + t * (1.2170689e-7f + t * -1.5807098e-9f));
    p = 0.39884751f + t * (-0.066175357f + t * (0.0096648564f + t * (-0.0010481984f + t * p)));
    return x * (0.5f + u * p);
}

// Multiplies rows of `pairs` pairs, `pitch` apart, by a panel, and hands each row to `finish`. It
// reads whole tiles. Meanwhile it fetches the panel that comes `next`, which is never in the cache.
template <class Finish>
static inline void multiply(const Pair* x, long pitch, int rows, const Pair* panel,
                            long panel_pitch, int pairs, const Pair* next, Finish finish) {
    const char* ahead = (const char*)next;
    const long fetch_step = ceil_div(sizeof(Pair) * panel_pitch, ceil_div(rows, TILE));
    for (int first = 0; first < rows; first += TILE, x += TILE * pitch) {
        Row sums[TILE] = {};
        const Pair* weights = panel;
        for (int pair = 0; pair < pairs; pair++, weights += panel_pitch, ahead += fetch_step) {
            _mm_prefetch(ahead, _MM_HINT_T1);
#pragma GCC unroll 8
            for (int r = 0; r < TILE; r++) {
                const __m512bh input = (__m512bh)_mm512_set1_epi32(x[r * pitch + pair]);
#pragma GCC unroll 8
                for (int v = 0; v < VECTORS; v++)
                    sums[r][v] = _mm512_dpbf16_ps(
                        sums[r][v], input, (__m512bh)_mm512_loadu_si512(weights + v * LANES));
            }
        }
#pragma GCC unroll 8
        for (int r = 0; r < TILE; r++)
            if (first + r < rows) finish(first + r, sums[r]);
    }
}

// Hands `finish` each row of each panel of the product, with its bias. `next` is fetched last.
template <class Finish>
static inline void project(const Matrix& matrix, const Pair* x, int rows, const Pair* next,
                           Finish finish) {
    const int pairs = matrix.inputs / 2;
    for (int column = 0; column < matrix.outputs; column += PANEL) {
        const Pair* panel = matrix.weights + long(column) * pairs;
        const Pair* ahead = column + PANEL < matrix.outputs ? panel + PANEL * pairs : next;
        multiply(x, pairs, rows, panel, PANEL, pairs, ahead, [&](int row, Row& sums) {
            for (int v = 0; v < VECTORS; v++) sums[v] += load(matrix.bias + column + v * LANES);
            finish(row, column, sums);
        });
    }
}

static void normalise(const Norm& norm, const float* x, int rows, int width, Pair* to) {
    for (int row = 0; row < rows; row++, x += width) {
        Floats sum = {}, squares = {};
        for (int c = 0; c < width; c += LANES) sum += load(x + c);
        const float mean = _mm512_reduce_add_ps(sum) / width;
        for (int c = 0; c < width; c += LANES)
            squares += (load(x + c) - mean) * (load(x + c) - mean);
        const float gain = 1 / __builtin_sqrtf(_mm512_reduce_add_ps(squares) / width + 1e-5f);
        auto at = [&](int c) {
            return (load(x + c) - mean) * gain * load(norm.scale + c) + load(norm.shift + c);
        };
        for (int c = 0; c < width; c += 2 * LANES, to += LANES)
            store_pairs(to, at(c), at(c + LANES));
    }
}

// Makes one head's queries, and writes its keys and values to the page.
static void project_head(const Matrix& matrix, int head, const Pair* x, Page page, const Pair* next,
                         Pair* queries) {
    const int pairs = matrix.inputs / 2, size = PANEL * pairs, rows = page.rows;
    const Pair* panel = matrix.weights + 3L * head * size;
    multiply(x, pairs, rows, panel, PANEL, pairs, panel + size,
             [&](int row, Row& sums) { store_pairs(queries + row * PANEL / 2, sums); });
    multiply(x, pairs, rows, panel + size, PANEL, pairs, panel + 2 * size, [&](int row, Row& sums) {
        Pair key[PANEL / 2];
        store_pairs(key, sums);
        for (int pair = 0; pair < PANEL / 2; pair++) page.keys[pair * rows + row] = key[pair];
    });
    multiply(x, pairs, rows, panel + 2 * size, PANEL, pairs, next, [&](int row, Row& sums) {
        Pair* to = page.values() + row / 2 * PANEL;
        for (int v = 0; v < VECTORS; v++, to += LANES) {
            __m512i cells = _mm512_cvtepu16_epi32((__m256i)_mm512_cvtneps_pbh(sums[v]));
            if (row % 2) cells = _mm512_slli_epi32(cells, 16) | _mm512_loadu_si512(to);
            _mm512_storeu_si512(to, cells);
        }
    });
}

// Turns a row of scores into shares of attention, and gives the inverse of their sum.
static float soften(float* scores, int keys, Pair* shares) {
    constexpr float SCALE = 1.44269504f / 8;  // log2(e) / sqrt(PANEL)
    std::fill_n(scores + keys, 2 * LANES, -1e9f);
    Floats top = load(scores), sum = {};
    for (int key = LANES; key < keys; key += LANES) top = _mm512_max_ps(top, load(scores + key));
    const float shift = _mm512_reduce_max_ps(top) * SCALE;
    // The floor keeps clear of denormal numbers, which are slow.
    auto at = [&](int key) {
        return power_of_two(_mm512_max_ps(load(scores + key) * SCALE - shift, spread(-60)));
    };
    for (int key = 0; key < keys; key += 2 * LANES) {
        const Floats low = at(key), high = at(key + LANES);
        sum += low + high;
        store_pairs(shares + key / 2, low, high);
    }
    return 1 / _mm512_reduce_add_ps(sum);
}

// The last page is the queries' own. Rows of `heard` are `pitch` apart.
static void attend(const Pair* queries, const std::vector<Page>& pages, const Pair* next,
                   Pair* heard, int pitch) {
    static thread_local std::vector<float> score_room, mix_room, gain_room;
    static thread_local std::vector<Pair> share_room;
    const int rows = pages.back().rows, count = pages.size();
    int keys = 0;
    for (const Page& page : pages) keys += page.rows;
    const long span = (keys / PANEL + 2) * PANEL + 2 * LANES;
    float *scores = room(score_room, rows * span), *gains = room(gain_room, rows);
    Pair* shares = room(share_room, whole_tiles(rows) * span / 2);
    Row* mixes = (Row*)room(mix_room, rows * PANEL);
    // A page has fewer keys than a panel has columns. The next page overwrites the surplus.
    for (int n = 0, key = 0; n < count; key += pages[n++].rows) {
        const Pair* ahead = n + 1 < count ? pages[n + 1].keys : pages[0].values();
        multiply(queries, PANEL / 2, rows, pages[n].keys, pages[n].rows, PANEL / 2, ahead,
                 [&](int row, Row& sums) {
                     for (int v = 0; v < VECTORS; v++)
                         _mm512_storeu_ps(scores + row * span + key + v * LANES, sums[v]);
                 });
    }
    for (int row = 0; row < rows; row++)
        gains[row] = soften(scores + row * span, keys, shares + row * span / 2);
    std::memset(mixes, 0, rows * sizeof(Row));
    for (int n = 0, key = 0; n < count; key += pages[n++].rows) {
        const Pair* ahead = n + 1 < count ? pages[n + 1].values() : next;
        multiply(shares + key / 2, span / 2, rows, pages[n].values(), PANEL, pages[n].rows / 2,
                 ahead, [&](int row, Row& sums) {
                     for (int v = 0; v < VECTORS; v++) mixes[row][v] += sums[v];
                 });
    }
    for (int row = 0; row < rows; row++) {
        for (Floats& mix : mixes[row]) mix *= gains[row];
        store_pairs(heard + row * pitch, mixes[row]);
    }
}

// Adds what was heard to these rows, and then the feed-forward layers' answer.
static void feed(const Block& block, const Pair* heard, float* x, int rows) {
    static thread_local std::vector<Pair> normed_room, hidden_room;
    const int width = block.widen.inputs, hidden_pairs = block.widen.outputs / 2;
    Pair* normed = room(normed_room, whole_tiles(rows) * width / 2);
    Pair* hidden = room(hidden_room, whole_tiles(rows) * hidden_pairs);
    auto add = [&](int row, int column, Row& sums) {
        float* to = x + row * width + column;
        for (int v = 0; v < VECTORS; v++, to += LANES) _mm512_storeu_ps(to, load(to) + sums[v]);
    };
    project(block.out, heard, rows, block.widen.weights, add);
    normalise(block.feed_norm, x, rows, width, normed);
    project(block.widen, normed, rows, block.narrow.weights, [&](int row, int column, Row& sums) {
        for (int v = 0; v < VECTORS; v++) sums[v] = gelu(sums[v]);
        store_pairs(hidden + row * hidden_pairs + column / 2, sums);
    });
    project(block.narrow, hidden, rows, hidden, add);
}

// Updates `x`, which is [BRANCHES][rows][width]. Each of `chunks` is [block][branch][head] pages of
// `lengths` rows, an even number up to PANEL. The last is this chunk's, and is written.
extern "C" void transform(const Block* block, int index, float* x, Pair* const* chunks,
                          const int* lengths, int count, int threads) {
    static thread_local std::vector<Pair> heard_room;
    const int rows = lengths[count - 1], width = block->widen.inputs;
    const int heads = block->out.inputs / PANEL, heard_pairs = block->out.inputs / 2;
    Pair* heard = room(heard_room, (BRANCHES * rows + TILE) * heard_pairs);
#pragma omp parallel num_threads(threads)
    {
        static thread_local std::vector<Pair> normed_room, query_room;
        Pair* normed = room(normed_room, whole_tiles(rows) * width / 2);
        Pair* queries = room(query_room, whole_tiles(rows) * PANEL / 2);
        std::vector<Page> pages(count);
        int normed_branch = -1;
#pragma omp for schedule(static)
        for (int task = 0; task < BRANCHES * heads; task++) {
            const int branch = task / heads, head = task % heads;
            if (branch != normed_branch)
                normalise(block->attention_norm, x + branch * rows * width, rows, width, normed);
            normed_branch = branch;
            for (int n = 0; n < count; n++)
                pages[n] = {
                    chunks[n] + (long(index) * BRANCHES * heads + task) * lengths[n] * PANEL,
                    lengths[n]};
            const Matrix& matrix = block->query_key_value;
            project_head(matrix, head, normed, pages.back(), pages[0].keys, queries);
            const Pair* next = head + 1 < heads
                                   ? matrix.weights + 3L * (head + 1) * PANEL * width / 2
                                   : block->out.weights;
            attend(queries, pages, next, heard + branch * rows * heard_pairs + head * PANEL / 2,
                   heard_pairs);
        }
        const int tiles = ceil_div(BRANCHES * rows, TILE), thread = omp_get_thread_num(),
                  team = omp_get_num_threads();
        const int first = tiles * thread / team * TILE;
        const int end = std::min(tiles * (thread + 1) / team * TILE, BRANCHES * rows);
        if (first < end) feed(*block, heard + first * heard_pairs, x + first * width, end - first);
    }
}
