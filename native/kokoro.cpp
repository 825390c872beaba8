// Whole parts of Kokoro's network, each in one call: its Snake blocks, PL-BERT and its LSTMs.
//
// Between these layers Python would hold its global lock, and leave every thread but one idle.

#include "conv.h"

namespace {

size_t largest_workspace(const sn_conv* convs, int count) {
    size_t size = 0;
    for (int index = 0; index < count; index++) size = std::max(size, workspace_size(convs[index]));
    return size;
}

ALWAYS_INLINE Floats sigmoid(Floats x) { return 1 / (1 + exp_vector(-x)); }
ALWAYS_INLINE Floats hyperbolic_tangent(Floats x) { return 2 * sigmoid(2 * x) - 1; }

// The generator's residual blocks

constexpr int LAYERS = 6;

int reach_of(const sn_conv& conv) { return (conv.taps - 1) * conv.dilation; }

sn_signal without_first(sn_signal signal, int rows, int channels) {
    const int held = std::min(rows, signal.held_rows);
    const int chunk = std::min(rows - held, signal.chunk_rows);
    return {signal.held + long(held) * channels, signal.chunk + long(chunk) * channels,
            signal.held_rows - held, signal.chunk_rows - chunk};
}

// A long chunk goes through all six layers one slice at a time, so that it stays in the L3 cache.
struct SnakeBlock {
    const sn_conv* convs;
    const sn_activation* activations;
    int channels, lag;
    float *history, *earlier;  // `earlier` is the history as it was before this slice
    float *inner, *stream;     // a pair's first output, and the sum that every pair adds to

    // Returns the number of rows that it has written to y.
    int run(const Team& team, char* workspace, const float* x, int rows, int seen, bool last,
            const sn_signal& addend, float* y) const {
        team.for_each(1, [&](int) { std::copy_n(history, 2L * lag * channels, earlier); });
        sn_signal residual = {};
        long at = 0;           // in the history
        int stream_row = lag;  // Each pair's output overwrites the rows that it adds to.
        for (int layer = 0; layer < LAYERS; layer++) {
            const int reach = reach_of(convs[layer]), held = std::min(seen, reach);
            const sn_signal input{earlier + at, x, held, rows};
            team.start_each(1, [&](int) { keep_end(input, reach, history + at); });
            const int written = std::max(seen - reach / 2, 0);  // by this layer, before now
            const int count = std::max(seen + rows - (last ? 0 : reach / 2), 0) - written;
            stream_row -= seen - written;
            ConvOutput output{inner, count, channels};
            if (layer % 2 == 0) {  // The residual begins where the next layer's output does.
                const int next = std::max(written - reach_of(convs[layer + 1]) / 2, 0);
                residual = without_first(input, held - (seen - next), channels);
            } else {
                output.y = layer == LAYERS - 1 ? y : stream + long(stream_row) * channels;
                output.residuals[0] = residual;
                if (layer == LAYERS - 1) output.residuals[1] = addend;
            }
            const int padding = std::min(reach - held, reach / 2);
            convolve(team, workspace, convs[layer], {input, activations[layer], padding}, output);
            x = output.y, rows = count, seen = written, at += reach * channels;
        }
        return rows;
    }

