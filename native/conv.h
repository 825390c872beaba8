// What the direct and the FFT convolution share: their weights' layout, their input and output, and
// their integer matrix product.

#pragma once

#include "simd.h"
#include "threads.h"

constexpr int PANEL = LANES * VECTORS;  // output channels that are summed together
constexpr int GROUP = 128;              // inputs of a row that share a scale, in a direct layer
constexpr int LINE_FLOATS = CACHE_LINE / sizeof(float);

// Rows that are summed together: what the registers hold.
template <int BITS>
constexpr int TILE = BITS == 8 && SHORT_SUMS ? 4 : 6;

typedef int32_t __attribute__((may_alias)) Word;  // two or four quantised inputs

// The largest integer that an input is quantised to. Spectra are signed, and the sum of two of
// their rounded parts may be one more, which must still fit.
constexpr int input_levels(int bits, bool spectra) {
    return bits == 16 ? 4095 : spectra ? 126 : 254;
}

// Rounds 32 / BITS vectors, `stride` apart, to integers, with each lane's in one word. So a word
// holds inputs that are LANES apart, and the weights are packed to match.
template <int BITS>
ALWAYS_INLINE Ints quantise(const Floats* values, int stride, float inverse_scale, float zero) {
    Ints word = {};
    UNROLL for (int part = 0; part < 32 / BITS; part++) {
        // Adding 1.5 * 2^23 leaves the rounded value in the low bits of the mantissa.
        const Ints level = (Ints)(values[part * stride] * inverse_scale + (12582912.f + zero));
        word |= (level & ((1 << BITS) - 1)) << part * BITS;
    }
    return word;
}

// Packed weights are read once from start to end, in lines that have a word for each output of a
// panel. A panel is its planes (a direct layer's taps), a line of scales for each bin, and one of
// biases. A plane is its groups of inputs, each after a line with minus the sum of its weights.
struct Layout {
    int words;  // in a row of quantised inputs: a multiple of 4
    int group_words, groups, planes, bins, panels;

    explicit Layout(const sn_conv& conv) {
        const int span = 32 / conv.bits * LANES, size = conv.fft_size;
        words = conv.inputs / span * LANES + round_up(std::min(conv.inputs % span, LANES), 4);
        group_words = size ? words : GROUP * conv.bits / 32;
        groups = ceil_div(words, group_words);
        planes = size ? 3 * size / 2 - 1 : conv.taps;
        bins = size / 2 + 1;
        panels = ceil_div(conv.outputs, PANEL);
    }

    int words_of(int group) const { return std::min(group_words, words - group * group_words); }

    // These count vectors from the start of the weights.
    long panel(long index) const {
        return index * (planes * (groups + words) + bins + 1) * VECTORS;
    }
    long group(int index, int plane, int group) const {
        return panel(index) + (plane * (groups + words) + group * (1 + group_words)) * VECTORS;
    }
    long scales(int index, int bin = 0) const { return group(index, planes, 0) + bin * VECTORS; }
    long biases(int index) const { return scales(index, bins); }
};

// Bins are in the order 0, N/2, 1, 2 and so on. The first two are real, and have a plane each.
constexpr int first_plane(int bin) { return bin < 2 ? bin : 3 * bin - 4; }

inline bool is_supported(const sn_conv& conv) {
    const int size = conv.fft_size;
    if ((conv.bits != 8 && conv.bits != 16) || std::min({conv.inputs, conv.outputs, conv.taps}) < 1)
        return false;
    const bool has_fft = size == 16 || size == 32 || size == 64;
    return !size || (has_fft && conv.taps < size && conv.inputs % (4 * LANES) == 0);
}

// Input and output

// Null before and after the signal.
inline const float* row_of(const sn_signal& signal, int row, int channels) {
    if (row < 0 || row >= signal.held_rows + signal.chunk_rows) return nullptr;
    if (row < signal.held_rows) return signal.held + long(row) * channels;
    return signal.chunk + long(row - signal.held_rows) * channels;
}

