"""Fit the weights that choose the reading of a Mandarin polyphone.

    python -m tools.fit_polyphones CPP

CPP is a folder with `dev.sent` and `dev.lb`, from https://github.com/kakaobrain/g2pM. Nine tenths
of it are used, with the everyday phrases in `polyphones.txt`. The model is a logistic regression
over each character's readings.
"""

import argparse
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from sonorant.engines.kokoro.g2p.mandarin_dictionary import MandarinDictionary
from sonorant.engines.kokoro.g2p.mandarin_polyphones import WEIGHTS, Candidates, PolyphoneReader
from tests.support.polyphones import Sentence, locate, read_cpp, read_labelled

EVERYDAY_WEIGHT = 4.0
"""An everyday phrase counts as this many of the encyclopedia's sentences."""
PENALTY = 1.0
SMALLEST_WEIGHT = 0.05
_CLAUSE = re.compile("[〇\u3400-\u9fff ]*")

Example = tuple[Candidates, str, float]
"""A character's readings, the right one, and how much it counts."""


def examples(
    reader: PolyphoneReader, sentences: list[Sentence], weight: float
) -> Iterator[Example]:
    for sentence in sentences:
        for label, segment, index, within in locate(sentence):
            text = "".join(word.spoken for word in segment.words)
            place = sum(len(word.spoken) for word in segment.words[:index]) + within
            start = place - _CLAUSE.match(text[:place][::-1]).end()
            end = _CLAUSE.match(text, place).end()
            candidates = reader.candidates(text[start:end], text[:start], text[end:])[place - start]
            if label in candidates and len(candidates) > 1:
                yield candidates, label, weight


def fit(data: Sequence[Example]) -> dict[str, float]:
    rows = [features for candidates, _, _ in data for features in candidates.values()]
    names = sorted({name for features in rows for name in features})
    columns = {name: column for column, name in enumerate(names)}
    cells = [(x, row, columns[name]) for row, each in enumerate(rows) for name, x in each.items()]
    values, *places = zip(*cells, strict=True)
    matrix = csr_array((values, tuple(places)))  # [readings of every example, features]
    sizes = np.array([len(candidates) for candidates, _, _ in data])
    starts = np.cumsum(sizes) - sizes
    right = np.array([reading == label for each, label, _ in data for reading in each])
    counts = np.repeat([weight for _, _, weight in data], sizes)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = matrix @ weights
        log_probabilities = scores - np.repeat(np.logaddexp.reduceat(scores, starts), sizes)
        loss = -(counts * log_probabilities)[right].sum() + PENALTY * weights @ weights / 2
        return loss, matrix.T @ (counts * (np.exp(log_probabilities) - right)) + PENALTY * weights

    weights = minimize(loss_and_gradient, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    pairs = zip(names, weights.tolist(), strict=True)
    return {name: round(weight, 2) for name, weight in pairs if abs(weight) >= SMALLEST_WEIGHT}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cpp", type=Path)
    encyclopedia, _ = read_cpp(parser.parse_args().cpp)
    everyday = read_labelled(Path(__file__).with_name("polyphones.txt"))
    reader = PolyphoneReader(MandarinDictionary())
    weights = fit(
        [*examples(reader, encyclopedia, 1), *examples(reader, everyday, EVERYDAY_WEIGHT)]
    )
    WEIGHTS.write_text(json.dumps(weights, ensure_ascii=False, separators=(",", ":")), "utf-8")
    print(f"{len(weights)} weights")


if __name__ == "__main__":
    main()
