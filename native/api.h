// The C interface of Sonorant's kernels. service/sonorant/engines/kernels.py mirrors it.
//
// The library has no state and allocates nothing: the caller owns every buffer, scratch memory
// included. Arrays are contiguous. No result depends on the number of threads.

#pragma once

#include <stddef.h>
#include <stdint.h>

// Raise it here and in kernels.py when a signature, a structure or a packed layout changes.
#define SN_ABI_VERSION 3

#ifdef __cplusplus
#define SN_API extern "C" __attribute__((visibility("default")))
#define SN_NOEXCEPT noexcept
#else
#define SN_API
#define SN_NOEXCEPT
#endif

// Unless it returns SN_OK, a kernel has written no output.
typedef enum {
    SN_OK,
    SN_NEEDS_SCRATCH,  // call again with `scratch_needed` bytes
    SN_BAD_SHAPE,      // the kernel is not written for these sizes
    SN_UNSUPPORTED,    // this variant lacks the instructions
} sn_status;

// What a call may use. Calls that run at the same time need one each.
typedef struct {
    void* scratch;  // any alignment, any contents
    size_t scratch_size;
    size_t scratch_needed;  // set by the call
    int threads;
} sn_context;

// conv.cpp, fft_conv.cpp and pack.cpp: convolutions, for Kokoro, Whisper and Fish's codec

// A convolution with weights in 8- or 16-bit integers.
typedef struct {
    int32_t* packed;  // by `sn_pack_conv`, in a layout that belongs to the variant
    int inputs, outputs, taps, dilation, bits;
    int fft_size;  // 16, 32 or 64; or 0 for a direct convolution
} sn_conv;

// The 32-bit words that `packed` must have.
SN_API sn_status sn_packed_size(sn_context* context, const sn_conv* conv,
                                int64_t* words) SN_NOEXCEPT;

// Fills `packed` from weights of [outputs][taps][inputs], and a bias or null.
SN_API sn_status sn_pack_conv(sn_context* context, const sn_conv* conv, const float* weights,
                              const float* bias) SN_NOEXCEPT;

// [rows][channels] of a stream, in two pieces so that nothing is copied to join them: the rows held
// over from earlier chunks, and then the new chunk.
typedef struct {
    const float *held, *chunk;
    int held_rows, chunk_rows;
} sn_signal;

// x * scale + shift, and then Snake if there is an `alpha`, or else a leaky ReLU with `slope`.
typedef struct {
    const float *scale, *shift, *alpha;  // [channels], or null
    float slope;
} sn_activation;

// `rows` rows of y = conv(activation(x)) + residuals[0] + residuals[1]. The activated x has
// `padding` rows of zeros before it, and as many after it as are needed. A residual may have no
// rows.
SN_API sn_status sn_conv1d(sn_context* context, const sn_conv* conv,
                           const sn_activation* activation, const sn_signal* x, int padding,
                           const sn_signal residuals[2], float* y, int rows) SN_NOEXCEPT;

// Turns `gradient` from that of activation(x) into that of x, in place, and gives those of the
// scale and the shift. The convolution's own gradient is a convolution with flipped, transposed
// weights.
SN_API sn_status sn_activation_backward(sn_context* context, const sn_activation* activation,
                                        const float* x, int rows, int channels, float* gradient,
                                        float* scale_gradient, float* shift_gradient) SN_NOEXCEPT;

// kokoro.cpp: whole parts of Kokoro's network, each in one call

// A residual block of the generator: three pairs of convolutions, on the next chunk of a stream.
// `seen` rows came before x. `history` is what the block keeps between chunks: for each convolution
// in turn, (taps - 1) * dilation rows. The output lags by half as many rows as that has in all,
// until the `last` chunk. `addend` is added to it, and may have no rows.
SN_API sn_status sn_snake_block(sn_context* context, const sn_conv convs[6],
                                const sn_activation activations[6], const float* x, int rows,
                                int seen, int last, float* history, const sn_signal* addend,
                                float* y, int y_rows) SN_NOEXCEPT;