    void keep_end(const sn_signal& signal, int reach, float* to) const {
        const int rows = signal.held_rows + signal.chunk_rows;
        for (int row = std::max(rows - reach, 0); row < rows; row++)
            to = std::copy_n(row_of(signal, row, channels), channels, to);
    }
};

// PL-BERT

constexpr int HEAD = 64;        // channels
constexpr int QUERIES = 4;      // rows that attend together
constexpr int ROWS_A_TASK = 8;  // of the steps that take each row alone
constexpr float NORM_EPSILON = 1e-12f;

// [QUERIES][PANEL] of `y` = [QUERIES][depth] of `a` times [depth][PANEL] of `b`
ALWAYS_INLINE void multiply_floats(const float* a, long a_stride, const float* b, long b_stride,
                                   int depth, float* y, long y_stride) {
    Floats sums[QUERIES][VECTORS] = {};
    for (int k = 0; k < depth; k++)
        UNROLL for (int r = 0; r < QUERIES; r++)
            UNROLL for (int v = 0; v < VECTORS; v++)
                sums[r][v] += a[r * a_stride + k] * load(b + k * b_stride + v * LANES);
    UNROLL for (int r = 0; r < QUERIES; r++)
        UNROLL for (int v = 0; v < VECTORS; v++) store(y + r * y_stride + v * LANES, sums[r][v]);
}

// Scores past `count` are padding, up to a whole vector.
void softmax(float* scores, int count) {
    const int padded = round_up(count, LANES);
    std::fill(scores + count, scores + padded, -1e30f);
    Floats largest = load(scores), sum = {};
    for (int at = 0; at < padded; at += LANES) largest = maximum(largest, load(scores + at));
    const float peak = greatest_lane(largest);
    for (int at = 0; at < padded; at += LANES) {
        store(scores + at, exp_vector(load(scores + at) - peak));
        sum += load(scores + at);
    }
    const float inverse = 1 / sum_of_lanes(sum);
    for (int at = 0; at < padded; at += LANES) store(scores + at, load(scores + at) * inverse);
}

int attention_floats(int rows) { return (3 * HEAD + QUERIES) * round_up(rows, PANEL); }

// One head. `qkv` is [rows][3][width], and `y` has rows to spare, up to a multiple of QUERIES.
void attend(const float* qkv, int rows, int width, float* work, float* y) {
    const int padded = round_up(rows, PANEL);
    float *queries = work, *keys = queries + padded * HEAD, *values = keys + padded * HEAD;
    float* scores = values + padded * HEAD;
    std::fill(work, values, 0.f);
    for (int row = 0; row < rows; row++, qkv += 3 * width) {
        for (int c = 0; c < HEAD; c++) queries[row * HEAD + c] = qkv[c] * 0.125f;
        float* column = keys + row / PANEL * PANEL * HEAD + row % PANEL;  // [panel][channel][row]
        for (int c = 0; c < HEAD; c++) column[c * PANEL] = qkv[width + c];
        std::copy_n(qkv + 2 * width, HEAD, values + row * HEAD);
    }
    for (int row = 0; row < rows; row += QUERIES) {
        for (int key = 0; key < padded; key += PANEL)
            multiply_floats(queries + row * HEAD, HEAD, keys + key * HEAD, PANEL, HEAD,
                            scores + key, padded);
        for (int r = 0; r < QUERIES; r++) softmax(scores + r * padded, rows);
        for (int c = 0; c < HEAD; c += PANEL)
            multiply_floats(scores, padded, values + c, HEAD, rows, y + row * width + c, width);
    }
}

// `norm` is the scales, and then the shifts.
void layer_norm(float* x, int width, const float* norm) {
    Floats sum = {}, squares = {};
    for (int c = 0; c < width; c += LANES) sum += load(x + c);
    const float mean = sum_of_lanes(sum) / width;
    for (int c = 0; c < width; c += LANES) squares += (load(x + c) - mean) * (load(x + c) - mean);
    const float inverse = 1 / __builtin_sqrtf(sum_of_lanes(squares) / width + NORM_EPSILON);
    for (int c = 0; c < width; c += LANES)
        store(x + c, (load(x + c) - mean) * inverse * load(norm + c) + load(norm + width + c));
}

// In its approximation by tanh.
void gelu(float* x, int width) {
    for (int c = 0; c < width; c += LANES) {
        const Floats u = load(x + c);
        store(x + c, u * sigmoid(1.5957691f * (u + 0.044715f * u * u * u)));
    }
}

// LSTMs

constexpr int HIDDEN = 256;

// gates += weights * hidden. The hidden state lies in [-1, 1], so its scale is fixed.
void add_recurrence(const sn_conv& layer, const Floats* hidden, float* gates) {
    constexpr float TOP = input_levels(16, false);
    const Layout layout(layer);
    Stream nothing{(const char*)hidden, 0};
    alignas(64) Ints levels[HIDDEN / LANES / 2];
    for (int v = 0; v < HIDDEN / LANES; v += 2) levels[v / 2] = quantise<16>(hidden + v, 1, TOP, 0);
    for (int panel = 0; panel < layout.panels; panel++, gates += PANEL) {
        Ints sums[1][VECTORS] = {};
        for (int group = 0; group < layout.groups; group++) {
            const Ints* header = (const Ints*)layer.packed + layout.group(panel, 0, group);
            const Word* inputs = (const Word*)levels + group * layout.group_words;
            accumulate<16>(sums, inputs, 0, layout.group_words, header + VECTORS, nothing, nothing);
        }
        const Floats* scales = (const Floats*)layer.packed + layout.scales(panel);
        UNROLL for (int v = 0; v < VECTORS; v++)
            ((Floats*)gates)[v] += to_floats(sums[0][v]) * scales[v] * (1 / TOP);
    }
}

// Gates are in torch's order: input, forget, cell, output.
void run_lstm(const sn_conv& layer, int direction, float* gates, int rows, float* y) {
    constexpr int COUNT = HIDDEN / LANES;
    Floats hidden[COUNT] = {}, cell[COUNT] = {};
    for (int step = 0; step < rows; step++) {
        const long at = 2L * (direction ? rows - 1 - step : step) + direction;
        add_recurrence(layer, hidden, gates + at * 4 * HIDDEN);
        const Floats* gate = (const Floats*)(gates + at * 4 * HIDDEN);
        for (int v = 0; v < COUNT; v++) {
            cell[v] = sigmoid(gate[COUNT + v]) * cell[v] +
                      sigmoid(gate[v]) * hyperbolic_tangent(gate[2 * COUNT + v]);
            hidden[v] = sigmoid(gate[3 * COUNT + v]) * hyperbolic_tangent(cell[v]);
            store(y + at * HIDDEN + v * LANES, hidden[v]);
        }
    }
}

}  // namespace

