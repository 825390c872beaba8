// Direct convolutions and linear layers in 8- and 16-bit integers, and the activations' gradients.
//
// One dot-product instruction does two (16-bit) or four (8-bit) multiply-adds in each 32-bit lane,
// against one for floats. Signals stay floats between layers. Each group of a row's channels is
// quantised with a scale of its own, so a loud channel costs few others their precision, and no
// result depends on how the rows are shared out.

#include "conv.h"

namespace {

constexpr int CHUNK = 144;  // most rows that a thread takes at once: whole tiles

// How a group was quantised: a value is (level - zero_point) * scale.
struct Grid {
    float scale;
    int zero_point;
};

// One thread's working memory: consecutive rows of input, and one panel of their output.
struct Chunk {
    const sn_conv& conv;
    const Layout layout{conv};
    const long capacity = CHUNK + (conv.taps - 1) * conv.dilation;  // in rows of input

    Floats* totals = nullptr;  // [row][vector]
    Word* levels = nullptr;    // [group][row][word]
    Grid* grids = nullptr;     // [group][row]

    // Returns the size of the workspace, which may be null.
    size_t place(char* workspace) {
        Arena arena(workspace);
        totals = (Floats*)arena.take<float>(CHUNK * PANEL);
        levels = arena.take<int32_t>(layout.groups * capacity * layout.group_words);
        grids = arena.take<Grid>(layout.groups * capacity);
        return arena.size();
    }

    // Activates and quantises the input for `rows` rows of output. 8-bit levels span the group's
    // range, and are read as signed where BYTE_OFFSET is 0. 16-bit ones are centred on zero.
    template <int BITS, bool SNAKE>
    void fill(const ConvInput& input, int first, int rows) const {
        constexpr int PARTS = 32 / BITS, COUNT = GROUP / LANES;
        const int channels = conv.inputs, reach = capacity - CHUNK;
        for (int row = 0; row < rows + reach; row++) {
            const float* x = input.row(first + row, channels);
            for (int group = 0; group < layout.groups; group++) {
                Floats values[COUNT], low = {}, high = {};
                UNROLL for (int v = 0; v < COUNT; v++) {
                    const int c = group * GROUP + v * LANES;
                    values[v] = Floats{};
                    if (!x || c >= channels) continue;
                    const Activator<SNAKE> activate(input.activation, c, channels);
                    values[v] = load(x + c, channels - c);
                    activate.template in_place<1>(values + v);
                    low = minimum(low, values[v]), high = maximum(high, values[v]);
                }
                const float below = BITS == 8 ? greatest_lane(-low) : 0;
                const float range = below + greatest_lane(BITS == 8 ? high : maximum(high, -low));
                const float scale = std::max(range, 1e-20f) / input_levels(BITS, false);
                const float inverse = 1 / scale;
                const float lowest = BITS == 8 ? BYTE_OFFSET - 128 : 0;
                const float zero = lowest + __builtin_rintf(below * inverse);
                grids[group * capacity + row] = {scale, int(zero)};
                Ints* to = (Ints*)(levels + (group * capacity + row) * (GROUP / PARTS));
                UNROLL for (int v = 0; v < COUNT; v += PARTS)
                    *to++ = quantise<BITS>(values + v, 1, inverse, zero);
            }
        }
    }

    // Adds one group of one tap to the totals, and prefetches `output` unless it is null.
    // Inlined, it would run short of registers.
    template <int BITS>
    [[gnu::noinline]] void add_group(int panel, int tap, int group, int first, int rows,
                                     const ConvOutput* output) const {
        constexpr int WORDS = GROUP * BITS / 32;
        const long at = group * capacity + tap * conv.dilation;
        const Ints* weights = (const Ints*)conv.packed + layout.group(panel, tap, group);
        const Grid* grid = grids + at;
        Floats* total = totals;
        Stream nothing{(const char*)grid, 0};
        multiply<BITS>(
            levels + at * WORDS, WORDS, rows, weights + VECTORS, layout.words_of(group), nothing,
            [=](int row, int v) { return BITS == 8 ? weights[v] * grid[row].zero_point : Ints{}; },
            [=](int row, int v, Ints sum) {
                total[row * VECTORS + v] += to_floats(sum) * grid[row].scale;
            },
            [=](int row) INLINE_LAMBDA {
                for (int r = 0; output && r < TILE<BITS>; r++)
                    output->prefetch(first + row + r, panel);
            });
    }

