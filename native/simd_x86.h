// The part of simd.h that is written for AVX2 and AVX-512.

#pragma once

#include <immintrin.h>

#ifdef __AVX512BW__
#define SIMD(name) _mm512_##name
typedef __m512i Packed;
#else
#define SIMD(name) _mm256_##name
typedef __m256i Packed;
#endif

inline Ints broadcast(int32_t x) { return (Ints)SIMD(set1_epi32)(x); }
inline Floats broadcast(float x) { return SIMD(set1_ps)(x); }
inline Floats minimum(Floats a, Floats b) { return SIMD(min_ps)(a, b); }
inline Floats maximum(Floats a, Floats b) { return SIMD(max_ps)(a, b); }

#ifdef __AVX512BW__
inline Floats nearest(Floats x) { return _mm512_roundscale_ps(x, _MM_FROUND_NO_EXC); }
inline float greatest_lane(Floats x) { return _mm512_reduce_max_ps(x); }

// These touch only the first `count` lanes, which is under LANES and may be negative.
inline __mmask16 first_lanes(int count) { return (1 << std::max(count, 0)) - 1; }

inline void store_first(float* to, Floats x, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

inline Floats load_first(const float* from, int count, float filler) {
    return _mm512_mask_loadu_ps(broadcast(filler), first_lanes(count), from);
}
#else
inline Ints first_lanes(int count) { return Ints{0, 1, 2, 3, 4, 5, 6, 7} < count; }

inline void store_first(float* to, Floats x, int count) {
    _mm256_maskstore_ps(to, (Packed)first_lanes(count), x);
}

inline Floats load_first(const float* from, int count, float filler) {
    const Ints mask = first_lanes(count);
    const __m256 loaded = _mm256_maskload_ps(from, (Packed)mask);
    return _mm256_blendv_ps(broadcast(filler), loaded, (__m256)mask);
}

inline Floats nearest(Floats x) { return _mm256_round_ps(x, _MM_FROUND_NO_EXC); }

inline float greatest_lane(Floats x) {
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return std::max(half[0], half[1]);
}
#endif

// Dot products. Each adds to a lane of `sum` the products of the two or four numbers in that lane.

#if defined(__AVX512VNNI__)
#define VNNI(name) _mm512_##name##_epi32
#elif defined(__AVXVNNI__) && !defined(__AVX512BW__)
#define VNNI(name) _mm256_##name##_avx_epi32
#endif

#ifdef VNNI
constexpr bool HAS_VNNI = true;

inline Ints dot_i16(Ints sum, Ints a, Ints b) {
    return (Ints)VNNI(dpwssd)((Packed)sum, (Packed)a, (Packed)b);
}

// The bytes of `a` are unsigned, and those of `b` signed.
inline Ints dot_u8_i8(Ints sum, Ints a, Ints b) {
    return (Ints)VNNI(dpbusd)((Packed)sum, (Packed)a, (Packed)b);
}
#else
constexpr bool HAS_VNNI = false;

inline Ints dot_i16(Ints sum, Ints a, Ints b) {
    sum += (Ints)SIMD(madd_epi16)((Packed)a, (Packed)b);
    asm("" : "+v"(sum));  // stops the compiler from regrouping the sums, which spills registers
    return sum;
}

// Without VNNI each pair of products saturates at 16 bits, so the bytes of `a` must not pass 128.
inline Ints dot_u8_i8(Ints sum, Ints a, Ints b) {
    const Packed pairs = SIMD(maddubs_epi16)((Packed)a, (Packed)b);
    return sum + (Ints)SIMD(madd_epi16)(pairs, SIMD(set1_epi16)(1));
}
#endif

constexpr bool FAST_INT8 = true;  // whether a convolution is faster in 8 bits than in 16
constexpr int BYTE_OFFSET = 128;  // added to its signed 8-bit inputs, which must be unsigned
constexpr bool SHORT_SUMS = !HAS_VNNI;  // whether it multiplies them by `dot_two_u8_i8`

// Two words at once, in five instructions for the six of `dot_u8_i8` without VNNI. The products of
// both words' low halves are summed in 16 bits, and so are those of their high halves. So in such
// a four, the positive bytes of `b` must not add up to more than 128, nor the negative to less
// than -128.
inline Ints dot_two_u8_i8(Ints sum, const Ints a[2], Ints b0, Ints b1) {
    const Packed fours = SIMD(add_epi16)(SIMD(maddubs_epi16)((Packed)a[0], (Packed)b0),
                                         SIMD(maddubs_epi16)((Packed)a[1], (Packed)b1));
    return dot_i16(sum, (Ints)fours, (Ints)SIMD(set1_epi16)(1));
}

// Both are signed: the signs of `a` move to `b`, whose bytes must therefore not be -128.
inline Ints dot_i8(Ints sum, Ints a, Ints b) {
#ifdef __AVX512BW__
    const __mmask64 negative = _mm512_movepi8_mask((Packed)a);
    b = (Ints)_mm512_mask_sub_epi8((Packed)b, negative, Packed{}, (Packed)b);
#else
    b = (Ints)_mm256_sign_epi8((Packed)b, (Packed)a);
#endif
    return dot_u8_i8(sum, (Ints)SIMD(abs_epi8)((Packed)a), b);
}

// The bytes of each lane times those of `words[at]`: by `dot_i8` if SIGNED, or else by `dot_u8_i8`.
template <bool SIGNED>
ALWAYS_INLINE Ints dot_word(Ints sum, Ints bytes, const int32_t* words, int at) {
    return (SIGNED ? dot_i8 : dot_u8_i8)(sum, bytes, broadcast(words[at]));
}

#ifdef __AVX512BF16__
#define HAS_BF16 1

inline Floats dot_bf16(Floats sum, Ints a, Ints b) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b);
}

// Rounds two vectors to bf16, and stores them one after the other.
inline void store_bf16(int32_t* to, Floats first, Floats second) {
    *(Ints*)to = (Ints)_mm512_cvtne2ps_pbh(second, first);
}
#else
#define HAS_BF16 0
#endif

#if HAS_BF16
// 2^x with a relative error under 4e-6, for results that are then rounded to bf16.
inline Floats exp2_coarse(Floats x) {
    const Floats whole = _mm512_roundscale_ps(x, 0), t = x - whole;
    const Floats upper = 0.24024745f + t * (0.055917936f + t * 0.0095701166f);
    return _mm512_scalef_ps(0.99999926f + t * (0.69312181f + t * upper), whole);
}
#endif

// Tells the core that this thread is spinning.
inline void relax() { _mm_pause(); }

// Left alone, the compiler reads a vector from memory at each use, and then the loads set the pace.
ALWAYS_INLINE Ints in_register(Ints x) {
    asm("" : "+v"(x));
    return x;
}

// Stops the compiler from moving the work for `x` down to where it is used.
ALWAYS_INLINE Floats in_order(Floats x) {
    asm volatile("" : "+v"(x));
    return x;
}
