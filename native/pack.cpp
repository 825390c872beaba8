// Quantising a convolution's weights, and packing them in conv.h's `Layout`.

#include <cmath>

#include "conv.h"

namespace {

// Packs one output at a time. Its weights pass through `rows`, which are padded with zeros.
struct Packer {
    const sn_conv& conv;
    const Layout layout;
    const int width;
    float* rows;  // [tap][width]; or for a bin, its real parts, its imaginary parts and a plane
    int panel = 0, column = 0;

    Word& word(long vector) const { return conv.packed[vector * LANES + column]; }
    void put(long vector, float value) const { std::memcpy(&word(vector), &value, sizeof value); }

    // A scale under which each weight fits, and no input can overflow a plane's sum. A bin's `size`
    // is |c| + |d|, and the sum of its two rounded parts may be one more.
    template <class Size>
    float scale_for(Size size) const {
        Floats largest = {}, sum = {};
        for (int c = 0; c < width; c += LANES) largest = maximum(largest, size(c)), sum += size(c);
        const float levels = (1 << (conv.bits - 1)) - (conv.fft_size ? 2 : 1);
        const float headroom = float(INT32_MAX / (input_levels(conv.bits, false) + 1) - width);
        return std::max({greatest_lane(largest) / levels, sum_of_lanes(sum) / headroom, 1e-30f});
    }

    // A scale under which `dot_two_u8_i8` cannot overflow on a plane. Each of four weights may be
    // rounded up by one.
    template <class Plane>
    float scale_for_short_sums(Plane plane) const {
        float largest = 0;
        for (int c = 0; SHORT_SUMS && conv.bits == 8 && c < width; c += 2 * LANES) {
            const Floats x = plane(c), y = plane(c + LANES), zero = {};
            const Floats above = maximum(x, zero) + maximum(y, zero), below = above - x - y;
            for (int n = 0; n < LANES; n += 2)
                largest = std::max({largest, above[n] + above[n + 1], below[n] + below[n + 1]});
        }
        return largest / (128 - 4);
    }

    void round(float* row, float scale) const {
        for (int c = 0; c < width; c += LANES) store(row + c, nearest(load(row + c) / scale));
    }

    void put_plane(int plane, const float* levels) const {
        const int parts = 32 / conv.bits;
        for (int group = 0; group < layout.groups; group++) {
            const long header = layout.group(panel, plane, group);
            const Floats* from = (const Floats*)(levels + group * layout.group_words * parts);
            Floats sum = {};
            for (int first = 0; first < layout.words_of(group); first += LANES, from += parts) {
                const Ints words =
                    parts == 4 ? quantise<8>(from, 1, 1, 0) : quantise<16>(from, 1, 1, 0);
                for (int lane = 0; lane < std::min(LANES, layout.words_of(group) - first); lane++)
                    word(header + (1 + first + lane) * VECTORS) = words[lane];
                for (int part = 0; part < parts; part++) sum += from[part];
            }
            word(header) = -int(sum_of_lanes(sum));
        }
    }

    void put_taps(const float* weights) const {
        float scale = 0;
        for (int tap = 0; tap < conv.taps; tap++) {
            float* row = rows + tap * width;
            std::fill(std::copy_n(weights + tap * conv.inputs, conv.inputs, row), row + width, 0.f);
            scale = std::max({scale, scale_for([=](int c) { return absolute(load(row + c)); }),
                              scale_for_short_sums([=](int c) { return load(row + c); })});
        }
        for (int tap = 0; tap < conv.taps; tap++) {
            round(rows + tap * width, scale);
            put_plane(tap, rows + tap * width);
        }
        put(layout.scales(panel), scale);
    }

    // The spectrum is conjugated, as a layer correlates, and holds the inverse FFT's division. Its
    // parts are rounded before they are combined, so that the bin's three products are exact.
    void put_bin(const float* weights, int bin, const float* cosines) const {
        const int size = conv.fft_size, frequency = bin == 1 ? size / 2 : std::max(bin - 1, 0);
        float *real = rows, *imaginary = rows + width, *plane = rows + 2 * width;
        for (int c = 0; c < width; c += LANES) {
            Floats re = {}, im = {};
            for (int tap = 0; tap < conv.taps; tap++) {
                const Floats weight = load(weights + tap * width + c);
                re += weight * cosines[frequency * tap & (size - 1)];
                if (bin >= 2) im += weight * cosines[(frequency * tap - size / 4) & (size - 1)];
            }
            store(real + c, re), store(imaginary + c, im);
        }
        float scale = scale_for(
            [=](int c) { return absolute(load(real + c)) + absolute(load(imaginary + c)); });
        for (const float sign : {0.f, 1.f, -1.f}) {  // the three planes, or their negatives
            const auto mixed = [=](int c) { return load(real + c) + sign * load(imaginary + c); };
            scale = std::max(scale, scale_for_short_sums(mixed));
        }
        round(real, scale), round(imaginary, scale);
        put(layout.scales(panel, bin), scale / size);
        put_plane(first_plane(bin), real);
        if (bin < 2) return;
        for (int c = 0; c < width; c++) plane[c] = -(real[c] + imaginary[c]);
        put_plane(first_plane(bin) + 1, plane);
        for (int c = 0; c < width; c++) plane[c] = imaginary[c] - real[c];
        put_plane(first_plane(bin) + 2, plane);
    }
};

}  // namespace

sn_status sn_packed_size(sn_context*, const sn_conv* conv, int64_t* words) noexcept {
    if (!is_supported(*conv)) return SN_BAD_SHAPE;
    const Layout layout(*conv);
    *words = layout.panel(layout.panels) * LANES;
    return SN_OK;
}

sn_status sn_pack_conv(sn_context* context, const sn_conv* conv, const float* weights,
                       const float* bias) noexcept {
    if (!is_supported(*conv)) return SN_BAD_SHAPE;
    const Layout layout(*conv);
    const int width = round_up(conv->inputs, 4 * LANES), size = conv->fft_size;
    Scratch scratch(*context);
    const auto rows = scratch.per_thread<float>(std::max(conv->taps, 3) * width);
    float* cosines = scratch.shared<float>(size);
    if (!scratch.fits()) return SN_NEEDS_SCRATCH;
    for (int k = 0; k < size; k++) cosines[k] = std::cos(6.283185307179586 * k / size);

    parallel(*context, [&](const Team& team) {
        team.start_each(layout.panels, [&](int panel) {
            std::fill_n(conv->packed + layout.panel(panel) * LANES, layout.panel(1) * LANES, 0);
            const int columns = std::min(PANEL, conv->outputs - panel * PANEL);
            for (int column = 0; column < columns; column++) {
                const Packer packer{*conv, layout, width, rows.of(team), panel, column};
                const long output = panel * PANEL + column;
                const float* own = weights + output * conv->taps * conv->inputs;
                if (!size) packer.put_taps(own);
                else for (int bin = 0; bin < layout.bins; bin++) packer.put_bin(own, bin, cosines);
                if (bias) packer.put(layout.biases(panel), bias[output]);
            }
        });
    });
    return SN_OK;
}
