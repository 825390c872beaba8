"""What the benchmarks say. Nothing was fitted or chosen on these sentences."""

from pathlib import Path


def _lines(name: str) -> list[str]:
    return (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()


ENGLISH = _lines("english.txt")
MANDARIN = _lines("mandarin.txt")
HUNDRED_CHARACTERS = ENGLISH[:8]


def sentences_of(language: str) -> list[str]:
    return _lines(f"sentences/{language[:2]}.txt")


def prose(words: int) -> str:
    every = " ".join(ENGLISH).split()
    return " ".join(every[index % len(every)] for index in range(words))


def passage(index: int, words: int) -> str:
    """Each index begins at another sentence."""
    start = index % len(HUNDRED_CHARACTERS)
    return " ".join(" ".join(ENGLISH[start:] + ENGLISH[:start]).split()[:words])


def one_sentence(words: int) -> str:
    """With no punctuation to cut at."""
    return " ".join(word.strip(',.!?;"').lower() for word in prose(words).split()) + "."
