"""From characters to tokens: words, the ends of paragraphs and list items, and Markdown."""

import unicodedata
from collections import deque
from dataclasses import replace
from typing import Literal

import regex

from sonorant.text.characters import (
    CLOSERS,
    HAN,
    KANA,
    KANA_MARK,
    WIDE_MARKS,
    decode_entities,
    ends_wide,
    has_final_mark,
    has_speech,
    is_wide,
)
from sonorant.text.segment import Direction
from sonorant.text.segmenter import layout
from sonorant.text.source import Source
from sonorant.text.tokens import HEADING_PAUSE, Starved, Token

_LONGEST_CHUNK = 2048
_LONGEST_TOKEN = 256
"""A token is normalised in one step, so this bounds the time that a step takes."""
_LONGEST_UNSPOKEN = 400
"""After this many characters with nothing to say, a pause of no length ends the segment, so that
one call never scans for long."""
_MARKUP_LENGTH = 4
"""What a piece of markup counts as, among those."""

_BLANK = r"\s\p{Cc}\p{Cs}\u200b\ufeff"
_SPACE = regex.compile(f"[{_BLANK}]+")
_SINGLE_CHARACTER = regex.compile(f"{HAN}|[{WIDE_MARKS}]", regex.V1)
_QUOTED_END = regex.compile("[。！？]+[”’」』）]*")
_CHUNK = regex.compile(
    rf"""—+ | (?={KANA}) (?: \p{{Hiragana}} (?:[ぁぃぅぇぉゃゅょ]|{KANA_MARK})*   # one syllable
                           | (?:[\p{{Katakana}}&&\p{{L}}]|{KANA_MARK})+ )      # one borrowed word
       | [^{_BLANK}{HAN}{KANA}{WIDE_MARKS}—]+""",
    regex.V1 | regex.VERBOSE,
)
_CLOSERS = regex.compile(CLOSERS)
_ACCENT = regex.compile(r"[\u0300-\u036f]")
_QUOTE_MARK = regex.compile("(?r)[“「『（”」』）]")

_LINE_MARKER = regex.compile(
    r"""(?P<heading> \#{1,6} ) | (?P<item> [-*+•◦▪‣●] )
      | \*{0,2} (?P<label> (?:\d{1,3}|[a-h])[.)] | [A-H]\) ) \*{0,2}
      | (?P<rule> [-=_*~\#─━]{3,} | \+[-=+:]{3,} | (?:```|~~~)[\w+\#-]* ) | (?P<quote> >+ )
      | (?P<row> \|.* )""",
    regex.VERBOSE,
)
_INLINE_MARKUP = regex.compile(
    r"""^\[[xX]\]$ | \[! | !?\[ | \] | `+ | ~~ | \\(?=[\p{P}\p{S}]) | &(?:nb|e[nm]|thin)sp;
      | (?<!\d)\*+ | \*+(?!\d) | (?<![\p{L}\p{N}])_+ | _++(?![\p{L}\p{N}])
      | \+ [-=]{2} [-=+]*                                        # the rule of a table
      | (?<=\p{L}[.,;:!?"”’]{1,2} | \p{Ll}{5}(?<!metre|meter|metres|meters|miles|inches|second))
        [¹²³⁴-⁹][⁰¹²³⁴-⁹]*                                       # the number of a footnote
      | (?: [[\p{Extended_Pictographic}\p{Emoji_Modifier}\p{Regional_Indicator}]--©]
            [\u200d\ufe0f\U000e0020-\U000e007f]* | [\ufe0e\ufe0f\u20e3] )+""",
    regex.V1 | regex.VERBOSE,
)


