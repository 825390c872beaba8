"""Whether a full stop ends a sentence. Only an abbreviation waits for the word after it."""

from collections.abc import Sequence

import regex

from sonorant.text.characters import CLOSERS, has_final_mark
from sonorant.text.tokens import Token, Tokens


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NEVER_LAST = _words(
    """Mr Mrs Ms Mx Prof Rev Hon Gen Gov Sen Rep Capt Lt Col Sgt Mt Messrs vs cf e.g i.e E.g I.e
    approx Approx Mme Mlle MM Sra Srta Dra Dña Sig Dott Avv Ing डॉ т т.е т.к т.н ул напр проф"""
)
_BEFORE_NUMBERS = _words(
    """No Nos Fig fig Vol vol Ch ch Sec Eq Art p pp ca c ext Ext Tel tel Apt Rm Rs pág núm
    Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec"""
)
_BEFORE_NAMES = _words("Dr St Sr Ft v Mon Tue Tues Wed Thu Thur Thurs Fri")
_MAY_BE_LAST = _words(
    """etc ecc al Inc Ltd Corp Co Bros Jr Ave Blvd Rd Dept dept misc Ph.D a.m p.m A.M P.M
    ft lb lbs oz hr hrs min mins sec tsp tbsp sq Ud Uds
    г гг вв д п т.д т.п др стр руб коп тыс млн млрд"""
)
_OPENERS = _words(
    """A An And As At But Do For He Her Here His How However I If In It Its Let My Next No Now On
    Our Please She So That The Their Then There These They This Those We What When Where Who Why
    Yes You Your"""
)
_BEFORE_STOP = regex.compile(r"(?r)(?<![\p{L}\p{M}'’°/])([\p{L}\p{M}][\p{L}\p{M}.]{0,10})\.")
_INITIALS = regex.compile(r"(?!I$)\p{Lu}(?:\.\p{Lu})*")
_FIRST_WORD = regex.compile(r"\p{L}++(?!\.)")
_ARABIC_END = regex.compile(f"(?r)[؟۔]{CLOSERS}")
_GOES_ON = {
    # A German ordinal is a number and a full stop: am 3. Oktober.
    "de": r"""z | z\.B | d\.h | u\.a | bzw | evtl | ggf | inkl | sog | vgl | Nr
        | (?i: (?<!\bI[ ])am | im | vom | beim | zu[mr] | bis | ab | de[mnrs] | die | das
             | (?:[msd]ein|ihr|jede)e?[mnrs]? | \w{3,7}tag, | mittwoch, ) [ ] \d{1,3}""",
    "nl": r"bijv | bv | dhr | mevr | nr | o\.a | d\.w\.z",
    "pl": r"np | tzn | tzw | tj | ul | m\.in | godz | prof",
}


class SentenceEnds:
    """Knows the full stops of all of a model's languages: detection needs the sentence first."""

    def __init__(self, tokens: Tokens, languages: Sequence[str]) -> None:
        self._tokens = tokens
        self._arabic = "ar" in languages
        self._goes_on = [
            regex.compile(rf"(?rx) (?<![\w.'’]) (?:{_GOES_ON[language]}) \.")
            for language in languages
            if language in _GOES_ON
        ]

    def at(self, index: int, behind: str) -> bool:
        """Whether the token ends its sentence. `behind` is the text before the first token."""
        token = self._tokens.peek(index)
        if self._arabic and _ARABIC_END.match(token.text):
            return True
        if self._goes_on and token.text.endswith("."):
            text = behind + "".join(self._tokens.peek(i).with_space for i in range(index + 1))
            if any(pattern.match(text) for pattern in self._goes_on):
                return False
        return _ends_sentence(self._tokens, index)


def _ends_sentence(tokens: Tokens, index: int) -> bool:
    token = tokens.peek(index)
    if token.kind == "label":
        return not tokens.peek(index + 1).text
    if not has_final_mark(token.text):
        return False
    word = _BEFORE_STOP.match(token.text)
    if word is None:
        return True
    name = word[1]
    if name in _NEVER_LAST:
        return False
    if name in _BEFORE_NUMBERS:
        return not tokens.peek(index + 1).text[:1].isdigit()
    if name in _MAY_BE_LAST or name[-3:].lower() in ("a.m", "p.m"):
        following = tokens.peek(index + 1).text.lstrip("\"'“‘(")[:1]
        return not (following.islower() or following.isdigit())
    if name in _BEFORE_NAMES or _INITIALS.fullmatch(name):
        return _opens_sentence(tokens.peek(index + 1))
    return True


def _opens_sentence(token: Token) -> bool:
    """Whether it is a word that has a capital only at the start of a sentence."""
    word = _FIRST_WORD.search(token.text)
    return not token.text or (word is not None and word[0] in _OPENERS)
