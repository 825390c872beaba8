// Convolution in the frequency domain, by overlap-save, with integer products.
//
// The input is cut into overlapping frames of N rows, each of which gives N - taps + 1 rows of
// output. A frame's FFT turns the convolution into one channel-by-channel matrix product for each
// frequency bin. Gauss's trick does a complex product in three real ones:
//
//     (a + ib)(c + id) = c(a + b) - (c + d)b + i [c(a + b) + (d - c)a]
//
// So there are 3N/2 - 1 real products, or planes: bin 0, bin N/2, and then a + b, b and a for each
// bin between. For 11 taps and N = 32 that is 2.1 products a row in place of 11.
//
// With dilation, the rows of each phase (row % dilation) are a signal of their own. Each bin of
// each frame has its own quantisation scale, so no result depends on how frames are shared out.

#include "conv.h"
#include "fft.h"

namespace {

// A thread takes a block of frames through all three stages. The larger the block, the fewer times
// the weights are read; but its spectra and products should stay in the L2 cache.
constexpr int MAX_FRAMES = 24;  // whole tiles
// The spare line keeps a column of the products from falling into a few sets of the cache.
constexpr int PRODUCT_STRIDE = MAX_FRAMES * VECTORS + LINE_FLOATS / LANES;

// Where each frame is. A span of hop * dilation rows has a frame for each phase.
struct Framing {
    int hop, dilation;

    explicit Framing(const sn_conv& conv)
        : hop(conv.fft_size - conv.taps + 1), dilation(conv.dilation) {}

    int count(int rows) const { return ceil_div(rows, hop * dilation) * dilation; }
    int first_row(int frame) const { return frame / dilation * hop * dilation + frame % dilation; }
};

// The index in a spectrum of a bin's real part. Its imaginary part is the next.
constexpr int real_part(int bin) { return bin < 2 ? bin : 2 * bin - 2; }

// The rows of one frame's input.
struct Frame {
    const float* rows[MAX_FFT];
    uint64_t blanks;  // a bit for each row that is padding, and points to anything readable
    long ahead;       // floats from each row to that of the next frame
};

// Activates a frame, and transforms it to [vector of channels][N]. It also finds each bin's
// greatest |a| + |b|.
template <int N, bool SNAKE>
void transform(const Frame& frame, const sn_activation& activation, int channels,
               Floats* __restrict spectra, float* peaks) {
    constexpr int BATCH = std::min(N / 4, 2 * VECTORS);  // what the registers hold
    alignas(64) Floats largest[N / 2 + 1] = {}, parts[4][N / 4];
    const auto note = [&](int bin, Floats size) INLINE_LAMBDA {
        largest[bin] = maximum(largest[bin], size);
    };
    for (int c = 0; c < channels; c += LANES, spectra += N) {
        const Activator<SNAKE> activate(activation, c, c + LANES);
        NO_UNROLL for (int q = 0; q < 4; q++) {
            Floats points[N / 4];
            UNROLL for (int first = 0; first < N / 4; first += BATCH) {
                UNROLL for (int n = first; n < first + BATCH; n++) {
                    __builtin_prefetch(frame.rows[4 * n + q] + c + frame.ahead, 0, 2);
                    points[n] = load(frame.rows[4 * n + q] + c);
                }
                activate.template in_place<BATCH>(points + first);
            }
            if (__builtin_expect(frame.blanks != 0, 0)) {
                UNROLL_FULLY for (int n = 0; n < N / 4; n++)
                    if (frame.blanks >> (4 * n + q) & 1) points[n] = Floats{};
            }
            rfft<N / 4>(points, parts[q]);
        }
        join_quarters<N>(parts, [&](int k, Complex value) INLINE_LAMBDA {
            spectra[2 * k] = value.re, spectra[2 * k + 1] = value.im;
            if (k) note(k + 1, absolute(value.re) + absolute(value.im));
            else note(0, absolute(value.re)), note(1, absolute(value.im));
        });
    }
    for (int bin = 0; bin <= N / 2; bin++) peaks[bin] = greatest_lane(largest[bin]);
}

// Scales one vector of outputs' products, and transforms them back to a column of [N][VECTORS].
template <int N>
void transform_back(const Ints* products, const Floats* weight_scales, const float* input_scales,
                    const Floats* bias, Floats* __restrict rows) {
    const auto scaled = [&](int index, int bin) INLINE_LAMBDA {
        const Floats scale = weight_scales[bin * VECTORS] * input_scales[bin];
        return to_floats(products[index * PRODUCT_STRIDE]) * scale;
    };
    const auto frequency = [&](int k) INLINE_LAMBDA {
        if (k) return Complex{scaled(2 * k, k + 1), scaled(2 * k + 1, k + 1)};
        return Complex{scaled(0, 0) + *bias, scaled(1, 1)};
    };
    alignas(64) Floats parts[4][N / 4];
    split_quarters<N>(frequency, parts);
    NO_UNROLL for (int q = 0; q < 4; q++) irfft<N / 4, 4 * VECTORS>(parts[q], rows + q * VECTORS);
}

// What a panel's products prefetch: the output's rows, and the input of the thread's next block.
struct Prefetches {
    const ConvOutput& output;
    Range rows;
    int rows_a_tile;
    Stream& input;
};

// One thread's working memory, and the three stages of a block of frames.
struct Block {
    const sn_conv& conv;
    const Layout layout{conv};
    const Framing framing{conv};
    const int size = conv.fft_size;
    const long plane_stride = MAX_FRAMES * layout.words + LINE_FLOATS;  // a spare line here too