class Scanner:
    """The tokenizer. A chunk is a run of characters that it takes at once: usually one word."""

    def __init__(self, source: Source, *, strip_markup: bool) -> None:
        self.position = 0
        self.directions: deque[Direction] = deque()
        """Those that have been passed. They make no tokens, so no look-ahead stops at one."""
        self._source = source
        self._strip_markup = strip_markup
        self._block: Literal["none", "paragraph", "item", "heading", "row"] = "none"
        self._has_blocks = False
        self._line_start = True
        """Whether the line has had no word yet, and so may still get a Markdown marker."""
        self._line_from: int | None = None
        """Where the line's content starts, or None while the line is blank."""
        self._paragraph_from = self._content_end = 0
        self._under_text = False
        self._indented = False
        self._spaced = False
        self._after_wide = False
        self._quoted = False
        self._unspoken = 0
        self._unflushed = False

    def scan(self) -> list[Token]:
        """Move on by one run of space, one chunk or one piece of markup. It may give no tokens."""
        text, settled = self._source.look(self.position, _LONGEST_CHUNK)
        if not text:
            return self._cross_markup()
        if space := _SPACE.match(text):
            return self._cross_space(space[0])
        chunk = self._find_chunk(text, settled)
        gap, tail = self._find_tail(chunk, text, settled)
        tokens = self._begin_line(chunk) if self._line_start else self._split(chunk)
        if chunk.strip(">") or not self._line_start:
            self._cross_content(self.position, self.position + len(chunk))
        self.position += len(chunk)
        if tail:
            self.position += gap
            rest = self._split(tail)
            tokens[-1:] = layout.rejoin(tokens[-1], rest[0]) + rest[1:] if rest else tokens[-1:]
            self._content_end = self.position = self.position + len(tail)
        self._after_wide = ends_wide(chunk)
        if quote := _QUOTE_MARK.search(chunk):
            self._quoted = quote[0] in "“「『（"
        return tokens + self._end_unspoken_run(len(chunk), tokens)

    def _cross_content(self, start: int, end: int) -> None:
        self._line_from = start if self._line_from is None else self._line_from
        self._content_end, self._unflushed = end, True

    def _end_unspoken_run(self, length: int, tokens: list[Token]) -> list[Token]:
        speaks = any(has_speech(token.text) for token in tokens)
        self._unspoken = 0 if speaks else self._unspoken + length
        if self._unspoken < _LONGEST_UNSPOKEN:
            return []
        self._unspoken = 0
        return [Token("", self.position, "stop", pause=0.0)]

    def _find_chunk(self, text: str, settled: bool) -> str:
        # A Chinese full stop ends its sentence at once, unless a closing quote is due.
        match = _QUOTED_END.match(text) if self._quoted else None
        if match is None and _SINGLE_CHARACTER.match(text):
            return text[0]
        match = match or _CHUNK.match(text)
        if match is None or (match.end() == len(text) and not settled):
            raise Starved
        return match[0]

    def _find_tail(self, chunk: str, text: str, settled: bool) -> tuple[int, str]:
        """If the chunk is a word broken at a line end: how far on its other part is, and that."""
        if not self._strip_markup or not layout.BROKEN_WORD.match(chunk):
            return 0, ""
        wrap = layout.LINE_WRAP.match(text, len(chunk), partial=not settled)
        if wrap and wrap.partial:
            raise Starved
        return (len(wrap[0]), self._find_chunk(text[wrap.end() :], settled)) if wrap else (0, "")

    def _cross_markup(self) -> list[Token]:
        markup = self._source.take_markup()
        tokens = []
        for token in markup.tokens:
            if token.kind == "flush":
                return self._flush(token)
            if token.kind == "direction":
                self.directions.append(Direction(token.text, token.start))
            elif token.kind == "word":
                tokens += self._continue_block(token.text) if self._line_start else []
                tokens.append(replace(token, spaced=self._spaced))
                self._spaced = False
            elif token.kind != "setting":
                self._block = "none" if token.kind == "close" else self._block
                tokens.append(token)
        self.position = markup.end
        self._cross_content(markup.start, markup.end)
        return tokens + self._end_unspoken_run(_MARKUP_LENGTH, tokens)

    def _flush(self, flush: Token) -> list[Token]:
        """Only a flush that has some text before it is passed on as one."""
        token = flush if self._unflushed else replace(flush, kind="stop")
        self._unflushed = False
        # Plain text may be flushed in mid-sentence; in a document, a flush ends the last block.
        return [Token("", flush.start, "close"), token] if self._has_blocks else [token]

    def _cross_space(self, space: str) -> list[Token]:
        lines = space.count("\n") + 2 * (space.count("\f") + space.count("\u2029"))
        is_blank_line = lines > 1 or (lines == 1 and self._line_from is None)
        tokens = self._end_line() if lines else []
        if is_blank_line:
            paragraph = self._short_text(self._paragraph_from) if self._block == "paragraph" else ""
            tokens += self._close(layout.pause_after_paragraph(paragraph))
        self.position += len(space)
        self._spaced = True
        self._indented = space[-1] in " \t"
        return tokens

    def _end_line(self) -> list[Token]:
        line = "" if self._line_from is None else self._short_text(self._line_from)
        pause = layout.pause_after_line(line, under_text=self._under_text)
        self._line_start, self._line_from, self._under_text = True, None, False
        if self._block == "paragraph" and layout.is_field(line):
            self._block = "item"
        if self._block == "heading":
            return self._close(HEADING_PAUSE)
        return self._close(pause) if pause or self._block == "row" else []

    def _short_text(self, start: int) -> str:
        is_short = self._content_end - start <= layout.LONGEST_LINE
        return self._source.slice(start, self._content_end) if is_short else ""

    def _close(self, pause: float | None = None) -> list[Token]:
        self._block, self._quoted = "none", False
        return [Token("", self.position, "close", pause=pause)]

    def _begin_line(self, chunk: str) -> list[Token]:
        marker = _LINE_MARKER.fullmatch(chunk)
        role = marker.lastgroup if marker else None
        label = []
        if marker and role == "label":
            label = [
                Token(
                    marker[role].upper(), self.position + marker.start(role), "label", spaced=True
                )
            ]
        if self._block == "heading":
            self._line_start = False
            return label or self._split(chunk)
        # As in CommonMark, only a list that starts at 1 interrupts a paragraph.
        if role is None or (
            label and self._block == "paragraph" and label[0].text[:-1] not in ("1", "A")
        ):
            return self._continue_block(chunk) + self._split(chunk)
        if role == "quote":
            return [] if self._strip_markup else self._split(chunk)
        self._under_text = self._block == "paragraph"
        tokens = self._close(HEADING_PAUSE if role == "heading" else None)
        if role != "rule":
            self._block = "heading" if role == "heading" else "row" if role == "row" else "item"
            self._has_blocks = True
        self._line_start = role == "heading"  # It may be numbered.
        if label:
            return tokens + label
        return tokens if self._strip_markup and role != "row" else tokens + self._split(chunk)

    def _continue_block(self, word: str) -> list[Token]:
        """Start a line that has no marker. That ends a list item, unless it wraps."""
        wrapped = self._indented or word[0].islower()
        tokens = self._close() if self._block == "item" and not wrapped else []
        if self._block == "none":
            self._block, self._paragraph_from = "paragraph", self.position
        if self._after_wide and is_wide(word[0]):
            self._spaced = False
        self._line_start = False
        return tokens

    def _split(self, chunk: str) -> list[Token]:
        """The tokens of a chunk: what is left between its Markdown marks and emoji."""
        has_markup = self._strip_markup and chunk != "*"  # On its own, it may mean "times".
        spans = [match.span() for match in _INLINE_MARKUP.finditer(chunk)] if has_markup else []
        tokens, start = [], 0
        for end, resume in [*spans, (len(chunk), len(chunk))]:
            for offset in range(start, end, _LONGEST_TOKEN):
                text = chunk[offset : min(end, offset + _LONGEST_TOKEN)]
                token = Token(text, self.position + offset, spaced=self._spaced)
                tokens += _decoded(token) if has_markup and "&" in text else [_composed(token)]
                self._spaced = False
            # A bracket inside a chunk, as in `25[0-5]`, keeps its two sides apart.
            self._spaced |= chunk[end:resume] == "[" and chunk[end - 1 : end].isalnum()
            self._spaced |= chunk.startswith("&", end)
            start = resume
        return _join_across_emphasis(tokens, chunk, self.position)


def _composed(token: Token) -> Token:
    """A Mac may store an accent apart from its letter, and the rules know only the two as one."""
    if not _ACCENT.search(token.text):
        return token
    return replace(token, text=unicodedata.normalize("NFC", token.text), length=len(token.text))


def _decoded(token: Token) -> list[Token]:
    text = _SPACE.sub(" ", decode_entities(_composed(token).text)).strip()
    return [replace(token, text=text, length=len(token.text))] if text else []


def _join_across_emphasis(tokens: list[Token], chunk: str, offset: int) -> list[Token]:
    """`**C**ollaborate` is one word, and the quote in `"_Now?_"` belongs to the mark before it."""
    joined = tokens[:1]
    for token in tokens[1:]:
        last = joined[-1]
        is_bold = chunk[last.end - offset : token.start - offset] == "**" and chunk.count("**") > 1
        is_one_word = is_bold and last.text[-1].isalpha() and token.text[0].islower()
        is_closer = has_final_mark(last.text) and _CLOSERS.fullmatch(token.text)
        if (is_one_word or is_closer) and len(last.text + token.text) <= _LONGEST_TOKEN:
            joined[-1] = replace(last, text=last.text + token.text, length=token.end - last.start)
        else:
            joined.append(token)
    return joined
