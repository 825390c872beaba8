"""Word timestamps beside where wav2vec2 hears each word's first and last letter.

python -m benchmarks.timestamps
"""

import re
from difflib import SequenceMatcher

import numpy as np
import torch
import transformers

from benchmarks.server import running_server
from benchmarks.texts import ENGLISH
from sonorant.audio.decode import decode

MODEL = "facebook/wav2vec2-base-960h"
SECONDS_A_STEP = 0.02


def main() -> None:
    transformers.logging.set_verbosity_error()
    processor = transformers.Wav2Vec2Processor.from_pretrained(MODEL)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(MODEL)
    errors = []
    with running_server() as server:
        for first in range(0, 30, 3):
            speech = server.client.tts_with_timestamps(" ".join(ENGLISH[first : first + 3]), seed=1)
            samples = decode(speech.audio, max_seconds=60).resampled(16_000).samples
            with torch.no_grad():
                inputs = processor(samples, sampling_rate=16_000, return_tensors="pt")
                letters = model(inputs.input_values).logits[0].argmax(1)
            heard = processor.tokenizer.decode(letters, output_word_offsets=True).word_offsets
            ours = [re.sub("[^A-Z']", "", word.text.upper()) for word in speech.words]
            matcher = SequenceMatcher(None, ours, [word["word"] for word in heard], autojunk=False)
            for i, j, size in matcher.get_matching_blocks():
                for word, other in zip(speech.words[i : i + size], heard[j:], strict=False):
                    start, end = (
                        other[f"{edge}_offset"] * SECONDS_A_STEP for edge in ("start", "end")
                    )
                    errors.append((word.start - start, word.end - end))
    for edge, values in zip(("starts", "ends"), np.transpose(errors) * 1e3, strict=True):
        middle, high = np.percentile(np.abs(values), [50, 95])
        print(
            f"{len(values)} {edge}: off by {middle:.0f} ms (median), {high:.0f} ms (95%), ", end=""
        )
        print(f"bias {np.median(values):+.0f} ms")


if __name__ == "__main__":
    main()
