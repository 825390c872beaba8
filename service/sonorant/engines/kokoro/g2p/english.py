"""English G2P: a dictionary for known words, a classifier for homographs, espeak for the rest."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import regex

from sonorant.engines.kokoro.g2p import accents, capitals
from sonorant.engines.kokoro.g2p.dictionary import Dictionary, split_contraction
from sonorant.engines.kokoro.g2p.espeak import phonemes_by_word
from sonorant.engines.kokoro.g2p.espeak_process import EspeakProcess
from sonorant.engines.kokoro.g2p.homographs import Homographs
from sonorant.engines.kokoro.g2p.pieces import Piece, fold
from sonorant.engines.kokoro.g2p.symbols import VOWELS, stressed
from sonorant.text.segment import Pronunciation

_TOKEN = regex.compile(
    r"[\p{L}\p{M}]+ (?:'[\p{L}\p{M}]+)* | (?:(?<!\S)-)? \d+ (?:[.,:]\d+)* | \S", regex.VERBOSE
)
_CASE_CHANGE = re.compile("(?<=[a-z])(?<!^Mc)(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STARTS_WITH_VOWEL = re.compile(f"[ˈˌ]?[{VOWELS}]")
_NUMERAL = re.compile("(?!XXX$)(?:II|(?=...)X{0,3}(?:I[VX]|V?I{0,3}))")
"""Capitals that are hardly ever anything but a Roman numeral, unlike IV and XL."""

_FRENCH = "[a-jl-vx-zàâçèéêëîïôùûœ']"
_LOANWORDS = (
    (rf"({_FRENCH}+é)e?()", "A$", "fr"),
    (rf"({_FRENCH}+é)e?('?s|ed|ing)", "A(?:[zd]|ɪŋ)$", "fr"),
    (rf"((?=.*[àèéê]){_FRENCH}+?)((?<!è)'?s|)", "[Aɛ]|ɑː?$", "fr"),
    (r"((?=.*ñ)[a-záéíóúñ]+?)('s|)", "n[ˈˌ]?j", "es"),
    (rf"((?=.*ç){_FRENCH}+?)('s|)", "s(?!.*k)", "fr"),
)
"""A stem with accents and an English ending; the sound that the accents ask for; its language."""

# Function words before a consonant and before a vowel, as Kokoro learnt them. The model reduces
# the others by itself.
_WEAK_FORMS = {
    "a": ("ɐ", "ɐ"),
    "am": ("ɐm", "ɐm"),
    "an": ("ɐn", "ɐn"),
    "i": ("ˌI", "ˌI"),
    "the": ("ðə", "ði"),
    "to": ("tə", "tʊ"),
}


def tokenise(text: str) -> list[str]:
    """Words, numbers and single marks."""
    return _TOKEN.findall(text)


class EnglishG2P:
    """Holds the dictionaries and the classifier. Any thread may call it."""

    def __init__(self, espeak: EspeakProcess) -> None:
        self._espeak = espeak
        self._american = Dictionary(british=False)
        self._homographs = Homographs.load()

    @cached_property
    def _british(self) -> Dictionary:
        """Loaded at first use: it is quick to load, and many servers never need its memory."""
        return Dictionary(british=True)

    def read(
        self, clause: Sequence[Piece], before: str, after: str, *, british: bool
    ) -> list[Pronunciation]:
        """The phonemes of each piece. `before` and `after` are the text around the clause."""
        parts = [tokenise(text) for text in (before, *(piece.text for piece in clause), after)]
        tokens = [token for part in parts for token in part]
        dictionary = self._british if british else self._american
        sentence = _Sentence(tokens, dictionary, self._homographs, self._espeak)
        bounds = list(accumulate(map(len, parts)))
        # A weak form depends on the next word's first sound, so the last word is read first.
        following = sentence.read(bounds[-2], "") if parts[-1] else ""
        readings = []
        for piece, start, end in reversed(list(zip(clause, bounds, bounds[1:], strict=False))):
            sentence.guessed = False
            if piece.phonemes is None:
                reading = sentence.read_compound(start, end, following)
            else:
                reading = accents.from_ipa(piece.phonemes, british=british)
            readings.append(Pronunciation(reading, guessed=sentence.guessed))
            following = reading or following
        return readings[::-1]


@dataclass
class _Sentence:
    """Tokens that are each read with the others as context."""

    _tokens: list[str]
    _dictionary: Dictionary
    _homographs: Homographs
    _espeak: EspeakProcess
    guessed: bool = False
    """Set when a word is read by spelling rules, because no dictionary has it."""

    def read_compound(self, start: int, end: int, following: str) -> str:
        """Tokens with no space between them, as in `mother-in-law`, `U.S` and `mp3`."""
        if end - start == 1:
            return self.read(start, following)
        text = fold("".join(self._tokens[start:end]))
        if re.fullmatch(r"(?:[A-Za-z]{1,2}\.)+[A-Za-z]", text):
            return self._spell(text)
        if re.fullmatch(r"\d+(?:st|nd|rd|th|'?s)", text):
            return self._guess(text)
        if whole := self._dictionary.entry(text) or self._dictionary.entry(text.lower()):
            return whole
        readings = []
        for index in reversed(range(start, end)):
            token = self._tokens[index]
            if index == start and (prefix := self._dictionary.entry(f"{token.lower()}-")):
                reading = prefix
            elif token in "'.":
                reading = self._word("dot") if token == "." else ""
            elif (
                len(token) <= 2
                and token.isascii()
                and token.isupper()
                and "&" in self._tokens[start:end]
            ):
                reading = self._spell(token)
            else:
                # The first "a" of "a-b" is a letter, but that of "once-in-a-lifetime" is not.
                is_letter = len(token) == 1 and index in (start, end - 1)
                reading = self.read(index, "" if is_letter else following)
            readings.append(reading)
            following = reading or following
        return " ".join(reversed(readings))

    def read(self, index: int, following: str) -> str:
        """One token. `following` is the next word's phonemes, if the clause goes on."""
        token = self._tokens[index]
        if not token[0].isalpha():
            return self._guess(token)
        if not (word := fold(token).strip("'")):
            return self._greek_letter(token)
        if capitals.is_spelt(self._tokens, index, self._dictionary):
            return self._initialism(word)
        if word != token and (accented := self._dictionary.entry(token.lower())):
            return accented
        if following and word.lower() in _WEAK_FORMS:
            return _WEAK_FORMS[word.lower()][bool(_STARTS_WITH_VOWEL.match(following))]
        phonemes = self._homograph(index, word) or self._word(word, final=not following)
        if word != token:
            phonemes = self._loanword(token, phonemes)
        # Kokoro learnt a light stress on a weak word with a capital, and a full one in capitals.
        return phonemes if word.islower() else stressed(phonemes, lightly=not word.isupper())

    def _loanword(self, token: str, plain: str) -> str:
        """A word with accents. `plain` is its sound without them, which is kept if it fits them."""
        word = token.lower()
        if word.endswith("èd"):  # Belovèd.
            return re.sub("[ᵻɪə]?[td]$", "ɪd", plain)
        for spelling, sound, voice in _LOANWORDS:
            if parts := re.fullmatch(spelling, word):
                fits = re.search(sound, plain)
                return plain if fits else self._borrow(parts[1], parts[2], voice)
        return plain

    def _borrow(self, stem: str, ending: str, voice: str) -> str:
        self.guessed = True
        (phonemes,) = phonemes_by_word(self._espeak, [stem], voice)
        said = accents.from_foreign(phonemes, british=self._dictionary.british)
        return self._dictionary.inflect(said, ending) if ending else said

    def _homograph(self, index: int, word: str) -> str | None:
        stem, ending = split_contraction(word.lower())
        if not ending and stem not in self._homographs:
            stem, ending = self._dictionary.singular(stem), "s"
        if stem not in self._homographs:
            return None
        senses = self._dictionary.senses(stem)
        if ending.startswith("'") and "other" in senses:
            phonemes = senses["other"]
        else:
            phonemes = senses[self._homographs.choose(stem, self._tokens, index)]
        return self._dictionary.inflect(phonemes, ending) if ending else phonemes

    def _word(self, word: str, *, final: bool = False) -> str:
        stem, ending = split_contraction(word)
        if word.isupper() and not self._dictionary.is_acronym(word):
            word = word.lower() if self._dictionary.is_word(word.lower()) else word.capitalize()
        if found := self._dictionary.look_up(word, final=final):
            return found
        if ending and (found := self._word(stem)):
            return self._dictionary.inflect(found, ending)
        if elided := re.fullmatch("(?i)([dl])'(..+)", word):
            return elided[1].lower() + self._word(elided[2])
        if found := self._drawn_out(word) or self._mixed_case(word):
            return found
        self.guessed = True
        return self._guess(stem)

    def _drawn_out(self, word: str) -> str | None:
        """A word with a letter held for effect, as in `Shhh` and `sooo`."""
        if re.search(r"(.)\1\1", word := word.lower()) and not _NUMERAL.fullmatch(word.upper()):
            for kept in (r"\1\1", r"\1"):
                shorter = re.sub(r"(.)\1{2,}", kept, word)
                if len(shorter) > 1 and (found := self._dictionary.entry(shorter)):
                    return found
        return None

    def _mixed_case(self, word: str) -> str | None:
        """A word such as `OpenAI` or `getUserName`, part by part."""
        parts = _CASE_CHANGE.split(word)
        if len(parts) == 1:
            return None
        return " ".join(
            self._initialism(part)
            if capitals.is_spelt([part], 0, self._dictionary)
            else self._word(part)
            for part in parts
        )

    def _initialism(self, word: str) -> str:
        if _NUMERAL.fullmatch(word):
            return self._guess(word)
        letters, ending = capitals.split_ending(word)
        spelt = self._spell(letters)
        return self._dictionary.inflect(spelt, ending) if ending else spelt

    def _spell(self, word: str) -> str:
        """The letters' names, with the main stress on the last."""
        names = [self._dictionary.entry(each) or "" for each in word.upper() if each.isalpha()]
        if not names:  # Some letters fold to digits, as Ƽ does.
            return self._guess(word)
        spelt = names[-1]
        for name in reversed(names[:-1]):
            links = name.endswith("ɑː") and _STARTS_WITH_VOWEL.match(spelt)
            spelt = name.replace("ˈ", "ˌ") + ("ɹ" if links else "") + spelt
        return spelt

    def _greek_letter(self, token: str) -> str:
        name = unicodedata.name(token, "") if len(token) == 1 else ""
        match = re.fullmatch(r"GREEK \w+ LETTER (\w+)", name)
        return self._word(match[1].lower()) if match else ""

    def _guess(self, text: str) -> str:
        if text in '-.,;:!?—…"“”()':
            return ""
        british = self._dictionary.british
        (phonemes,) = phonemes_by_word(self._espeak, [text], "en-gb-x-rp" if british else "en-us")
        return accents.from_espeak(phonemes, british=british)
