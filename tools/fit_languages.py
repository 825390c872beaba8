"""Fit the model that tells apart the languages that are written in Latin letters.

    python -m tools.fit_languages

For each word of the `wordfreq` package's lists, it learns how the word's frequency divides among
the languages.
"""

from collections import defaultdict
from itertools import accumulate, islice

import numpy as np
import torch
import wordfreq

from sonorant.text.latin import BUCKETS, NAMES, WEIGHT_STEP, WEIGHTS, WORD, buckets_of

WORDS = {"en": 40_000} | dict.fromkeys(("es", "fr", "it", "pt", "de"), 30_000)
OTHER_WORDS = 7_000
"""How many of each language's commonest words to fit. Rare English must not look foreign."""
EPOCHS, BATCH, LEARNING_RATE = 12, 4096, 0.6
UNSEEN_FREQUENCY = 1e-8


def word_frequencies() -> dict[str, np.ndarray]:
    """[languages] for each word. A word with an apostrophe counts as its parts."""
    frequencies = defaultdict(lambda: np.full(len(NAMES), UNSEEN_FREQUENCY, np.float32))
    common = set()
    for column, language in enumerate(NAMES):
        listed = wordfreq.get_frequency_dict(language, "large" if language == "en" else "small")
        for entry, frequency in listed.items():
            for word in WORD.findall(entry):
                frequencies[word][column] += frequency
        for entry in islice(listed, WORDS.get(language, OTHER_WORDS)):
            common.update(WORD.findall(entry))
    return {word: frequencies[word] for word in sorted(common)}


def fit(frequencies: dict[str, np.ndarray]) -> np.ndarray:
    torch.manual_seed(0)
    buckets = [buckets_of(word) for word in frequencies]
    table = torch.from_numpy(np.stack(list(frequencies.values())))  # [words, languages]
    targets = table / table.sum(1, keepdim=True)
    # Common words are drawn more often, but not so much more that the rare ones go unlearnt.
    chances = table.sum(1) ** 0.4
    model = torch.nn.EmbeddingBag(BUCKETS, len(NAMES), mode="sum")
    torch.nn.init.zeros_(model.weight)
    optimiser = torch.optim.Adagrad(
        model.parameters(), LEARNING_RATE, initial_accumulator_value=0.1
    )
    batches = torch.multinomial(chances, EPOCHS * len(table), replacement=True).split(BATCH)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, len(batches))
    for batch in batches:
        rows = [buckets[word] for word in batch.tolist()]
        starts = torch.tensor([0, *accumulate(map(len, rows[:-1]))])
        logits = model(torch.tensor([bucket for row in rows for bucket in row]), starts)
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, targets[batch], reduction="sum").backward()
        optimiser.step()
        schedule.step()
    return model.weight.detach().numpy()


def main() -> None:
    weights = fit(word_frequencies()) / WEIGHT_STEP
    np.savez_compressed(WEIGHTS, weights=weights.round().clip(-127, 127).astype(np.int8))


if __name__ == "__main__":
    main()
