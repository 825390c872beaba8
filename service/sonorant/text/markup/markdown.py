"""The Markdown that reaches beyond one word. The scanner takes out the marks that do not."""

import regex

from sonorant.text.characters import count_words
from sonorant.text.markup.forms import TEXT_START, Form, Match
from sonorant.text.tokens import Token

_MOST_STRESSED_WORDS = 4
_WORD = r"(?: [\p{L}\p{N}\p{M}\p{Sc}'’%-] | [.,:](?=\d) ){1,24}+"
_SENTENCE_START = regex.compile(
    r"""(?<=(?:[\n.!?。！？>|]|\n {0,20}(?:[-*+•]|#{1,6}|\d{1,3}\)) )[ "“¿¡\p{So}\ufe0f]{0,20})"""
)
_SENTENCE_END = regex.compile(r" *[\r\n.!?:。！？：|(–—-]")


def _read_emphasis(marks: Match, offset: int) -> list[Token] | None:
    """Around a whole heading, label or sentence, the marks are for the eye."""
    ends_sentence = marks["stop"] or _SENTENCE_END.match(marks["after"])
    is_whole = ends_sentence and _SENTENCE_START.match(marks.string, marks.start())
    if is_whole or count_words(marks["text"]) > _MOST_STRESSED_WORDS:
        return None
    start, end = (offset + position for position in marks.span("text"))
    stress = Token("*", start, "setting", settings={"emphasis": 1.0}, needs=("emphasis",))
    return [stress, Token("/*", end, "setting")]


def _read_label(link: Match, _: int) -> list[Token] | None:
    """Two different words, as in `[yes][no]`, are more likely both text than a link."""
    text, label = (link["text"] or "").lower(), link["label"].lower()
    are_words = text.isalpha() and label.isalpha() and len(label) > 1 and text.isascii()
    return None if are_words and label not in (text, "ref", "link", "url", "docs") else []


FORMS = (
    Form("*_", rf"""(?<= [\s\p{{Ps}}\p{{Pi}}"¿¡—>\p{{Han}}\p{{Hiragana}}\p{{Katakana}}，。、：] )
         (?P<marks> \*{{1,3}}+ | _ ) (?= (?P<text> {_WORD} (?:[ ]{_WORD}){{0,3}}+ )
         (?: , | (?P<stop>[.!?…。！？]) )? (?P=marks) (?![\p{{Latin}}\d*_])
         (?P<after> [ ]{{0,4}}+ (?s:.) ) )""", _read_emphasis),
    # Front matter, in YAML or TOML.
    Form("-+", rf"""{TEXT_START} (?P<fence> --- | \+\+\+ ) [ ]{{0,4}} \r?\n
         (?= \s{{0,4}} (?: [a-z_\#] | (?:Title|Date|Author|Tags): ) )
         (?: (?: [\w"'. -]{{1,60}}+ [:=] | [ \t\#\[] | -[ ] | (?=\r?\n) )
             [^\n]{{0,2000}}+ \n ){{1,300}}+
         (?: (?P=fence) | \.\.\. ) (?=\s)""", starts_line=True),
    # A link's target, its label, and the line that defines a label.
    Form("]", r"""\]\( \s{0,4}+ (?: <[^<>\n]{1,300}+> | (?:[^\s()]|\([^\s()]{0,200}+\)){0,2000}+ )
         (?: [ ]{1,4} (?: "[^"\n]{0,300}+" | '[^'\n]{0,300}+' ) )? \)"""),
    Form("[", r"""(?<= (?: (?<![\p{Latin}\d_\]]) \[ (?P<text>[^\[\]:]{1,100}) | [\])] ) \] )
         \[ (?P<label> [A-Za-z\d_ .\#/`-]{0,60}+ ) \] (?=[^(])""", _read_label),
    Form("[", r"""(?<=\n[ ]{0,3}) \[ [^\n\[\]^]{1,100}+ \]: \s{0,8}+
         (?: <[^<>\n]{1,300}+> | (?= http | \#\D | \.{0,2}/\w | [\w/-]{1,80}+\.[a-z] ) \S{1,2000}+ )
         (?: [ ]{1,8} ["'(] [^\n]{0,300}+ )? (?=[ \r]{0,8}\n)"""),
    # Attributes, as in `{#anchor}`, and highlights.
    Form("{", r"\{ :? [ ]? [\#.] [A-Za-z] [\w \#.:=-]{0,100}+ \}"),
    Form("=", r"(?<![\p{Latin}\d=]) == (?= [^\s=] [^\n=.!?]{0,100}+ [.!?]? (?<![ ]) == )"),
    Form("=", r"(?<= (?<![\p{Latin}\d=]) ={2} [^\s=] [^\n=]{0,120} ) (?<![ ]) =="),
    # The language after a code fence.
    Form("`", r"(?<=\n[ ]{0,8}) `{3,4} [ ]? [\w{] [^\n`]{0,80}+ (?=\n)",
         lambda fence, offset: [Token("", offset + fence.start(), "close")]),
    # The same things in reStructuredText: directives with their options, and the targets of links.
    Form(".", r"""\.\.[ ] (?: (?:\|[^|\n]{1,60}+\|[ ])? (?:image|figure|code|code-block|contents) ::
         | _[^\n:]{1,100}+ : ) [^\n]{0,2000}+ (?: \n [ \t]{1,8}+ : [^\n]{1,2000}+ ){0,12}+
         (?= \n [ \t]{0,8}+ [^:] )""", starts_line=True),
    Form("<", r"< [^\s<>]{1,2000}+ >`_"),
    # Wiki links show what follows the bar, and an embedded file shows no words.
    Form("[", r"\[\[ [^\n\[\]|]{1,200}+ \| (?= [^\n\[\]]{1,200}+ \]\] )"),
    Form("#", r"(?<= \[{2} [^\n\[\]]{0,100} ) \# (?:\^[\w-]{1,40}+)? (?=[^\n\[\]]{0,200}+\]\])"),
    Form("!", r"!\[\[ [^\n\[\]]{1,200}+ \]\]"),
    # The name of a block, and the kind of a callout that has a title.
    Form("^", r"(?<=\s) \^ [a-z\d-]{6,60}+ (?=[\r\n])"),
    Form("[", r"(?<=>[ ]) \[! \w{1,20}+ \] [+-]? (?=[ ]\S)"),
)  # fmt: skip