    template <int BITS>
    void write_panel(int panel, int first, int rows, const ConvOutput& output) const {
        std::memset(totals, 0, rows * PANEL * sizeof(float));
        for (int tap = 0; tap < conv.taps; tap++)
            for (int group = 0; group < layout.groups; group++)
                add_group<BITS>(panel, tap, group, first, rows, tap || group ? nullptr : &output);
        const Floats *scales = (const Floats*)conv.packed + layout.scales(panel),
                     *biases = (const Floats*)conv.packed + layout.biases(panel);
        for (int at = 0; at < rows * VECTORS; at++)
            totals[at] = totals[at] * scales[at % VECTORS] + biases[at % VECTORS];
        output.write(panel, {first, std::min(first + rows, output.rows)}, 1, totals);
    }
};

// A task is some panels of one chunk. With few chunks, several threads each quantise the same one.
template <int BITS>
void convolve(const Team& team, const Chunk& chunk, const ConvInput& input,
              const ConvOutput& output) {
    const int length = output.rows, panels = chunk.layout.panels;
    const int stride = round_up(ceil_div(length, ceil_div(length, CHUNK)), TILE<BITS>);
    const int chunks = ceil_div(length, stride);
    const int panels_a_task = ceil_div(panels, ceil_div(8 * team.size, chunks));
    const int tasks_a_chunk = ceil_div(panels, panels_a_task);
    const auto fill = input.activation.alpha ? &Chunk::fill<BITS, true> : &Chunk::fill<BITS, false>;
    int filled = -1;
    team.for_each(chunks * tasks_a_chunk, [&](int task) {
        const int first = task / tasks_a_chunk * stride;
        const int begin = task % tasks_a_chunk * panels_a_task;
        const int rows = round_up(std::min(stride, length - first), 2);
        if (filled != first) (chunk.*fill)(input, filled = first, rows);
        for (int panel = begin; panel < std::min(begin + panels_a_task, panels); panel++)
            chunk.write_panel<BITS>(panel, first, rows, output);
    });
}

// A strip of channels, summed down all the rows in order.
template <bool SNAKE>
void backward_strip(const sn_activation& activation, const float* x, int rows, int channels,
                    int begin, float* gradient, float* scale_gradient, float* shift_gradient) {
    Floats scale_sums[VECTORS] = {}, shift_sums[VECTORS] = {};
    for (long row = 0; row < long(rows) * channels; row += channels) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const int c = begin + v * LANES, count = channels - c;
            if (count <= 0) break;
            const Activator<false> affine(activation, c, channels);
            const Floats input = load(x + row + c, count), u = input * affine.scale + affine.shift;
            Floats slope = u > 0 ? broadcast(1.f) : affine.factor;
            // Snake's derivative is 1 + sin(2 alpha u), and sin(2t) = 1 - 2 sin(t - pi/4)^2.
            if constexpr (SNAKE) {
                Floats phase = u * load(activation.alpha + c, count) * 0.31830988f - 0.25f;
                Floats with_wave = phase -= nearest(phase);
                add_wave<1>(&with_wave);
                slope = 2 - 6.2831853f * (with_wave - phase);
            }
            const Floats inner = load(gradient + row + c, count) * slope;
            store(gradient + row + c, inner * affine.scale, count);
            scale_sums[v] += inner * input, shift_sums[v] += inner;
        }
    }
    for (int v = 0, c = begin; v < VECTORS && c < channels; v++, c += LANES) {
        store(scale_gradient + c, scale_sums[v], channels - c);
        store(shift_gradient + c, shift_sums[v], channels - c);
    }
}

}  // namespace

size_t direct_workspace_size(const sn_conv& conv) { return Chunk{conv}.place(nullptr); }

void direct_convolve(const Team& team, char* workspace, const sn_conv& conv, const ConvInput& input,
                     const ConvOutput& output) {
    Chunk chunk{conv};
    chunk.place(workspace);
    if (conv.bits == 8) convolve<8>(team, chunk, input, output);
    else convolve<16>(team, chunk, input, output);
}

sn_status sn_conv1d(sn_context* context, const sn_conv* conv, const sn_activation* activation,
                    const sn_signal* x, int padding, const sn_signal residuals[2], float* y,
                    int rows) noexcept {
    if (rows < 1 || !is_supported(*conv)) return SN_BAD_SHAPE;
    Scratch scratch(*context);
    const auto workspace = scratch.per_thread<char>(workspace_size(*conv));
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;
    parallel(*context, [&](const Team& team) {
        convolve(team, workspace.of(team), *conv, {*x, *activation, padding},
                 {y, rows, conv->outputs, {residuals[0], residuals[1]}});
    });
    return SN_OK;
}

sn_status sn_activation_backward(sn_context* context, const sn_activation* activation,
                                 const float* x, int rows, int channels, float* gradient,
                                 float* scale_gradient, float* shift_gradient) noexcept {
    const auto strip = activation->alpha ? backward_strip<true> : backward_strip<false>;
    for_each(*context, ceil_div(channels, PANEL), [&](int task) {
        strip(*activation, x, rows, channels, task * PANEL, gradient, scale_gradient,
              shift_gradient);
    });
    return SN_OK;
}
