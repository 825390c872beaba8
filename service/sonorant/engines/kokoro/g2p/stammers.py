"""A stammer (`W-what`, `th-th-that`) is the first sound of its word, and not a letter's name."""

import regex

from sonorant.engines.kokoro.g2p.pieces import Piece
from sonorant.engines.kokoro.g2p.symbols import VOWELS

_STAMMER = regex.compile(
    r"""(?xi) (?! d-day | t-test | b-b(?:all|oy) | c-c(?:lamp|orp) | .-shape )
        (?: (?P<start> [aeiou] | [^\W\daeiou]{1,3} | qu ) - ) (?: (?P<again>(?P=start)) - )*
        (?P<word> (?=(?P=start)) (?:\p{L}['\p{L}]+|I) (?:-.*)? )"""
)
_FIRST_SOUND = regex.compile(f"([^{VOWELS}ˈˌ]*)[ˈˌ]?([{VOWELS}]?)")


def split_stammer(piece: Piece) -> tuple[int, str]:
    """How many false starts a word has, and the word without them."""
    match = _STAMMER.fullmatch(piece.text) if piece.phonemes is None else None
    return (1 + len(match.captures("again")), match["word"]) if match else (0, piece.text)


def stammer(phonemes: str, starts: int) -> str:
    if not starts or not (sound := _FIRST_SOUND.match(phonemes)):
        return phonemes
    return f"{sound[1] + 'ə' if sound[1] else sound[2]} " * starts + phonemes
