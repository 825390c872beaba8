// Small real FFTs along time, on a vector of channels at once.
//
// N points do not fit the registers, and spilling them is slower than the arithmetic. So there are
// two passes: four FFTs of every fourth point, and then radix-4 steps that join their spectra.
//
// A spectrum of N points is N numbers: the real part of bin 0, that of bin N / 2, and then the real
// and the imaginary part of each bin between.

#pragma once

#include "simd.h"

constexpr int MAX_FFT = 64;

// cos(2 pi k / n) for |k| <= n / 2, by its series, at compile time.
constexpr float cosine(int k, int n) {
    const double x = 6.283185307179586 * k / n;
    double sum = 1, term = 1;
    for (int power = 2; power < 32; power += 2) sum += term *= -x * x / (power * (power - 1));
    return float(sum);
}

template <int N>
struct Twiddles {
    float cos[N / 2 + 1] = {}, sin[N / 2 + 1] = {};
    constexpr Twiddles() {
        for (int k = 0; k <= N / 2; k++) cos[k] = cosine(k, N), sin[k] = cosine(N / 4 - k, N);
    }
};

template <int N>
constexpr Twiddles<N> TWIDDLES;

// Radix 2, by decimation in time. Point n is x[n * STRIDE].
template <int N, int STRIDE = 1>
ALWAYS_INLINE void rfft(const Floats* x, Floats* spectrum) {
    if constexpr (N == 1) {
        spectrum[0] = x[0];
    } else {
        constexpr Twiddles<N> w;
        Floats even[N / 2], odd[N / 2];
        rfft<N / 2, 2 * STRIDE>(x, even);
        rfft<N / 2, 2 * STRIDE>(x + STRIDE, odd);
        spectrum[0] = even[0] + odd[0], spectrum[1] = even[0] - odd[0];
        if constexpr (N > 2) spectrum[N / 2] = even[1], spectrum[N / 2 + 1] = -odd[1];
        UNROLL_FULLY for (int k = 1; k < N / 4; k++) {
            const Floats re = odd[2 * k] * w.cos[k] + odd[2 * k + 1] * w.sin[k];
            const Floats im = odd[2 * k + 1] * w.cos[k] - odd[2 * k] * w.sin[k];
            spectrum[2 * k] = even[2 * k] + re, spectrum[2 * k + 1] = even[2 * k + 1] + im;
            spectrum[N - 2 * k] = even[2 * k] - re, spectrum[N - 2 * k + 1] = im - even[2 * k + 1];
        }
    }
}

// The same steps backwards, without the division by N. Sample n goes to x[n * STRIDE].
template <int N, int STRIDE = 1>
ALWAYS_INLINE void irfft(const Floats* spectrum, Floats* x) {
    if constexpr (N == 1) {
        x[0] = spectrum[0];
    } else {
        constexpr Twiddles<N> w;
        Floats even[N / 2], odd[N / 2];
        even[0] = spectrum[0] + spectrum[1], odd[0] = spectrum[0] - spectrum[1];
        if constexpr (N > 2) even[1] = 2.f * spectrum[N / 2], odd[1] = -2.f * spectrum[N / 2 + 1];
        UNROLL_FULLY for (int k = 1; k < N / 4; k++) {
            const Floats *bin = spectrum + 2 * k, *mirror = spectrum + N - 2 * k;
            const Floats re = bin[0] - mirror[0], im = bin[1] + mirror[1];
            even[2 * k] = bin[0] + mirror[0], even[2 * k + 1] = bin[1] - mirror[1];
            odd[2 * k] = re * w.cos[k] - im * w.sin[k];
            odd[2 * k + 1] = im * w.cos[k] + re * w.sin[k];
        }
        irfft<N / 2, 2 * STRIDE>(even, x);
        irfft<N / 2, 2 * STRIDE>(odd, x + STRIDE);
    }
}

struct Complex {
    Floats re, im;

    Complex operator+(const Complex& other) const { return {re + other.re, im + other.im}; }
    Complex operator-(const Complex& other) const { return {re - other.re, im - other.im}; }
    Complex turned(float cos, float sin) const {
        return {re * cos - im * sin, im * cos + re * sin};
    }
};

constexpr float ROOT_HALF = 0.70710678f;

// Joins the spectra of points 4n, 4n + 1, 4n + 2 and 4n + 3. It calls `put(k, value)` for each
// frequency k below N / 2. The imaginary part for k = 0 is the real part for N / 2.
template <int N, class Put>
ALWAYS_INLINE void join_quarters(const Floats (&parts)[4][N / 4], const Put& put) {
    constexpr int M = N / 4;
    const Floats even = parts[0][0] + parts[2][0], odd = parts[1][0] + parts[3][0];
    put(0, {even + odd, even - odd});
    put(M, {parts[0][0] - parts[2][0], parts[3][0] - parts[1][0]});
    const Floats difference = parts[1][1] - parts[3][1], sum = parts[1][1] + parts[3][1];
    put(M / 2, {parts[0][1] + ROOT_HALF * difference, -ROOT_HALF * sum - parts[2][1]});
    put(3 * M / 2, {parts[0][1] - ROOT_HALF * difference, parts[2][1] - ROOT_HALF * sum});
    UNROLL for (int k = 1; k < M / 2; k++) {
        Complex t[4];
        UNROLL for (int q = 0; q < 4; q++) {
            t[q] = {parts[q][2 * k], parts[q][2 * k + 1]};
            if (q) t[q] = t[q].turned(TWIDDLES<N>.cos[q * k], -TWIDDLES<N>.sin[q * k]);
        }
        const Complex a = t[0] + t[2], b = t[0] - t[2], c = t[1] + t[3], d = t[1] - t[3];
        put(k, a + c);
        put(M + k, {b.re + d.im, b.im - d.re});
        put(2 * M - k, {a.re - c.re, c.im - a.im});
        put(M - k, {b.re - d.im, -b.im - d.re});
    }
}

// The same steps backwards, from `get(k)`, without the division by four.
template <int N, class Get>
ALWAYS_INLINE void split_quarters(const Get& get, Floats (&parts)[4][N / 4]) {
    constexpr int M = N / 4;
    const Complex ends = get(0), middle = get(M), low = get(M / 2), high = get(3 * M / 2);
    const Floats even = ends.re + ends.im, odd = ends.re - ends.im;
    parts[0][0] = even + 2 * middle.re, parts[2][0] = even - 2 * middle.re;
    parts[1][0] = odd - 2 * middle.im, parts[3][0] = odd + 2 * middle.im;
    const Floats difference = low.re - high.re, sum = low.im + high.im;
    parts[0][1] = 2 * (low.re + high.re), parts[2][1] = 2 * (high.im - low.im);
    parts[1][1] = 2 * ROOT_HALF * (difference - sum);
    parts[3][1] = -2 * ROOT_HALF * (difference + sum);
    UNROLL for (int k = 1; k < M / 2; k++) {
        const Complex w = get(k), x = get(M + k), y = get(2 * M - k), z = get(M - k);
        const Complex a = {w.re + y.re, w.im - y.im}, c = {w.re - y.re, w.im + y.im};
        const Complex b = {x.re + z.re, x.im - z.im}, d = {-x.im - z.im, x.re - z.re};
        Complex t[4] = {a + b, c + d, a - b, c - d};
        UNROLL for (int q = 0; q < 4; q++) {
            if (q) t[q] = t[q].turned(TWIDDLES<N>.cos[q * k], TWIDDLES<N>.sin[q * k]);
            parts[q][2 * k] = t[q].re, parts[q][2 * k + 1] = t[q].im;
        }
    }
}
