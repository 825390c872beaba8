"""The text fed so far, and the stops in it: flushes and `<break>` tags."""

import io
from collections import deque
from dataclasses import dataclass

import regex

from sonorant.errors import InvalidInput

LONGEST_PAUSE = 10.0

_STRENGTHS = {"none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": 0.5, "strong": 1, "x-strong": 1.5}
# Every repeat is bounded, so only a few characters are ever held back as the start of a tag.
_TAG = regex.compile(
    r"""<break (?: \s{0,20} /?>
                 | \s{1,20} (?P<attribute> \w{1,20} \s{0,20} = [^<>]{0,80}+ ) (?P<last>.) )""",
    regex.VERBOSE | regex.IGNORECASE | regex.DOTALL,
)
_ATTRIBUTE = regex.compile(r"""(\w+)\s*=\s*(["']?)\s*([^"'/]*?)\s*\2\s*/?\s*""")
_TIME = regex.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(ms|s)")


class Starved(Exception):
    """The answer depends on text that has not arrived. Nothing has changed: ask again later."""


@dataclass(frozen=True)
class Stop:
    """A place that no word reaches across and no look-ahead passes."""

    start: int
    end: int
    pause: float | None


class Source:
    def __init__(self) -> None:
        self.length = 0
        self._text = io.StringIO(newline="")
        self._stops: deque[Stop] = deque()
        self._held = ""
        """The end of the text, while it may yet turn out to be a tag."""

    def append(self, text: str) -> None:
        unsettled, offset = self._held + text, self.length - len(self._held)
        stops, held = [], ""
        for tag in _TAG.finditer(unsettled, partial=True):
            if tag.partial:
                held = tag[0]
                break
            stops.append(Stop(offset + tag.start(), offset + tag.end(), _seconds(tag)))
        self._stops += stops
        self._held = held
        self._text.seek(self.length)
        self.length += self._text.write(text)

    def flush(self) -> None:
        if "=" in self._held:
            raise _malformed(self._held)
        self._held = ""
        if not self._stops or self._stops[-1].start < self.length:
            self._stops.append(Stop(self.length, self.length, None))

    def look(self, start: int, size: int) -> tuple[str, bool]:
        """Up to `size` characters before the next stop, and whether more text could not add any."""
        end = self._stops[0].start if self._stops else self.length - len(self._held)
        text = self.slice(start, min(end, start + size))
        return text, bool(self._stops) or len(text) == size

    def slice(self, start: int, end: int) -> str:
        self._text.seek(start)
        return self._text.read(end - start)

    def take_stop(self) -> Stop:
        if not self._stops:
            raise Starved
        return self._stops.popleft()


def _seconds(tag: regex.Match[str]) -> float:
    if tag["attribute"] is None:
        return _STRENGTHS["medium"]
    attribute = _ATTRIBUTE.fullmatch(tag["attribute"].lower())
    if attribute is None or tag["last"] != ">":
        raise _malformed(tag[0])
    name, _, value = attribute.groups()
    if name == "strength" and value in _STRENGTHS:
        return float(_STRENGTHS[value])
    time = _TIME.fullmatch(value)
    if name != "time" or time is None:
        raise _malformed(tag[0])
    seconds = float(time[1]) / (1000 if time[2] == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise InvalidInput(f"A break of {value} is past the limit of {LONGEST_PAUSE:g} s.")
    return seconds


def _malformed(tag: str) -> InvalidInput:
    return InvalidInput(
        f'The break tag {tag!r} is malformed. Write <break time="500ms"/> or <break time="1.5s"/>.'
    )
