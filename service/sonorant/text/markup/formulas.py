"""Finding TeX formulas, which must be told from prices and from escaped brackets."""

from sonorant.text.markup.forms import Form, Match, overridden
from sonorant.text.tokens import Override, Token

# A formula has no word of four letters outside its commands, so prose soon ends the wait for one.
_PART = r"""\\[A-Za-z]{1,20}+ (?:\{[A-Za-z ]{1,40}\})? | \\[^A-Za-z()\[\]\n] | [.,!?](?=\S)
    | [A-Za-z]{1,3}+(?![A-Za-z]) | [ \d\p{Sm}\p{Greek}()\[\]{}^_*/:;'&%°-]"""
_DISPLAYED = rf"(?P<text> \s{{0,20}}+ (?=[^.,!?]) (?:{_PART}|[.,!\s]){{1,400}}+ )"


def _read_formula(match: Match, offset: int) -> list[Token]:
    return overridden(match, offset, Override(match["text"], say_as="tex"))


FORMS = (
    Form("$", rf"\$\$ {_DISPLAYED} \$\$", _read_formula),
    Form("\\", rf"\\\[ {_DISPLAYED} \\\]", _read_formula),
    Form("\\", rf"\\\( {_DISPLAYED} \\\)", _read_formula),
    # As in Pandoc: no space just inside either sign, and no digit after the last. What starts with
    # a digit is more likely a price, so a comma ends the wait for it.
    Form("$", rf"""(?<![A-Za-z\d\\$]) \$
         (?P<text> (?=\d) (?:{_PART}){{1,200}}+ | (?=[^\s\d]) (?:{_PART}|,){{1,200}}+ )
         (?<![ ]) \$ (?=[^A-Za-z\d])""", _read_formula),
)  # fmt: skip
