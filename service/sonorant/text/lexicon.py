"""A user's own pronunciations: one `word = respelling` or `word = /IPA/` a line."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import regex

from sonorant.errors import InvalidInput
from sonorant.text.characters import find_non_ipa, has_speech
from sonorant.text.files import read_text
from sonorant.text.tokens import Override, Token, TokenQueue

LONGEST_ENTRY = 200

_SEPARATORS = (r"->|=>|→", r"[=＝]", r"\t", r"\s(?=/[^/]+/$)")
_START = regex.compile(r"""^|(?<=^[\p{P}<]{1,4})|(?<=^[^:/.@]{1,40}[-/(])""")
_END = regex.compile(r"""(?=['’]s\b|[-/(]|[\p{P}>]*$)""")
_UNSEEN = regex.compile(r"\x1b\[[\d;]*m|[^\P{Cc}\s]")
"""A terminal's colours and other control characters, which would stop an entry from matching."""
_OUTER_MARKS = regex.compile(r"^[\p{P}\p{S}\s]+|[\p{P}\p{S}\s]+$")
_LIKE_ONE_SOUND = regex.compile("(?<=[aeoəɔ])(?=[ɪʊ])|(?<=t)(?=ʃ)|(?<=d)(?=ʒ)")
"""Between two sounds that, in IPA, would be a diphthong or an affricate."""


class Lexicon:
    """It never changes once made, so every request shares it."""

    def __init__(self, entries: Mapping[str, Override]) -> None:
        self._exact = {_canonical(phrase): said for phrase, said in entries.items()}
        # An entry in capitals is an acronym: `US` must leave "us" alone.
        self._any_case = {
            phrase.lower(): said for phrase, said in self._exact.items() if not phrase.isupper()
        }
        self._prefixes = {
            phrase[:end].lower() for phrase in self._exact for end in range(1, len(phrase))
        }

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        entries: dict[str, Override] = {}
        for number, line in enumerate(_UNSEEN.sub("", read_text(path)).split("\n"), 1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            try:
                phrase, said = _parse(line)
                if entries.setdefault(phrase, said) != said:
                    raise InvalidInput(f"{phrase!r} already has another pronunciation")
            except InvalidInput as error:
                raise InvalidInput(f"{path}, line {number}: {error}.") from None
        return cls(entries)

    def apply(self, tokens: TokenQueue) -> list[Token]:
        """Take the next token. Where an entry starts in it, the match becomes a token itself."""
        first = tokens.peek()
        if first.kind == "word" and not first.override:
            for start in _START.finditer(first.text[:LONGEST_ENTRY]):
                if matches := list(self._matches(tokens, start.start())):
                    return _take_match(tokens, start.start(), *matches[-1])
        return tokens.take()

    def _matches(self, tokens: TokenQueue, start: int) -> Iterator[tuple[int, int, Override]]:
        """Each entry that starts here, shortest first: its token count and its end in the last."""
        token, count = tokens.peek(), 1
        before = ""
        while True:
            for end in _END.finditer(token.text, start + 1):
                if end.start() - start > LONGEST_ENTRY:
                    return
                phrase = _canonical(before + token.text[start : end.start()])
                if said := self._exact.get(phrase) or self._any_case.get(phrase.lower()):
                    yield count, end.start(), said
            before += token.text[start:]
            if _canonical(before).lower() not in self._prefixes:
                return
            token, count, start = tokens.peek(count), count + 1, 0
            if token.kind != "word" or token.override:
                return
            before += " " * token.spaced


def lexicon_lines(words: Iterable[tuple[str, str]]) -> list[str]:
    """An entry for each different word, from how it is written and the phonemes that it was given.

    A word that no entry could match as it stands, such as `a=b`, gets a comment.
    """
    lines: dict[str, str] = {}
    for word in words:
        written, phonemes = (_canonical(_OUTER_MARKS.sub("", part)) for part in word)
        # An entry covers its possessive, but never with the weak vowel of the American ending.
        if written.endswith("'s") and not phonemes.endswith("ᵻz"):
            written, phonemes = written[:-2], regex.sub("(?<=[szʃʒʧʤ])ɪz$|[sz]$", "", phonemes)
        line = f"{written} = /{_LIKE_ONE_SOUND.sub('.', phonemes)}/"
        has_marks = regex.search(r"[=＝→*`\[\]<>]", written) or regex.search(r"\p{P}", phonemes)
        lines.setdefault(written, f"# {line}" if has_marks or len(line) > LONGEST_ENTRY else line)
    return list(lines.values())


def _take_match(
    tokens: TokenQueue, start: int, count: int, end: int, said: Override
) -> list[Token]:
    """Take a match as one token, after any text before it. Text after it goes back in the queue."""
    taken = tokens.take(count)
    first, last = taken[0], taken[-1]
    rest = last.text[end:]
    if rest:
        tokens.put_back(Token(rest, last.end - len(rest)))
    text = first.text + "".join(token.with_space for token in taken[1:])
    match = Token(
        text[start : len(text) - len(rest)],
        first.start + start,
        spaced=first.spaced and not start,
        override=said,
        length=last.end - len(rest) - first.start - start,
    )
    return [replace(first, text=first.text[:start], length=None), match] if start else [match]


def _canonical(phrase: str) -> str:
    return " ".join(unicodedata.normalize("NFC", phrase).replace("’", "'").split())


def _parse(line: str) -> tuple[str, Override]:
    line = regex.sub(r"\s#\s.*", "", line).strip()
    splits = (regex.split(separator, line, maxsplit=1) for separator in _SEPARATORS)
    phrase, said = map(_canonical, next((sides for sides in splits if len(sides) == 2), ("", "")))
    if not phrase or not has_speech(said):
        raise InvalidInput(f"expected `word = respelling` or `word = /IPA/`, found {line[:60]!r}")
    if max(len(phrase), len(said)) > LONGEST_ENTRY:
        raise InvalidInput(f"each side of an entry may have at most {LONGEST_ENTRY} characters")
    if not said.startswith("/") and not said.endswith("/"):
        return phrase, Override(respelling=said)
    if said[0] != said[-1]:
        raise InvalidInput(f"IPA needs a slash at each end, found {said!r}")
    if stray := find_non_ipa(said[1:-1]):
        raise InvalidInput(f"{stray!r} in {said} is not IPA; a respelling has no slashes")
    return phrase, Override(phonemes=said[1:-1].strip())
