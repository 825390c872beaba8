"""Fit the network that chooses a homograph's sense, and write it into the package.

    python -m tools.fit_homographs FOLDER

FOLDER has `train.tsv` and `wordids.tsv` of WikipediaHomographData. The fit uses nine tenths of it,
and the model-labelled sentences of `everyday_homographs.txt`, where `/v` marks a verb and `/n` a
noun or adjective. Each sense has its own weights, and all verbs share some, so that a word with
few examples learns from the rest. Word vectors start as a projection of DistilBERT's.
"""

import argparse
import json
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.homographs import Example, marked, nearest, wikipedia, wikipedia_pronunciations
from sonorant.engines.kokoro.g2p.dictionary import Dictionary
from sonorant.engines.kokoro.g2p.english import tokenise
from sonorant.engines.kokoro.g2p.homographs import AHEAD, BEHIND, ENDINGS, MODEL, NEAR, Context
from sonorant.engines.kokoro.g2p.pieces import fold, pieces_of, text_around

SOURCE = "distilbert/distilbert-base-uncased", "12040accade4e8a0f71eabdb258fecc2e7e948be"
EVERYDAY = Path(__file__).with_name("everyday_homographs.txt")
WORDS, WIDTH, HIDDEN = 13_000, 64, 96
GAIN = 3.0
"""Brings the projected vectors near the scale of the flags."""
EPOCHS, BATCH, DROPOUT, WEIGHT_DECAY = 8, 128, 0.4, 0.1
OWN_PENALTY = 1e-5
"""Keeps a sense's own weights small, so that the shared ones explain what they can."""
LINE_COPIES, TEMPLATE_SAMPLES = 2, 50
EXTRA = frozenset((
    "digest", "intercept", "offset", "overflow", "overhaul", "overlap", "overload", "overlook",
    "override", "proceeds", "reboot", "recall", "redirect", "refill", "refresh", "relay", "remake",
    "replay", "replicate", "restart", "reuse", "rewrite", "segment", "survey", "torment",
    "underestimate", "used",
))  # fmt: skip
"""Homographs that the Wikipedia set lacks."""
ANY_WORD = ""
"""Stands for each marked word that is no homograph. These teach only the shared weights."""

Row = tuple[str, str, list[str], int]
"""A homograph, its sense, the tokens of its sentence and its place among them."""


def source_vectors() -> tuple[list[str], Tensor]:
    """The commonest whole words and their vectors. Row 0 is the padding."""
    repository, revision = SOURCE
    listed, weights = (
        hf_hub_download(repository, name, revision=revision)
        for name in ("vocab.txt", "model.safetensors")
    )
    pieces = Path(listed).read_text(encoding="utf-8").splitlines()
    with safe_open(weights, "pt") as file:
        table = file.get_tensor("distilbert.embeddings.word_embeddings.weight")
    table = F.normalize(table - table[1000:].mean(0), dim=1)
    rows = [row for row, piece in enumerate(pieces) if piece.isascii() and piece.isalpha()]
    marks = [pieces.index(mark) for mark in '.,;:?"()-—']
    common, rare = marks + rows[:WORDS], rows[WORDS:]
    unknown = [table[[row for row in rare if pieces[row].endswith(e)]].mean(0) for e in ENDINGS]
    words = ["", "'s", *(f"-{ending}?" for ending in ENDINGS), *(pieces[row] for row in common)]
    special = torch.stack([torch.zeros(table.shape[1]), table[pieces.index("its")], *unknown])
    return words, torch.cat([F.normalize(special, dim=1), table[common]])


def everyday_sentences() -> Iterator[str]:
    """Each plain line, and a seeded sample of the ways to read a line with `{one|another}`."""
    rng = random.Random(0)
    for line in EVERYDAY.read_text(encoding="utf-8").splitlines():
        for _ in range(TEMPLATE_SAMPLES if "{" in line else LINE_COPIES):
            chosen = re.sub("{(.*?)}", lambda match: rng.choice(match[1].split("|")), line)
            sentence = re.sub(r" (?=[.,?])", "", " ".join(chosen.split()))
            yield sentence[0].upper() + sentence[1:]


def in_context(examples: Iterable[Example]) -> Iterator[Row]:
    """Each example as the G2P would see it, after normalisation."""
    for example in examples:
        if found := example.locate():
            segment, index = found
            words = [pieces_of(word) for word in segment.words]
            start = sum(map(len, words[:index]))
            pieces = [piece for word in words for piece in word]
            before, after = map(tokenise, text_around(segment, pieces, start, start))
            places = (at for at, each in enumerate(after) if example.word in fold(each).lower())
            if (place := next(places, None)) is not None:
                yield example.word, example.label, before + after, len(before) + place


def labelled_rows(folder: Path, dictionary: Dictionary) -> list[Row]:
    """Wikipedia's and the everyday examples, with our names for their senses."""
    theirs = wikipedia_pronunciations(folder)
    ours = {
        nearest(phonemes, labels): sense
        for word, labels in theirs.items()
        for sense, phonemes in dictionary.senses(word).items()
    }
    encyclopedia = [replace(each, label=ours[each.label]) for each in wikipedia(folder)[0]]
    homographs = {*theirs, *EXTRA}

    def homograph(word: str) -> str:
        stem = word if word in homographs else dictionary.singular(word)
        return stem if stem in homographs else ANY_WORD

    everyday = in_context(marked(everyday_sentences()))
    return [*in_context(encyclopedia), *((homograph(word), *rest) for word, *rest in everyday)]


