// The part of simd.h that is written for NEON, with or without its dot-product instructions.
//
// NEON can multiply a vector by one element of another, so a single load serves where x86 needs a
// broadcast for each word. These variants have no product of unsigned with signed bytes, so all
// bytes are signed.

#pragma once

#include <arm_neon.h>

#define HAS_BF16 0
constexpr bool HAS_VNNI = false, SHORT_SUMS = false;
constexpr int BYTE_OFFSET = 0;  // added to a convolution's signed 8-bit inputs

inline Ints broadcast(int32_t x) { return vdupq_n_s32(x); }
inline Floats broadcast(float x) { return vdupq_n_f32(x); }
inline Floats minimum(Floats a, Floats b) { return vminq_f32(a, b); }
inline Floats maximum(Floats a, Floats b) { return vmaxq_f32(a, b); }
inline Floats nearest(Floats x) { return vrndnq_f32(x); }
inline float greatest_lane(Floats x) { return vmaxvq_f32(x); }

// These touch only the first `count` lanes, which is under LANES and may be negative.
inline void store_first(float* to, Floats x, int count) {
    for (int lane = 0; lane < count; lane++) to[lane] = x[lane];
}

inline Floats load_first(const float* from, int count, float filler) {
    Floats x = broadcast(filler);
    for (int lane = 0; lane < count; lane++) x[lane] = from[lane];
    return x;
}

// Dot products. Each adds to a lane of `sum` the products of the two or four numbers in that lane.

// Four instructions, against two for the same products in `accumulate_by_element`.
inline Ints dot_i16(Ints sum, Ints a, Ints b) {
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

// `dot_lane` multiplies the bytes of each lane by those of one lane of `words`.
#ifdef __ARM_FEATURE_DOTPROD
constexpr bool FAST_INT8 = true;  // whether a convolution is faster in 8 bits than in 16

// With the intrinsic, GCC moves the sums between registers, and spills some.
template <int LANE>
ALWAYS_INLINE int32x4_t dot_lane(int32x4_t sum, int32x4_t bytes, int32x4_t words) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sum) : "w"(bytes), "w"(words), "i"(LANE));
    return sum;
}
#else
constexpr bool FAST_INT8 = false;

// Pairs of products are summed in 16 bits, so only one of the two vectors may hold -128.
template <int LANE>
ALWAYS_INLINE int32x4_t dot_lane(int32x4_t sum, int32x4_t bytes, int32x4_t words) {
    const int8x16_t x = (int8x16_t)bytes, y = (int8x16_t)vdupq_laneq_s32(words, LANE);
    const int16x8_t low = vmull_s8(vget_low_s8(x), vget_low_s8(y));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(x, y)));
}
#endif

// The bytes of each lane times those of `words[at]`. Unless SIGNED, they must be under 128.
// In an unrolled loop the choice of lane folds away, and four calls share one load.
template <bool SIGNED>
ALWAYS_INLINE Ints dot_word(Ints sum, Ints bytes, const int32_t* words, int at) {
    const Ints four = ((const Ints*)words)[at / LANES];
    switch (at % LANES) {
        case 0: return dot_lane<0>(sum, bytes, four);
        case 1: return dot_lane<1>(sum, bytes, four);
        case 2: return dot_lane<2>(sum, bytes, four);
        default: return dot_lane<3>(sum, bytes, four);
    }
}

// The convolutions' inner loop

// Adds eight 16-bit weights, times one 16-bit element of `inputs`, to two vectors of sums. With
// intrinsics, GCC copies the weights' low half to a register of its own, and there is none to
// spare.
template <int ELEMENT>
ALWAYS_INLINE void multiply_add(int32x4_t& low, int32x4_t& high, int16x8_t weights,
                                int32x4_t inputs) {
    asm("smlal %0.4s, %1.4h, %2.h[%3]" : "+w"(low) : "w"(weights), "x"(inputs), "i"(ELEMENT));
    asm("smlal2 %0.4s, %1.8h, %2.h[%3]" : "+w"(high) : "w"(weights), "x"(inputs), "i"(ELEMENT));
}

// Adds to each row's sums the products of one word of weights with one lane of that row's inputs.
template <int BITS, int LANE, int ROWS>
ALWAYS_INLINE void add_lane(int32x4_t (&sums)[ROWS][VECTORS], const int32x4_t (&inputs)[ROWS],
                            const Ints* weights) {
    __builtin_prefetch(weights + 64 * VECTORS);  // a word's weights are one cache line
    if constexpr (BITS == 8) {
        UNROLL for (int v = 0; v < VECTORS; v++) {
            const Ints bytes = weights[v];
            UNROLL for (int r = 0; r < ROWS; r++)
                sums[r][v] = dot_lane<LANE>(sums[r][v], bytes, inputs[r]);
        }
    } else {
        UNROLL for (int v = 0; v < VECTORS; v += 2) {
            // De-interleaves eight outputs' weights: those for the word's first input, then its
            // second.
            const int16x8x2_t parted = vld2q_s16((const int16_t*)(weights + v));
            UNROLL for (int r = 0; r < ROWS; r++)
                multiply_add<2 * LANE>(sums[r][v], sums[r][v + 1], parted.val[0], inputs[r]);
            UNROLL for (int r = 0; r < ROWS; r++)
                multiply_add<2 * LANE + 1>(sums[r][v], sums[r][v + 1], parted.val[1], inputs[r]);
        }
    }
}

// conv.h's `accumulate`. Six rows fill the registers: 24 of sums, 6 of inputs and 2 of weights.
template <int BITS, int ROWS, class Word>
ALWAYS_INLINE void accumulate_by_element(Ints (&totals)[ROWS][VECTORS], const Word* rows,
                                         long stride, long words, const Ints* weights) {
    int32x4_t sums[ROWS][VECTORS], inputs[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int v = 0; v < VECTORS; v++) sums[r][v] = totals[r][v];
    for (long word = 0; word < words; word += LANES, weights += LANES * VECTORS) {
        UNROLL for (int r = 0; r < ROWS; r++) inputs[r] = *(const Ints*)(rows + r * stride + word);
        add_lane<BITS, 0>(sums, inputs, weights);
        add_lane<BITS, 1>(sums, inputs, weights + VECTORS);
        add_lane<BITS, 2>(sums, inputs, weights + 2 * VECTORS);
        add_lane<BITS, 3>(sums, inputs, weights + 3 * VECTORS);
    }
    UNROLL for (int r = 0; r < ROWS; r++)
        UNROLL for (int v = 0; v < VECTORS; v++) totals[r][v] = sums[r][v];
}

// Makes a spinning thread wait a little. On most cores `yield` does nothing.
inline void relax() { asm volatile("isb"); }

// Stops the compiler from moving the work for `x` down to where it is used.
ALWAYS_INLINE Floats in_order(Floats x) {
    asm volatile("" : "+w"(x));
    return x;
}