// Adds sin(pi x)^2 / pi, which has a period of 1, to each x. The polynomial is within 1e-6.
// The vectors go through it in step, since each operation must wait for the one before it.
template <int COUNT>
ALWAYS_INLINE void add_wave(Floats* x) {
    constexpr float TERMS[] = {3.3654809f, -9.3649945f, 13.573452f, -10.333941f, 3.1415663f};
    Floats square[COUNT], sum[COUNT];
    UNROLL for (int n = 0; n < COUNT; n++) square[n] = in_order(x[n] - nearest(x[n]));
    UNROLL for (int n = 0; n < COUNT; n++) square[n] = in_order(square[n] * square[n]);
    UNROLL for (int n = 0; n < COUNT; n++) sum[n] = broadcast(TERMS[0]);
    UNROLL for (int term = 1; term < 5; term++)
        UNROLL for (int n = 0; n < COUNT; n++) sum[n] = in_order(sum[n] * square[n] + TERMS[term]);
    UNROLL for (int n = 0; n < COUNT; n++) x[n] = in_order(x[n] + sum[n] * square[n]);
}

// An `sn_activation` for one vector of channels. Lanes past the last channel give zero.
template <bool SNAKE>
struct Activator {
    Floats scale, shift, factor;

    ALWAYS_INLINE Activator(const sn_activation& activation, int channel, int channels) {
        const int count = channels - channel;
        scale = activation.scale ? load(activation.scale + channel, count) : broadcast(1.f);
        shift = activation.shift ? load(activation.shift + channel, count) : Floats{};
        factor = broadcast(activation.slope);
        if constexpr (SNAKE) {  // u + sin(alpha u)^2 / alpha, with u measured in the sine's periods
            const Floats frequency = load(activation.alpha + channel, count, 1) * 0.31830988f;
            scale *= frequency, shift *= frequency, factor = 1 / frequency;
        }
    }

    template <int COUNT>
    ALWAYS_INLINE void in_place(Floats* x) const {
        UNROLL for (int n = 0; n < COUNT; n++) x[n] = in_order(x[n] * scale + shift);
        if constexpr (SNAKE) add_wave<COUNT>(x);
        UNROLL for (int n = 0; n < COUNT; n++)
            x[n] = SNAKE ? x[n] * factor : maximum(x[n], x[n] * factor);
    }
};

// A convolution's input. Its taps see it activated, and with `padding` rows of zeros first.
struct ConvInput {
    sn_signal signal;
    sn_activation activation = {nullptr, nullptr, nullptr, 1};
    int padding = 0;

    const float* row(int index, int channels) const {
        return row_of(signal, index - padding, channels);
    }
};

// Where a convolution's rows go, and two signals that are added to them. One of those may be `y`.
struct ConvOutput {
    float* y;
    int rows, channels;
    sn_signal residuals[2] = {};

    // Writes a panel's part of every `step`th row of a range, from [row][VECTORS].
    void write(int panel, Range range, int step, const Floats* values) const {
        const ConvOutput copy = *this;  // Otherwise each store might have changed it.
        const int column = panel * PANEL, count = channels - column;
        for (int row = range.begin; row < range.end; row += step, values += VECTORS) {
            if (__builtin_expect(count >= PANEL, 1)) copy.write_row(row, column, PANEL, values);
            else copy.write_row(row, column, count, values);
        }
    }

    ALWAYS_INLINE void write_row(int row, int column, int count, const Floats* values) const {
        Floats sums[VECTORS];
        UNROLL for (int v = 0; v < VECTORS; v++) sums[v] = values[v];
        UNROLL for (int index = 0; index < 2; index++) {
            const float* skip = row_of(residuals[index], row, channels);
            if (!skip) continue;
            UNROLL for (int v = 0; v < VECTORS; v++)
                sums[v] += load(skip + column + v * LANES, count - v * LANES);
        }
        float* out = y + long(row) * channels + column;
        UNROLL for (int v = 0; v < VECTORS; v++) store(out + v * LANES, sums[v], count - v * LANES);
    }

    // Memory is idle during the products, so that is when to fetch what `write` will touch.
    ALWAYS_INLINE void prefetch(int row, int panel) const {
        const float *out = y + long(row) * channels, *first = row_of(residuals[0], row, channels),
                    *second = row_of(residuals[1], row, channels);
        UNROLL for (int c = 0; c < PANEL; c += LINE_FLOATS) {
            if (first) __builtin_prefetch(first + panel * PANEL + c, 0, 2);
            if (second) __builtin_prefetch(second + panel * PANEL + c, 0, 2);
            if (out != first) __builtin_prefetch(out + panel * PANEL + c, 0, 2);
        }
    }
};

// The matrix product

// Memory to prefetch during a product, `step` bytes for each line of weights.
struct Stream {
    const char* next;
    long step;
};

