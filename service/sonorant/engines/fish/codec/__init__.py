"""Firefly, the codec of every Fish model: 44.1 kHz audio to 8 codes for each 2048 samples."""

from sonorant.engines.fish.codec.firefly import FILE_NAME, Firefly, check_codes, load_codec
from sonorant.engines.fish.codec.jobs import decoding, encoding
from sonorant.engines.fish.codec.layers import Stream
from sonorant.engines.fish.codec.quantiser import CODEBOOK_SIZE, CODEBOOKS
from sonorant.engines.fish.codec.spectrum import FRAME_SAMPLES, SAMPLE_RATE

__all__ = [
    "CODEBOOKS",
    "CODEBOOK_SIZE",
    "FILE_NAME",
    "FRAME_SAMPLES",
    "SAMPLE_RATE",
    "Firefly",
    "Stream",
    "check_codes",
    "decoding",
    "encoding",
    "load_codec",
]