    Floats* spectra = nullptr;  // [vector of inputs][N]: one frame's
    Word* levels = nullptr;     // [plane][frame][word]
    float* scales = nullptr;    // [frame][bin]
    Ints* products = nullptr;   // [N][frame][vector]: one panel's output spectra
    int first = 0, count = 0;   // the frames

    // Returns the size of the workspace, which may be null.
    size_t place(char* workspace) {
        Arena arena(workspace);
        spectra = (Floats*)arena.take<float>(size * conv.inputs);
        levels = arena.take<int32_t>(layout.planes * plane_stride);
        scales = arena.take<float>(MAX_FRAMES * layout.bins);
        products = (Ints*)arena.take<int32_t>(size * PRODUCT_STRIDE * LANES);
        return arena.size();
    }

    // Activates, transforms and quantises the frames.
    template <int BITS>
    void analyse(const ConvInput& input) const {
        const bool snake = input.activation.alpha;
        const auto forward = size == 16   ? (snake ? transform<16, true> : transform<16, false>)
                             : size == 32 ? (snake ? transform<32, true> : transform<32, false>)
                                          : (snake ? transform<64, true> : transform<64, false>);
        for (int slot = 0; slot < count; slot++) {
            const int start = framing.first_row(first + slot);
            Frame frame;
            frame.blanks = 0;
            frame.ahead = long(framing.first_row(first + slot + 1) - start) * conv.inputs;
            for (int n = 0; n < size; n++) {
                const float* row = input.row(start + n * conv.dilation, conv.inputs);
                frame.rows[n] = row ? row : (const float*)conv.packed;
                frame.blanks |= uint64_t(!row) << n;
            }
            float* scale = scales + slot * layout.bins;
            forward(frame, input.activation, conv.inputs, spectra, scale);
            for (int bin = 0; bin < layout.bins; bin++) {
                scale[bin] = std::max(scale[bin], 1e-30f) * (1.f / input_levels(BITS, true));
                quantise_bin<BITS>(bin, 1 / scale[bin], levels + slot * layout.words);
            }
        }
    }

    template <int BITS>
    ALWAYS_INLINE void quantise_bin(int bin, float inverse_scale, Word* frame) const {
        typedef std::conditional_t<BITS == 8, uint8_t, uint16_t> Level;
        typedef Level Levels __attribute__((vector_size(sizeof(Ints))));
        // x86's 8-bit instruction needs unsigned inputs, so there they are stored with 128 added.
        constexpr int32_t OFFSETS = BITS == 8 ? int32_t(0x01010101u * BYTE_OFFSET) : 0;
        const long stride = plane_stride, words = layout.words, points = size;
        const Floats* from = spectra + real_part(bin);
        Word* to = frame + first_plane(bin) * stride;
        for (long word = 0; word < words; word += LANES, from += 32 / BITS * points) {
            const Ints a = quantise<BITS>(from, points, inverse_scale, 0);
            if (bin < 2) {
                *(Ints*)(to + word) = a ^ OFFSETS;
                continue;
            }
            const Ints b = quantise<BITS>(from + 1, points, inverse_scale, 0);
            *(Ints*)(to + word) = (Ints)((Levels)a + (Levels)b) ^ OFFSETS;
            *(Ints*)(to + stride + word) = b ^ OFFSETS;
            *(Ints*)(to + 2 * stride + word) = a ^ OFFSETS;
        }
    }