class Network(nn.Module):
    """The twin of `Homographs.choose`, with what only fitting needs."""

    def __init__(self, vectors: Tensor, senses: Sequence[tuple[str, str]], flags: int) -> None:
        super().__init__()
        self.vectors = vectors
        components = torch.linalg.eigh(vectors[:5000].T @ vectors[:5000]).eigenvectors[:, -WIDTH:]
        self.projection = nn.Parameter(components.clone())
        self.hidden = nn.Linear((2 * NEAR + 2) * WIDTH + flags, HIDDEN, bias=False)
        size = HIDDEN + 3 * WIDTH + flags
        self.own = nn.Parameter(torch.zeros(len(senses), size))
        self.shared = nn.Parameter(torch.zeros(size))
        self.is_verb = torch.tensor([sense == "verb" for _, sense in senses])

    def embed(self, rows: Tensor) -> Tensor:
        return GAIN * self.vectors[rows] @ self.projection

    def output(self) -> Tensor:
        return self.own + self.is_verb[:, None] * self.shared

    def forward(self, words: Tensor, flags: Tensor) -> Tensor:
        rows, places = words.unique(return_inverse=True)
        vectors = F.dropout(self.embed(rows)[places], DROPOUT, self.training)
        near = vectors[:, BEHIND - NEAR : BEHIND + NEAR]
        behind = vectors[:, :BEHIND].sum(1) / BEHIND**0.5
        ahead = vectors[:, BEHIND:].sum(1) / AHEAD**0.5
        hidden = self.hidden(torch.cat([near.flatten(1), behind, ahead, flags], 1)).relu()
        hidden = F.dropout(hidden, DROPOUT, self.training)
        features = [hidden, near[:, NEAR - 1], near[:, NEAR], behind + ahead, flags]
        return torch.cat(features, 1) @ self.output().T


def encode(
    rows: Sequence[Row], words: Sequence[str], senses: Sequence[tuple[str, str]]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Words, flags, which senses each row may have, and which it has."""
    vocabulary = {word: row for row, word in enumerate(words)}
    contexts = [Context.of(word, tokens, index, vocabulary) for word, _, tokens, index in rows]
    owners = np.array([word for word, _ in senses])
    return (
        torch.tensor([context.words for context in contexts]),
        torch.tensor([[*context.flags, True] for context in contexts]).float(),
        torch.from_numpy(np.array([word for word, *_ in rows])[:, None] == owners),
        torch.tensor([senses.index(row[:2]) for row in rows]),
    )


def fit(vectors: Tensor, senses: Sequence[tuple[str, str]], data: Sequence[Tensor]) -> Network:
    torch.manual_seed(0)
    words, flags, allowed, targets = data
    network = Network(vectors, senses, flags.shape[1])
    rates = {
        network.projection: 6e-4,
        network.hidden.weight: 4e-3,
        network.shared: 4e-3,
        network.own: 1.2e-2,
    }
    optimiser = torch.optim.AdamW([{"params": [each]} for each in rates], weight_decay=WEIGHT_DECAY)
    steps = EPOCHS * math.ceil(len(words) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [*rates.values()], total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(words)).split(BATCH):
            logits = network(words[batch], flags[batch]).masked_fill(~allowed[batch], -torch.inf)
            loss = F.cross_entropy(logits, targets[batch])
            optimiser.zero_grad()
            (loss + OWN_PENALTY * network.own.square().sum()).backward()
            optimiser.step()
            schedule.step()
    return network.eval().requires_grad_(False)


def save(network: Network, words: Sequence[str], senses: Sequence[tuple[str, str]]) -> None:
    embeddings = network.embed(torch.arange(len(words)))
    scale = embeddings.abs().amax(0) / 127
    kept = [row for row, (word, _) in enumerate(senses) if word != ANY_WORD]
    names = {"vocabulary": words, "senses": [senses[row] for row in kept]}
    tensors = {
        "names": np.frombuffer(json.dumps(names, separators=(",", ":")).encode(), np.uint8),
        "embeddings": (embeddings / scale).round().to(torch.int8).numpy(),
        "scale": scale.numpy(),
        "hidden": network.hidden.weight.half().numpy(),
        "output": network.output()[kept].half().numpy(),
    }
    save_file(tensors, MODEL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_num_threads(1)
    dictionary = Dictionary(british=False)
    rows = labelled_rows(folder, dictionary)
    homographs = sorted({word for word, *_ in rows} - {ANY_WORD})
    senses = [(word, sense) for word in homographs for sense in dictionary.senses(word)]
    senses += [(ANY_WORD, "verb"), (ANY_WORD, "other")]
    words, vectors = source_vectors()
    save(fit(vectors, senses, encode(rows, words, senses)), words, senses)
    print(f"Fitted {len(homographs)} homographs on {len(rows)} examples")


if __name__ == "__main__":
    main()
