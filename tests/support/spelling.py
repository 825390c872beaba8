"""The character error rate of a transcript, less the differences that cannot be heard."""

import unicodedata
from collections.abc import Callable, Sequence

import jiwer
import regex
from num2words import num2words

_NUMBER_LANGUAGES = {"en": "en", "es": "es", "fr": "fr", "it": "it", "pt": "pt_BR", "ja": "ja"}


def letters(text: str) -> str:
    """Without case, spaces or punctuation. Accents and vowel signs stay."""
    return regex.sub(r"[^\p{L}\p{M}\p{N}]", "", unicodedata.normalize("NFKC", text).casefold())


def error_rate(texts: Sequence[str], heard: Sequence[str], language: str) -> float:
    """In percent. Digits are spelt out, Chinese is Simplified, and Japanese is all in kana."""
    respell = _respeller(language)

    def comparable(text: str) -> str:
        if code := _NUMBER_LANGUAGES.get(language):
            text = regex.sub(r"\d+", lambda digits: num2words(int(digits[0]), lang=code), text)
        return letters(respell(text))

    return float(100 * jiwer.cer([*map(comparable, texts)], [*map(comparable, heard)]))


def _respeller(language: str) -> Callable[[str], str]:
    if language == "zh":
        import opencc

        return opencc.OpenCC("t2s").convert
    if language == "ja":
        # Not Open JTalk, which reads the text for Kokoro and would agree with its own mistakes.
        import sudachipy

        tokenizer = sudachipy.Dictionary().tokenizer()
        return lambda text: "".join(
            word.reading_form() for word in tokenizer.tokenize(letters(text))
        )
    return str
