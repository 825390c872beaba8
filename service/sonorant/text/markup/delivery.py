"""Who speaks, and how: `[voice:NAME]`, `[pitch:-2]` and their kin, and SSML's tags for the same."""

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

import regex

from sonorant.errors import InvalidInput
from sonorant.text.markup.forms import Form, Match
from sonorant.text.tokens import Token

_FACTOR = (0.25, 4.0, "a factor", 1.1)
_RANGES = {
    "rate": _FACTOR, "baserate": _FACTOR, "pitch": (-12.0, 12.0, "semitones", -2),
    "volume": (-60.0, 20.0, "decibels", -6),
}  # fmt: skip
"""Each setting's least and greatest values, its unit, and an example."""
_LEVELS: dict[str, dict[str, float]] = {
    "rate": {"x-slow": 0.5, "slow": 0.75, "medium": 1, "default": 1, "fast": 1.25, "x-fast": 1.5},
    "pitch": {"x-low": -4, "low": -2, "medium": 0, "default": 0, "high": 2, "x-high": 4},
    "volume": {"silent": -60, "x-soft": -12, "soft": -6, "medium": 0, "default": 0, "loud": 4,
               "x-loud": 8},
    "emphasis": {"reduced": -1, "none": 0, "moderate": 1, "strong": 1.5},
}  # fmt: skip
_UNITS = {"rate": "x", "baserate": "x", "pitch": "st", "volume": "db"}
_AMOUNT = regex.compile(r"(?P<number>(?P<sign>[-+])?(?:[0-9]*\.)?[0-9]+) ?(?P<unit>[a-z%]*)")
_WORD_SETTINGS = ("pitch", "volume", "emphasis")


class Delivery:
    """The settings in force at a place in a text. A closing tag restores what its opening set."""

    def __init__(self) -> None:
        self._now: dict[str, Any] = {"voice": "", "rate": 1.0, "baserate": 1.0}
        self._now |= dict.fromkeys(_WORD_SETTINGS, 0.0)
        self._outer: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def apply(self, token: Token) -> list[Token]:
        """For a `setting`: the words' style from there on, and a `turn` if one is needed."""
        if token.kind != "setting":
            return [token]
        changes, element = dict(token.settings), token.text
        if element.startswith("/"):
            changes = outer.pop() if (outer := self._outer[element[1:]]) else {}
        elif element:
            self._outer[element].append({name: self._now[name] for name in changes})
        if element == "prosody":  # It is relative to what is around it.
            for name, value in changes.items():
                total = self._now[name] * value if name == "rate" else self._now[name] + value
                changes[name] = _clamp(name, total)
        self._now |= changes
        tokens = [replace(token, settings={name: self._now[name] for name in _WORD_SETTINGS})]
        if changes.keys() - _WORD_SETTINGS:
            rate = _clamp("rate", self._now["rate"] * self._now["baserate"])
            tokens.append(Token("", token.start, "turn", voice=changes.get("voice"), rate=rate))
        return tokens


def read_element(name: str, attributes: dict[str, str], start: int) -> Token:
    """The opening tag of `voice`, `prosody` or an emphasis."""
    settings: dict[str, Any]
    if name == "voice":
        settings = {"voice": attributes.get("name") or None, "baserate": 1.0}
    elif name == "prosody":
        settings = {key: _parse_ssml(key, value.lower()) for key, value in attributes.items()}
    else:
        settings = {"emphasis": _LEVELS["emphasis"].get(attributes.get("level", "moderate"))}
    known = {key: value for key, value in settings.items() if value is not None}
    needs = [key for key in _WORD_SETTINGS if known.get(key)] + [name] * (known != settings)
    return Token(name, start, "setting", settings=known, needs=tuple(needs))


def _clamp(name: str, value: float) -> float:
    return min(max(value, _RANGES[name][0]), _RANGES[name][1])


def _parse(name: str, text: str) -> float | None:
    """A number in the setting's own unit and range."""
    amount = _AMOUNT.fullmatch(text.strip().lower().replace("−", "-"))
    if not amount or amount["unit"] not in ("", _UNITS[name]):
        return None
    value = float(amount["number"])
    return value if value == _clamp(name, value) else None


def _parse_ssml(name: str, text: str) -> float | None:
    """SSML also has names and percentages. Hertz and contours are not followed."""
    if name not in ("rate", "pitch", "volume"):
        return None
    if (amount := _AMOUNT.fullmatch(text)) and amount["unit"] == "%":
        ratio = float(amount["number"]) / 100 + bool(amount["sign"] or name == "pitch")
        octaves = math.log2(max(ratio, 0.001))
        in_units = {"rate": ratio, "pitch": 12 * octaves, "volume": 6.02 * octaves}
        text = f"{in_units[name]:.2f}"
    return _LEVELS[name].get(text, _parse(name, text))


def _read_voice(tag: Match, offset: int) -> list[Token]:
    settings = {"voice": tag["name"].strip(), "rate": 1.0, "baserate": 1.0}
    return [Token("", offset + tag.start(), "setting", settings=settings)]


def _read_setting(tag: Match, offset: int) -> list[Token] | None:
    written = tag["name"].lower()
    name = "rate" if written == "speed" else written
    value = _parse(name, tag["value"])
    if tag["space"] and (value is None or tag["name"] == "Volume"):  # Prose: `[rate: 5%]`.
        return None
    if value is None:
        least, greatest, unit, example = _RANGES[name]
        raise InvalidInput(
            f"The {written} {tag[0]!r} is malformed. Write {unit} from {least:g} to {greatest:g}, "
            f"as in [{written}:{example}]."
        )
    needs = (name,) if name in _WORD_SETTINGS and value else ()
    return [Token("", offset + tag.start(), "setting", settings={name: value}, needs=needs)]


FORMS = (
    Form("[", r"\[ (?i:voice) : (?P<name> [^\n\[\]]{0,300}+ ) \]", _read_voice, always=True),
    Form("[", r"""\[ (?P<name>(?i:rate|speed|baserate|pitch|volume)) : (?P<space>[ ]?)
         (?P<value> [^\n\[\]]{0,40}+ ) (?: \] | (?<=\S{40}) (?=[^\]]) )""", _read_setting,
         always=True),
)  # fmt: skip
