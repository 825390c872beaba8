"""Where a sentence ends, which a full stop after an abbreviation or a number leaves in doubt."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import regex

from sonorant.text.characters import CLOSERS, has_final_mark
from sonorant.text.normalise.tables import TABLES, spellings
from sonorant.text.tokens import Token, TokenQueue


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEVER_LAST = word_set(
    """Mr Mrs Ms Mx Prof Rev Hon Gen Gov Sen Rep Capt Lt Col Sgt Mt Messrs Msgr Maj Cpl Pvt Adm
    Cmdr MR MRS Pres Supt Insp Fr vs cf viz incl esp e.g i.e E.g I.e approx Approx Mme Mlle
    т т.е т.к т.н ул напр проф"""
)
_BEFORE_NUMBERS = word_set(
    """No Nos Fig Figs fig Vol Vols vol Ch ch Chap Sec Eq Eqs Art Op Pt p pp pg para ca c ext Ext
    Tel tel Apt Ste Rm Rs Est est Sat Sun Bldg Cor Rom Ps Isa Eph Heb Deut Exod Prov Thess"""
)
_ALSO_WORDS = word_set("No Art Sat Sun fig")
"""After these, "I" is the pronoun."""
_BEFORE_NAMES = word_set("Dr DR St ST Sr Ft v Mon Tue Tues Wed Thu Thur Thurs Fri")
_MAY_BE_LAST = word_set(
    """etc al Inc Ltd Corp Co Bros Jr Esq Univ Assn Dept dept govt misc Ph.D avg max
    Ave Blvd Rd Hwy Pkwy Ln Ct Pl Sq Ter Cir Fl ed Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec
    ft lb lbs oz qt pt gal doz pkg sq tsp tbsp tbs Tsp Tbsp Tbs sec min mins hr hrs wk wks mo mos
    yr yrs г гг вв д п т.д т.п др стр руб коп тыс млн млрд"""
)
_AFTER_TIMES = word_set(
    """Eastern Central Mountain Pacific Monday Tuesday Wednesday Thursday Friday Saturday Sunday"""
)
_SPEECH_VERBS = word_set(
    """said says asked asks cried replied answered shouted whispered exclaimed demanded inquired
    called yelled muttered murmured snapped added wondered repeated gasped screamed"""
)
_SENTENCE_STARTERS = word_set(
    """A An And As At But Do For He Her Here His How However I If In It Its Let My Next No Now On
    Our Please She So That The Their Then There These They This Those We What When Where Who Why
    Yes You Your"""
)
_BEFORE_STOP = regex.compile(r"(?r)(?<![\p{L}\p{M}°/]|\w['’])([\p{L}\p{M}][\p{L}\p{M}.]{0,10})\.")
_INITIALS = regex.compile(r"(?!I$)\p{Lu}(?:\.\p{Lu})*")
_FIRST_WORD = regex.compile(r"\p{L}++(?!\.)")
_NUMBER = regex.compile(r"\d|[IVXLC]+\b(?!['’])")
_ACRONYM = regex.compile(r"\p{Lu}{2,6}\b")
_OLD_MONEY = regex.compile(r"£?\d+[sd]\.")
_QUOTED_CRY = regex.compile(r"""(?r)[!?…][*_]*[”’"'»)][”’"'»)*_]*""")
_ARABIC_END = regex.compile(f"(?r)[؟۔]{CLOSERS}")
_NEVER_LAST_IN = {
    "nl": ("bijv.", "bv.", "dhr.", "mevr.", "nr.", "o.a.", "d.w.z."),
    "pl": ("np.", "tzn.", "tzw.", "tj.", "ul.", "m.in.", "godz.", "prof."),
}
_LISTED = _NEVER_LAST | _BEFORE_NUMBERS | _BEFORE_NAMES | _MAY_BE_LAST
"""These are judged as above, whatever a language's table says of them."""
_INNER_STOP = regex.compile(r"(?<=\.) (\S+)")
_LAST_LETTERS = regex.compile(r"(?r)([\p{L}\p{M}]{0,3})[IVX]*+\.")


class _Stop(NamedTuple):
    """A kind of full stop, outside English, that may be inside its sentence."""

    ending: str
    """A pattern for the text up to the stop."""
    goes_on: str
    """One for the start of the next word, if the sentence has not ended."""
    is_sure: bool = False
    """Whether it ends the sentence otherwise, even if it looks like an initial: `a. C.`"""


def _key(text: str) -> str:
    """A few letters before a full stop, or none after a number. Most stops need no more to pass."""
    return letters[1].lower() if (letters := _LAST_LETTERS.match(text)) else ""


@cache
def _stops_in(language: str) -> Mapping[str, list[_Stop]]:
    """By `_key`."""
    stops = defaultdict(list)
    for form in _NEVER_LAST_IN.get(language, ()):
        stops[_key(form)].append(_Stop(re.escape(form), "."))
    if not (table := TABLES.get(language)):
        return stops

    def add(forms: Iterable[str], before: str, goes_on: str, *, is_sure: bool = False) -> None:
        for form in forms:
            if form.endswith(".") and form[:-1] not in _LISTED and not _is_time(form[:-1]):
                stops[_key(form)].append(_Stop(before + re.escape(form), goes_on, is_sure))

    titles, last = spellings(table.titles), spellings(table.short_forms)
    units, goes_on = [*table.units, *table.scales], table.expand(table.goes_on)
    months = spellings({f"{month}.": month for month in table.short_months.split()})
    prefix = f"(?:{table.prefix})?"
    add(titles, prefix, ".")
    add(spellings(table.before_numbers), prefix, r"\d|[IVXL]+\b(?<!\bI)")
    add(months, r"\d+ \S{0,2} (?:[ ]de)? [ ]", r"\d{4}|\p{Ll}")
    add(last, "", goes_on, is_sure=True)
    add(units, r"[\d.,¼-¾]+ [ ]?", goes_on, is_sure=True)
    # `z. B.` is two tokens, and the first is a short form only if the second follows.
    for form in (*titles, *last, *units):
        for gap in _INNER_STOP.finditer(form):
            head = form[: gap.start()]
            stops[_key(head)].append(_Stop(rf"\d* {re.escape(head)}", re.escape(gap[1])))
    for ending, following in table.dotted_ordinals.items():
        stops[""].append(_Stop(table.expand(ending), table.expand(following)))
    stops[""].append(_Stop(rf"{table.lists['centuries']} [ ] [IVX] \.", goes_on, is_sure=True))
    return stops


class SentenceEnds:
    """Tells whether a full stop ends a sentence. Only an abbreviation waits for the next word.

    It applies the abbreviations of all of a model's languages, because a sentence's language is
    detected only after its end has been found.
    """

    def __init__(self, tokens: TokenQueue, languages: Sequence[str]) -> None:
        self._tokens = tokens
        self._arabic = "ar" in languages
        self._languages = languages

    def at(self, index: int, behind: str) -> bool:
        """Whether the token ends its sentence. `behind` is the text before the first token."""
        token = self._tokens.peek(index)
        if self._arabic and _ARABIC_END.match(token.text):
            return True
        if stops := self._stops_at(index, behind):
            following = self._tokens.peek(index + 1)
            if any(regex.match(f"(?x){stop.goes_on}", following.text) for stop in stops):
                return _opens_sentence(following)
            if any(stop.is_sure for stop in stops):
                return True
        before = self._tokens.peek(index - 1).text if index else behind
        if token.text == "in." and before[-1:].isnumeric():  # Inches.
            return not _goes_on(self._tokens.peek(index + 1))
        return _ends_sentence(self._tokens, index)

    def _stops_at(self, index: int, behind: str) -> list[_Stop]:
        token = self._tokens.peek(index)
        if not token.text.endswith(".") or token.kind == "label":
            return []
        key = _key(token.text)
        text = behind + "".join(self._tokens.peek(i).with_space for i in range(index + 1))
        stops = (stop for language in self._languages for stop in _stops_in(language).get(key, ()))
        return [s for s in stops if regex.match(rf"(?rx) (?<![\w.'’]) (?:{s.ending})", text)]


def _ends_sentence(tokens: TokenQueue, index: int) -> bool:
    token = tokens.peek(index)
    if token.kind == "label":
        return not tokens.peek(index + 1).text
    if not has_final_mark(token.text):
        return False
    if _QUOTED_CRY.match(token.text):
        return not _names_the_speaker(tokens, index + 1)
    unquoted = token.text.rstrip("\"'”’)")
    word = _BEFORE_STOP.match(unquoted)
    if word is None:
        return True
    name = word[1]
    is_short_form = name in _MAY_BE_LAST or _is_time(name) or _INITIALS.fullmatch(name)
    if unquoted != token.text:  # As in "(pears, etc.) are".
        return not (is_short_form and tokens.peek(index + 1).text[:1].islower())
    if name in _NEVER_LAST:
        return False
    waits = name in _BEFORE_NUMBERS or name in _BEFORE_NAMES or _OLD_MONEY.fullmatch(token.text)
    if not (waits or is_short_form):
        return True
    return _starts_anew(name, tokens.peek(index + 1))


def _starts_anew(name: str, following: Token) -> bool:
    """Whether the word after an abbreviation starts a new sentence."""
    if name in _BEFORE_NUMBERS:
        if number := _NUMBER.match(following.text):
            return number[0] == "I" and name in _ALSO_WORDS
        return not following.text[:1].islower()
    if _is_time(name):
        return not _goes_on(following) and following.text.rstrip(".,") not in _AFTER_TIMES
    if name in _BEFORE_NAMES or _INITIALS.fullmatch(name):
        return _opens_sentence(following)
    return not _goes_on(following)


def _is_time(name: str) -> bool:
    return name[-3:].lower() in ("a.m", "p.m")


def _goes_on(token: Token) -> bool:
    """Whether the word after an abbreviation belongs to the same sentence."""
    text = token.text.lstrip("\"'“‘(")
    if text[:1].islower() or text[:1].isdigit() or _ACRONYM.match(text):
        return True
    return token.text.startswith("(") and not _opens_sentence(token)


def _names_the_speaker(tokens: TokenQueue, index: int) -> bool:
    """Whether the words after a quoted question or cry go on, as in `"Why?" Mr. Lee asked.`"""
    first = tokens.peek(index)
    if first.text[:1].islower():
        return True
    if first.text != "I" and _opens_sentence(first):
        return False
    for ahead in range(index, index + 2):
        name = tokens.peek(ahead).text
        if not name[:1].isupper() or not (name.isalpha() or name[:-1] in _NEVER_LAST):
            return False
        if tokens.peek(ahead + 1).text.rstrip(".,;:") in _SPEECH_VERBS:
            return True
    return False


def _opens_sentence(token: Token) -> bool:
    """Whether it is a word such as "The", which has a capital only when it starts a sentence."""
    word = _FIRST_WORD.search(token.text)
    return not token.text or (word is not None and word[0] in _SENTENCE_STARTERS)