sn_status sn_snake_block(sn_context* context, const sn_conv convs[6],
                         const sn_activation activations[6], const float* x, int rows, int seen,
                         int last, float* history, const sn_signal* addend, float* y,
                         int y_rows) noexcept {
    const int channels = convs[0].inputs;
    int lag = 0;
    for (int layer = 0; layer < LAYERS; layer++) {
        const sn_conv& conv = convs[layer];
        // What the first of a pair holds must cover the lag of both, for their residual.
        const bool covers = layer % 2 || reach_of(conv) >= reach_of(convs[layer + 1]);
        if (!is_supported(conv) || conv.inputs != channels || conv.outputs != channels ||
            reach_of(conv) % 2 || !covers)
            return SN_BAD_SHAPE;
        lag += reach_of(conv) / 2;
    }
    if (y_rows != std::max(seen + rows - (last ? 0 : lag), 0) - std::max(seen - lag, 0))
        return SN_BAD_SHAPE;
    // 120 frames are whole blocks at each of Kokoro's dilations. The last slice may be longer.
    const int slice = 120 * (convs[0].fft_size ? convs[0].fft_size - convs[0].taps + 1 : 24);
    const int longest = slice + slice / 4;
    const long floats = long(std::min(rows, longest) + lag) * channels;
    Scratch scratch(*context);
    float *earlier = scratch.shared<float>(2L * lag * channels),
          *inner = scratch.shared<float>(floats), *stream = scratch.shared<float>(floats);
    const SnakeBlock block{convs, activations, channels, lag, history, earlier, inner, stream};
    const auto workspace = scratch.per_thread<char>(largest_workspace(convs, LAYERS));
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;

    parallel(*context, [&](const Team& team) {
        long done = 0, written = 0;
        do {
            const int count = rows - done > longest ? slice : rows - done;
            written += block.run(team, workspace.of(team), x + done * channels, count, seen + done,
                                 last && done + count == rows,
                                 without_first(*addend, written, channels), y + written * channels);
            done += count;
        } while (done < rows);
    });
    return SN_OK;
}

sn_status sn_albert(sn_context* context, const sn_conv linears[4], const float* norms, int depth,
                    float* x, int rows) noexcept {
    const sn_conv &qkv = linears[0], &attended = linears[1], &up = linears[2], &down = linears[3];
    const int width = qkv.inputs, hidden = up.outputs;
    const int shapes[4][2] = {{width, 3 * width}, {width, width}, {width, hidden}, {hidden, width}};
    for (int index = 0; index < 4; index++) {
        const sn_conv& conv = linears[index];
        if (!is_supported(conv) || conv.taps != 1 || conv.inputs != shapes[index][0] ||
            conv.outputs != shapes[index][1] || conv.outputs % HEAD)
            return SN_BAD_SHAPE;
    }
    Scratch scratch(*context);
    float* wide = scratch.shared<float>(long(rows) * std::max(3 * width, hidden));
    float* heads = scratch.shared<float>(long(round_up(rows, QUERIES)) * width);
    const auto workspace = scratch.per_thread<char>(
        std::max(largest_workspace(linears, 4), attention_floats(rows) * sizeof(float)));
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;

    parallel(*context, [&](const Team& team) {
        const auto linear = [&](const sn_conv& conv, const float* from, float* to) {
            const sn_signal residual{nullptr, x, 0, to == x ? rows : 0};
            convolve(team, workspace.of(team), conv, {{nullptr, from, 0, rows}},
                     {to, rows, conv.outputs, {residual}});
        };
        const auto each_row = [&](auto step) {
            team.for_each(ceil_div(rows, ROWS_A_TASK), [&](int task) {
                const int first = task * ROWS_A_TASK;
                for (int row = first; row < std::min(first + ROWS_A_TASK, rows); row++) step(row);
            });
        };
        for (int layer = 0; layer < depth; layer++) {
            linear(qkv, x, wide);
            team.for_each(width / HEAD, [&](int head) {
                float* work = (float*)workspace.of(team);
                attend(wide + head * HEAD, rows, width, work, heads + head * HEAD);
            });
            linear(attended, heads, x);
            each_row([&](long row) { layer_norm(x + row * width, width, norms); });
            linear(up, x, wide);
            each_row([&](long row) { gelu(wide + row * hidden, hidden); });
            linear(down, wide, x);
            each_row([&](long row) { layer_norm(x + row * width, width, norms + 2 * width); });
        }
    });
    return SN_OK;
}

sn_status sn_bilstm(sn_context* context, const sn_conv* forward, const sn_conv* backward,
                    float* gates, int rows, float* y) noexcept {
    const sn_conv* layers[2] = {forward, backward};
    for (const sn_conv* layer : layers)
        if (layer->inputs != HIDDEN || layer->outputs != 4 * HIDDEN || layer->bits != 16)
            return SN_BAD_SHAPE;
    for_each(*context, 2, [&](int direction) {
        run_lstm(*layers[direction], direction, gates, rows, y);
    });
    return SN_OK;
}
