"""Fish engines on the small checkpoints, and a way to watch one work."""

from functools import cache
from tempfile import TemporaryDirectory

import numpy as np

from sonorant.engines.fish.model import FishTurn
from tests.support.driving import load
from tests.support.fish.small_checkpoint import save_small_checkpoint


class Watched:
    """Records the prompts, batch sizes, logits and rows of an engine's model."""

    def __init__(self, engine, monkeypatch):
        self.prompts, self.batches, self.logits, self.rows = [], [], [], []
        self.rows_prefilled = 0
        begin, embed = FishTurn.__init__, engine.prefiller._embed
        decode_rows = engine.model.decode_rows

        def beginning(turn, prompt, *others):
            self.prompts.append(prompt.numpy())
            begin(turn, prompt, *others)

        def embedding(rows):
            self.rows_prefilled += len(rows)
            return embed(rows)

        def decoding(rows, caches, head, sample):
            def sampling(column, logits, ids):
                self.logits[-1].append(logits.numpy())
                return sample(column, logits, ids)

            self.logits.append([])
            self.batches.append(len(rows))
            self.rows.extend((made := decode_rows(rows, caches, head, sampling)).tolist())
            return made

        monkeypatch.setattr(FishTurn, "__init__", beginning)
        monkeypatch.setattr(engine.prefiller, "_embed", embedding)
        monkeypatch.setattr(engine.model, "decode_rows", decoding)


def skip_codec(engine, monkeypatch):
    """For a test that reads no audio."""
    monkeypatch.setattr(engine.codec, "decode", lambda codes, state: np.zeros(1, np.float32))


def voice_of(engine, references):
    """A voice from (text, codes) pairs, without the encoder."""
    return {"prompt": engine.model.template.voice(references).numpy().astype(np.float32)}


@cache
def small_engine(variant="1.5", turn_frames=12, precision="fp32", quantize="none"):
    with TemporaryDirectory() as folder:
        return load(save_small_checkpoint(folder, variant, turn_frames), precision, quantize)
