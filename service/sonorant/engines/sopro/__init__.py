"""Sopro V2, on the networks of its maker's package, `sopro`.

The package's own `stream` cannot serve several requests: it draws from torch's global generator,
shares one decoder on CUDA, and can work for seconds between two chunks. So this engine calls the
same parts in the same order, a short step at a time, and tests hold it to `stream`'s samples.
"""

from importlib.util import find_spec

from sonorant.engines.torchaudio_shim import import_with_torchaudio
from sonorant.errors import ModelError

if not (find_spec("sopro") and find_spec("torchaudio")):
    raise ModelError("Sopro needs its package: run `pip install '.[sopro]'` in Sonorant's folder")
import_with_torchaudio("sopro")
