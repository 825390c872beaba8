"""The times and headers of SubRip, WebVTT and LRC files, which leave only their words."""

import regex

from sonorant.text.markup.forms import TEXT_START, Form, Match
from sonorant.text.tokens import Token

_TIME = r"(?:\d{1,3}:)? \d{1,2}:\d\d [.,]\d{1,3}"
_NEXT = r"(?P<next> [^\n]{24} | [^\n]{0,23}\n )"
_TIMES = rf"[ ]{{0,4}} {_TIME} [ ]{{0,4}}-->[ ]{{0,4}} {_TIME} [^\n]{{0,200}}+ (?= \n {_NEXT} )"
_GOES_ON = regex.compile(r"(?:<[^<>]*>|\{[^{}]*\}|\P{L})*+\p{Ll}")
_AFTER_COMMA = regex.compile(r"(?<=[,，、]\s{0,20})")


def _read_cue(cue: Match, offset: int) -> list[Token]:
    """A sentence may run through several cues, but lyrics have only their capitals to end one."""
    goes_on = _GOES_ON.match(cue["next"]) or _AFTER_COMMA.match(cue.string, cue.start())
    return [] if goes_on else [Token("", offset + cue.start(), "close")]


FORMS = (
    Form("0123456789", rf"(?: \d{{1,6}} [ \r]{{0,4}} \n )? {_TIMES}", _read_cue, starts_line=True),
    Form("W", rf"""{TEXT_START} WEBVTT (?: [ \t] (?:\P{{Ll}}|file) [^\n]{{0,200}}+ | [ \r]{{0,4}} )
         (?: \n [A-Za-z] [^\n]{{0,200}}+ ){{0,20}}+ (?=\n[^A-Za-z])""", starts_line=True),
    # Without a fraction, [12:30] is more likely a time of day.
    Form("[", rf"""\[ (?: \d{{1,3}}:\d\d\.\d{{1,3}} | 00:\d\d | {_TIME} [ ]-->[ ] {_TIME} ) \]
         (?={_NEXT})""", _read_cue, starts_line=True),
    Form("[", r"""\[ (?:ar|al|ti|au|by|re|ve|id|la|length|offset|tool) : [^\n\]]{0,200}+ \]
         (?= \s{1,8}+ \[ (?:\d\d?|[a-z]{2,6}) : )""", starts_line=True),
)  # fmt: skip
"""Any of these shows that the text is such a file."""

LATER_FORMS = (
    # The blank line before a cue is no paragraph's end, and a cue's name may be any line.
    Form("\n", rf"(?<=\n[ \r]{{0,4}}) \s{{1,20}}+ (?: [^\n]{{1,100}}+ \n )?? {_TIMES}", _read_cue),
    Form(
        "\n",
        r"""(?<=\n[ \r]{0,4}) \s{1,20}+ (?:NOTE|STYLE|REGION) (?=\s)
         (?: [^\n] | \n(?=[^\r\n]) ){0,2000}+ (?=\n[\r\n])""",
    ),
    Form("[", rf"(?<=[\n\]]) \[ \d{{1,3}}:\d\d (?:[.:]\d{{1,3}})? \] (?={_NEXT})", _read_cue),
    Form("<", rf"< (?: {_TIME} | /?(?:v|c|lang) (?:[ .][^\n<>]{{0,100}}+)? ) >"),
    Form("{", r"\{\\ [^\n{}]{1,100}+ \}"),
)
"""These apply from then on."""
