// What the kernels share: vectors, dot products and exponentials.
// Every choice between instruction sets is made here, or in the architecture's own header.

#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "api.h"

#define UNROLL _Pragma("GCC unroll 8")
#define NO_UNROLL _Pragma("GCC unroll 1")
#define UNROLL_FULLY _Pragma("GCC unroll 64")
#define ALWAYS_INLINE [[gnu::always_inline]] inline
#define INLINE_LAMBDA __attribute__((always_inline))

constexpr int ceil_div(int a, int b) { return (a + b - 1) / b; }
constexpr int round_up(int a, int multiple) { return ceil_div(a, multiple) * multiple; }

// Vectors

// LANES: 32-bit lanes in a vector. VECTORS: vectors of sums that each row of a tile keeps in
// registers, of which AVX-512 and NEON have 32 and AVX2 has 16.
#if defined(__AVX512BW__)
constexpr int LANES = 16, VECTORS = 4;
#elif defined(__AVX2__)
constexpr int LANES = 8, VECTORS = 2;
#elif defined(__aarch64__)
constexpr int LANES = 4, VECTORS = 4;
#else
#error "the kernels need AVX2 or NEON"
#endif

// A pointer to either may be unaligned, and may point into an array of any type.
typedef int32_t Ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#ifdef __aarch64__
#include "simd_neon.h"
#else
#include "simd_x86.h"
#endif

inline Floats load(const float* from) { return *(const Floats*)from; }
inline void store(float* to, Floats x) { *(Floats*)to = x; }

// The same for the end of a row, where only `count` numbers are left. Other lanes read as `filler`.
ALWAYS_INLINE Floats load(const float* from, int count, float filler = 0) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
    return load_first(from, count, filler);
}

ALWAYS_INLINE void store(float* to, Floats x, int count) {
    if (__builtin_expect(count >= LANES, 1)) store(to, x);
    else store_first(to, x, count);
}

inline float sum_of_lanes(Floats x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
inline Floats absolute(Floats x) { return (Floats)((Ints)x & 0x7fffffff); }

// Each lane holds two bf16 numbers. These widen one of them.
inline Floats low_bf16(Ints pairs) { return (Floats)(pairs << 16); }
inline Floats high_bf16(Ints pairs) { return (Floats)(pairs & ~0xffff); }

// e^x for a vector of any width, with x clamped to [-80, 80]: a power of two times a Taylor series.
template <class Vector>
inline Vector exp_vector(Vector x) {
    using Integers = decltype(x < x);
    x = x < -80.f ? -80.f : x > 80.f ? 80.f : x;
    Integers exponent = __builtin_convertvector(x * 1.44269504f + 127.5f, Integers);
    Vector whole = __builtin_convertvector(exponent - 127, Vector);
    Vector rest = x - whole * 0.693359375f + whole * 2.12194440e-4f, sum = Vector{} + 1.f;
    for (int term = 7; term; term--) sum = 1.f + sum * rest * (1.f / term);
    return sum * (Vector)(exponent << 23);
}