// Runs x, which is [rows][width], through one ALBERT layer `depth` times, in place. The `linears`
// are qkv, attended, up and down. `norms` is [2][scale, shift][width]. A head has 64 channels.
SN_API sn_status sn_albert(sn_context* context, const sn_conv linears[4], const float* norms,
                           int depth, float* x, int rows) SN_NOEXCEPT;

// The recurrence of a bidirectional LSTM whose hidden size is 256. `gates` holds the projected
// inputs as [rows][direction][4 * hidden], and is overwritten. y is [rows][direction][hidden].
SN_API sn_status sn_bilstm(sn_context* context, const sn_conv* forward, const sn_conv* backward,
                           float* gates, int rows, float* y) SN_NOEXCEPT;

// decoder.cpp: the Llama-style language models

// A linear layer with weights in bf16, or in 8-bit integers. A 32-bit word holds one output's
// weights for consecutive inputs. Each group of integer weights begins with one more word: its bf16
// scale in the low half, and its bf16 offset in the high half.
typedef struct {
    const int32_t* weights;  // [panel][group of 64 inputs][word][output in the panel]
    const float* bias;       // [outputs], or null
    int inputs, outputs, bits;
} sn_matrix;

typedef struct {
    const float *attention_norm, *feed_forward_norm;  // [dim]
    sn_matrix qkv, out;
    sn_matrix gate_and_up;  // each panel is a vector of gate outputs, then a vector of up outputs
    sn_matrix down;
} sn_decoder_layer;

typedef struct {
    const sn_decoder_layer* layers;  // [depth]
    const float* rope_table;         // [position][pair of channels][cos, sin]
    int depth, dim, heads, kv_heads, head_dim, hidden;
    float norm_eps;
} sn_decoder;

typedef struct {
    float* data;  // [layer][keys, values][kv head][capacity][head_dim]
    int64_t capacity;
    int64_t start;  // the first position to write
} sn_kv_cache;

// x is [rows][inputs], and y is [rows][outputs].
SN_API sn_status sn_linear(sn_context* context, const sn_matrix* matrix, const float* x, int rows,
                           float* y) SN_NOEXCEPT;

// Runs every layer on x, which is [batch][steps][dim], in place. There is a cache for each
// sequence. `head_dim` must be a multiple of 8.
SN_API sn_status sn_decode(sn_context* context, const sn_decoder* decoder, float* x,
                           const sn_kv_cache* caches, int batch, int steps) SN_NOEXCEPT;

// flow.cpp: CosyVoice2's flow estimator

// A linear layer with bf16 weights, two to a 32-bit word.
typedef struct {
    const int32_t* weights;  // [panel of 64 outputs][pair of inputs][output in the panel]
    const float* bias;       // [outputs]
    int inputs, outputs;
} sn_flow_matrix;

typedef struct {
    const float *attention_scale, *attention_shift;        // a layer norm
    const float *feed_forward_scale, *feed_forward_shift;  // a layer norm
    sn_flow_matrix qkv;  // three panels for each head in turn, and no bias
    sn_flow_matrix out, up, down;
} sn_flow_block;

// One chunk's keys and values, for every block.
typedef struct {
    int32_t* data;  // [block][guidance branch][head][rows * 64]
    int rows;       // even, and at most 64
} sn_flow_page;

// Runs transformer block number `index` on x, which is [guidance branch][rows][width], in place.
// It writes to the last page, which is this chunk's, and attends to them all.
SN_API sn_status sn_flow(sn_context* context, const sn_flow_block* block, int index, float* x,
                         const sn_flow_page* pages, int page_count) SN_NOEXCEPT;

// api.cpp: what this variant is

typedef struct {
    int abi_version;      // first in every version, since it says how to read the rest
    int struct_sizes[11]; // of the structures above, in order
    int lanes;            // 32-bit lanes in a vector
    int matrix_panel;     // outputs in a panel of sn_matrix
    int has_int8;         // whether an 8-bit sn_conv is faster than a 16-bit one
    int has_flow;
} sn_info;

SN_API const sn_info* sn_get_info(void) SN_NOEXCEPT;
