#include "api.h"

#include "simd.h"

static constexpr sn_info INFO = {
    SN_ABI_VERSION,
    {sizeof(sn_context), sizeof(sn_conv), sizeof(sn_signal), sizeof(sn_activation),
     sizeof(sn_matrix), sizeof(sn_decoder_layer), sizeof(sn_decoder), sizeof(sn_kv_cache),
     sizeof(sn_flow_matrix), sizeof(sn_flow_block), sizeof(sn_flow_page)},
    LANES,
    LANES * 2,
    FAST_INT8,
    HAS_BF16,
};

const sn_info* sn_get_info() noexcept { return &INFO; }
