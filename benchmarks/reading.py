"""How fast text becomes phonemes, and which readings a person should look over.

    python -m benchmarks.reading book.txt             # characters a second, at growing lengths
    python -m benchmarks.reading --list replies/*.md  # every unusual reading, by kind

Each file is one text. No model is loaded, and the times are processor time.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import regex

from sonorant.engines.catalogue import find_model
from sonorant.engines.kokoro.g2p import Phonemiser
from sonorant.engines.kokoro.g2p.dictionary import Dictionary, split_contraction
from sonorant.errors import InvalidInput
from sonorant.text.files import read_text
from sonorant.text.segment import Segment, Word
from sonorant.text.segmenter import Segmenter

LENGTHS = (4_000, 16_000, 64_000, 256_000)
CONTEXT = 24
CHANGES = {
    "web addresses and file names": r"://|\w@\w|\w\.[a-z]{2}",
    "money": r"\p{Sc}",
    "dates, times, fractions and ratios": r"\d[/:]\d",
    "ranges and codes with hyphens": r"\d\p{L}*[-–]\d",
    "numbers with letters": r"\d.*\p{L}|\p{L}.*\d",
    "other numbers": r"\p{N}",
    "Roman numerals": r"^\W*[IVXLCDM]+\b(?![+#])",
    "short forms": r"^\W*[\p{L}.]+\W*$",
    "symbols": r"",
}
"""The kinds of word that is not spoken as it is written. The first pattern that fits names it."""


def segments_of(text: str, language: str | None) -> Iterator[Segment]:
    model = find_model("kokoro")
    segmenter = Segmenter(model.segment_sizes, model.languages, language=language)
    segmenter.feed(text)
    segmenter.flush()
    return iter(segmenter.next_segment, None)


def report_speed(text: str, language: str | None, phonemiser: Phonemiser) -> None:
    """A text that is shorter than a length is repeated to fill it."""
    print("characters   to words, a second   to phonemes, a second")
    for length in LENGTHS:
        sample = (text * (length // len(text) + 1))[:length]
        started = time.process_time()
        segments = list(segments_of(sample, language))
        read = time.process_time()
        for segment in segments:
            phonemiser.phonemise(segment)
        to_words, to_phonemes = length / (read - started), length / (time.process_time() - started)
        print(f"{length:10,} {to_words:20,.0f} {to_phonemes:23,.0f}")


def kind_of(word: Word, language: str, dictionary: Dictionary) -> str | None:
    """Why the reading is unusual, if it is."""
    if word.stray:
        return word.stray
    if regex.findall(r"\w", word.spoken) != regex.findall(r"\w", word.written):
        return next(kind for kind, shape in CHANGES.items() if regex.search(shape, word.written))
    if not language.startswith("en"):
        return None
    parts = regex.findall(r"\p{L}+(?:'\p{L}+)*", word.spoken.replace("’", "'"))
    if any(len(part) > 1 and part.isupper() for part in parts):
        return "capitals"
    known = (dictionary.look_up(p) or dictionary.look_up(split_contraction(p)[0]) for p in parts)
    return None if all(known) else "not in the dictionary"


def list_readings(texts: dict[Path, str], language: str | None, phonemiser: Phonemiser) -> None:
    """Each different reading once, commonest first, with the first place where it was found."""
    dictionary = Dictionary(british=False)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    places: dict[str, str] = {}
    for path, text in texts.items():
        try:
            segments = list(segments_of(text, language))
        except InvalidInput as error:
            print(f"{path} is refused: {error}")
            continue
        for segment in segments:
            phonemes = dict(zip(segment.words, phonemiser.phonemise(segment), strict=True))
            for word in (*segment.words, *segment.skipped):
                if kind := kind_of(word, segment.language, dictionary):
                    forms = (word.written, word.spoken, phonemes.get(word, ""))
                    reading = " | ".join(map(_bare, forms))
                    counts[kind][reading] += 1
                    places.setdefault(reading, _around(word, text))
    for kind, readings in sorted(counts.items()):
        print(f"\n{kind}: {readings.total()} words, {len(readings)} different")
        for reading, count in readings.most_common():
            print(f"{count:5} {reading} | {places[reading]}")


def _bare(text: str) -> str:
    return " ".join(text.split()).strip(' .,;:!?"“”()')


def _around(word: Word, text: str) -> str:
    start, end = max(0, word.start - CONTEXT), word.start + len(word.written) + CONTEXT
    return " ".join(text[start:end].split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--list", action="store_true", help="list the unusual readings")
    parser.add_argument("--language", help="without it, each sentence's is detected")
    options = parser.parse_args()
    texts = {path: read_text(path) for path in options.files}
    if not any(texts.values()):
        parser.error("the files are empty")
    phonemiser = Phonemiser()
    phonemiser.warm_up()
    if options.list:
        list_readings(texts, options.language, phonemiser)
    else:
        report_speed("\n\n".join(texts.values()), options.language, phonemiser)


if __name__ == "__main__":
    main()
