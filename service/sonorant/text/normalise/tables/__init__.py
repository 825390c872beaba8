"""A table of words for each language. `shared.toml` explains those that `others` reads."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import regex

Entries = Mapping[str, str]


@dataclass(frozen=True)
class Table:
    locale: str
    noun: str
    thousands: str
    whole_decimals: int
    ordinal_mark: str
    suffix: str
    without_of: Sequence[str]
    ordinal_days: int
    date_mark: str
    short_months: str
    prefix: str
    goes_on: str
    words: Entries
    signs: Entries
    phrases: Entries
    respellings: Entries
    number_rules: Mapping[str, Entries]
    cardinals: Entries
    ordinals: Entries
    numerals: Entries
    halves: Entries
    and_a_half: Entries
    fractions: Entries
    singulars: Entries
    day_parts: Entries
    scales: Entries
    titles: Entries
    before_numbers: Entries
    short_forms: Entries
    dotted_ordinals: Entries
    currencies: Entries
    units: Entries

    @cached_property
    def lists(self) -> dict[str, str]:
        """Each of `words` as one pattern."""
        return {
            name: rf"(?i:\b(?:{'|'.join(words.split()) or '(?!)'})(?!\w))"
            for name, words in self.words.items()
        }

    def expand(self, pattern: str) -> str:
        return regex.sub(r"\{([a-z_]+)\}", lambda name: self.lists[name[1]], pattern)


def spellings(short_forms: Entries) -> dict[str, str]:
    """The short forms with a capital and without their spaces too: `Z. B.` and `z.B.`."""
    capitals = {form[0].upper() + form[1:]: said for form, said in short_forms.items()}
    spaced = {**capitals, **short_forms}
    return {form.replace(" ", ""): said for form, said in spaced.items()} | spaced


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


def _load(tags: str) -> dict[str, Table]:
    fields: dict[str, dict[str, Any]] = {}
    for name in ("shared", *tags.split()):
        own = _read(name)
        base = fields.get(own.pop("like", "shared"), {})
        fields[name] = base | {
            key: base.get(key, {}) | value if isinstance(value, dict) else value
            for key, value in own.items()
        }
    return {tag: Table(**fields[tag]) for tag in tags.split()}


ENGLISH = _read("en")
TABLES = _load("es fr it pt pt-pt de hi")