// sums += inputs * weights, for ROWS of inputs, `stride` apart, and `words` lines of weights.
// This loop is nearly all of Kokoro's arithmetic.
template <int BITS, int ROWS>
ALWAYS_INLINE void accumulate(Ints (&sums)[ROWS][VECTORS], const Word* inputs, long stride,
                              long words, const Ints* weights, Stream& soon, Stream& later) {
#ifdef __aarch64__
    accumulate_by_element<BITS>(sums, inputs, stride, words, weights);
#else
    constexpr auto dot = BITS == 8 ? dot_u8_i8 : dot_i16;
    constexpr int STEP = BITS == 8 && SHORT_SUMS ? 2 : 1;
    constexpr int LINES = LANES == 8 ? 4 : STEP;  // AVX2 is limited by its number of instructions.
    for (const Word* end = inputs + words; inputs < end; inputs += LINES) {
        __builtin_prefetch(soon.next), soon.next += LINES * soon.step;
        __builtin_prefetch(later.next, 0, 2), later.next += LINES * later.step;
        UNROLL for (int word = 0; word < LINES; word += STEP, weights += STEP * VECTORS) {
            Ints lines[STEP * VECTORS], input[STEP];
            UNROLL for (int v = 0; v < STEP * VECTORS; v++) lines[v] = in_register(weights[v]);
            UNROLL for (int r = 0; r < ROWS; r++) {
                UNROLL for (int n = 0; n < STEP; n++)
                    input[n] = broadcast(inputs[r * stride + word + n]);
                UNROLL for (int v = 0; v < VECTORS; v++) {
                    Ints& sum = sums[r][v];
                    if constexpr (STEP == 1) sum = dot(sum, input[0], lines[v]);
                    else sum = dot_two_u8_i8(sum, input, lines[v], lines[VECTORS + v]);
                }
            }
        }
    }
#endif
}

// Multiplies an even number of rows by one group of weights, which stays in the L1 cache. The next
// weights, which are in no cache, are fetched at an even pace meanwhile, and so is `upcoming`.
// A tile's sums begin as `start(row, v)` and end in `finish(row, v, sum)`, after `before(row)`.
template <int BITS, class Start, class Finish, class Before>
ALWAYS_INLINE void multiply(const Word* inputs, long stride, int rows, const Ints* weights,
                            int words, Stream& upcoming, Start start, Finish finish,
                            Before before) {
    constexpr int LINE = sizeof(Ints) * VECTORS;
    const int lead = std::max(words * LINE, 8192) + 2048;
    Stream soon{(const char*)weights + lead, ceil_div(LINE, ceil_div(rows, TILE<BITS>))};
    Stream later = upcoming;
    const auto tile = [&](auto size, int row) INLINE_LAMBDA {
        constexpr int ROWS = decltype(size)::value;
        before(row);
        Ints sums[ROWS][VECTORS];
        UNROLL for (int r = 0; r < ROWS; r++)
            UNROLL for (int v = 0; v < VECTORS; v++) sums[r][v] = start(row + r, v);
        accumulate<BITS>(sums, inputs + row * stride, stride, words, weights, soon, later);
        UNROLL for (int r = 0; r < ROWS; r++)
            UNROLL for (int v = 0; v < VECTORS; v++) finish(row + r, v, sums[r][v]);
    };
    int row = 0;
    for (; row + TILE<BITS> <= rows; row += TILE<BITS>)
        tile(std::integral_constant<int, TILE<BITS>>(), row);
    if (rows - row == 4) tile(std::integral_constant<int, 4>(), row);
    if (rows - row == 2) tile(std::integral_constant<int, 2>(), row);
    upcoming = later;
}

// Running a layer. Every thread of the team calls `convolve`, with `workspace_size` bytes of its
// own that begin on a cache line. It returns when all of the team's tasks so far are done.

typedef void Convolve(const Team&, char* workspace, const sn_conv&, const ConvInput&,
                      const ConvOutput&);
Convolve direct_convolve, fft_convolve;
size_t direct_workspace_size(const sn_conv& conv);
size_t fft_workspace_size(const sn_conv& conv);

inline size_t workspace_size(const sn_conv& conv) {
    return (conv.fft_size ? fft_workspace_size : direct_workspace_size)(conv);
}

inline void convolve(const Team& team, char* workspace, const sn_conv& conv, const ConvInput& input,
                     const ConvOutput& output) {
    if (output.rows < 1) return team.wait();
    (conv.fft_size ? fft_convolve : direct_convolve)(team, workspace, conv, input, output);
}
