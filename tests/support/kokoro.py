"""What the scripts that make Kokoro's package data share: the model, stock styles and texts."""

from pathlib import Path

import torch

from sonorant.engines.catalogue import find_model
from sonorant.engines.interface import LoadOptions
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.stock import read_stock_style
from sonorant.engines.kokoro.stock_names import STOCK_NAMES
from sonorant.engines.kokoro.voices import Style
from sonorant.text.segment import Segment, Word

SENTENCES = Path(__file__).with_name("sentences.txt").read_text(encoding="utf-8").splitlines()
"""For fitting and choosing. The benchmarks measure on others."""


def load_pipeline() -> Pipeline:
    torch.set_grad_enabled(False)
    model = find_model("kokoro")
    return Pipeline.load(LoadOptions(model.source, model.revision, "cpu"))


def stock_styles(folder: Path) -> dict[str, Style]:
    return {name: read_stock_style(folder / f"{name}.bin") for name in STOCK_NAMES}


def segment(text: str, language: str = "en") -> Segment:
    return Segment(tuple(Word(f"{word} ", word, 0) for word in text.split()), language)