    // A complex bin's first product waits in the place of its imaginary part, and the other two are
    // each added to it.
    template <int BITS>
    void multiply_panel(int panel, const ConvOutput& output, Stream& next_input) const {
        const int begin = framing.first_row(first), last = framing.first_row(first + count - 1);
        const int end = std::min(last + framing.hop * conv.dilation, output.rows);
        const int tiles = layout.planes * ceil_div(count, TILE<BITS>);
        Prefetches fetch{output, {begin, end}, ceil_div(end - begin, tiles), next_input};
        for (int bin = 0; bin < layout.bins; bin++) {
            Ints *re = products + real_part(bin) * PRODUCT_STRIDE, *im = re + PRODUCT_STRIDE;
            const int plane = first_plane(bin);
            multiply_plane<BITS, false>(panel, plane, nullptr, bin < 2 ? re : im, fetch);
            if (bin < 2) continue;
            multiply_plane<BITS, true>(panel, plane + 1, im, re, fetch);
            multiply_plane<BITS, true>(panel, plane + 2, im, im, fetch);
        }
    }

    // An odd count's last slot holds leftovers, whose products nobody reads.
    template <int BITS, bool ADDS>
    [[gnu::noinline]] void multiply_plane(int panel, int plane, const Ints* from, Ints* to,
                                          Prefetches& fetch) const {
        const Ints* header = (const Ints*)conv.packed + layout.group(panel, plane, 0);
        multiply<BITS>(
            levels + plane * plane_stride, layout.words, round_up(count, 2), header + VECTORS,
            layout.words, fetch.input,
            [=](int slot, int v) {
                const Ints offset = BITS == 8 ? header[v] * BYTE_OFFSET : Ints{};
                return ADDS ? from[slot * VECTORS + v] + offset : offset;
            },
            [=](int slot, int v, Ints sum) { to[slot * VECTORS + v] = sum; },
            [&](int) INLINE_LAMBDA {
                const int stop = std::min(fetch.rows.begin + fetch.rows_a_tile, fetch.rows.end);
                for (int row = fetch.rows.begin; row < stop; row++)
                    fetch.output.prefetch(row, panel);
                fetch.rows.begin = stop;
            });
    }

    // Transforms one panel's products back, and writes the rows that did not wrap around.
    [[gnu::noinline]] void synthesise(int panel, const ConvOutput& output) const {
        const int step = conv.dilation;
        const auto back = size == 16   ? transform_back<16>
                          : size == 32 ? transform_back<32>
                                       : transform_back<64>;
        const Floats *weight_scales = (const Floats*)conv.packed + layout.scales(panel),
                     *biases = (const Floats*)conv.packed + layout.biases(panel);
        alignas(64) Floats samples[MAX_FFT * VECTORS];
        for (int slot = 0; slot < count; slot++) {
            const int start = framing.first_row(first + slot);
            const int stop = std::min(start + framing.hop * step, output.rows);
            for (int v = 0; v < VECTORS; v++)
                back(products + slot * VECTORS + v, weight_scales + v, scales + slot * layout.bins,
                     biases + v, samples + v);
            output.write(panel, {start, stop}, step, samples);
        }
    }
};

// A task is a block, and the threads get the same number of them.
template <int BITS>
void convolve(const Team& team, Block& block, const ConvInput& input, const ConvOutput& output) {
    const Framing& framing = block.framing;
    const int frames = framing.count(output.rows), pairs = ceil_div(frames, 2);
    const int blocks = std::min(round_up(ceil_div(frames, MAX_FRAMES), team.size), pairs);
    const auto first_frame = [=](long task) { return 2 * int(pairs * task / blocks); };
    // The later half of the panels prefetch the input of the block that this thread will likely
    // take next. A tile's rows have this many bytes for each word of their levels.
    const int panels = block.layout.panels, bytes = TILE<BITS> * framing.hop * 4 * (32 / BITS);
    const int step = ceil_div(bytes, block.layout.planes * (panels - panels / 2));
    team.for_each(blocks, [&](int task) {
        block.first = first_frame(task);
        block.count = std::min(first_frame(task + 1), frames) - block.first;
        block.analyse<BITS>(input);
        const int next_row = framing.first_row(first_frame(task + team.size));
        const float* next = input.row(next_row, block.conv.inputs);
        Stream next_input{(const char*)block.scales, 0};
        for (int panel = 0; panel < panels; panel++) {
            if (next && panel == panels / 2) next_input = {(const char*)next, step};
            block.multiply_panel<BITS>(panel, output, next_input);
            block.synthesise(panel, output);
        }
    });
}

}  // namespace

size_t fft_workspace_size(const sn_conv& conv) { return Block{conv}.place(nullptr); }

void fft_convolve(const Team& team, char* workspace, const sn_conv& conv, const ConvInput& input,
                  const ConvOutput& output) {
    Block block{conv};
    block.place(workspace);
    if (conv.bits == 8) convolve<8>(team, block, input, output);
    else convolve<16>(team, block, input, output);
}
