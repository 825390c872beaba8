"""Markup in angle brackets: SSML, HTML, and the reasoning of a language model."""

import html

from sonorant.errors import InvalidInput
from sonorant.text.markup.delivery import read_element
from sonorant.text.markup.forms import (
    PAUSE,
    Form,
    Match,
    overridden,
    parse_phonemes,
    parse_seconds,
)
from sonorant.text.markup.hidden import CODE_SPAN, REASONING_TAGS
from sonorant.text.tokens import HEADING_PAUSE, PARAGRAPH_PAUSE, SCENE_PAUSE, Override, Token

_STRENGTHS = {
    "none": 0.0, "x-weak": 0.1, "weak": 0.25, "medium": PAUSE, "strong": 1.0, "x-strong": 1.5,
}  # fmt: skip
_BLOCKS = {
    **dict.fromkeys(("s", "sentence", "li", "tr", "div")),
    **dict.fromkeys(("p", "paragraph", "blockquote"), PARAGRAPH_PAUSE),
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), HEADING_PAUSE),
    "hr": SCENE_PAUSE,
}
"""The tags that end a sentence, with the pause that each adds."""
_SETTINGS = ("voice", "prosody", "emphasis", "strong", "em")
_NOT_FOLLOWED = ("audio", "lang", "lexicon", "lookup")
_VENDORS = ("amazon:", "google:", "mstts:")
_SSML = """speak p s paragraph sentence break say-as sub phoneme emphasis prosody voice lang mark
    audio w token desc lexicon lookup meta metadata strong laughter"""
_HTML = """a b i u em br code pre sup li ul ol div span hr h1 h2 h3 h4 h5 h6 blockquote table thead
    tbody tr td th small del ins kbd cite details summary center html body head picture font figure
    figcaption section article header footer nav main dl dt dd"""

_NAME = r"[A-Za-z][A-Za-z\d_:-]{0,30}+"
_ATTRIBUTE = rf"""\s{{1,40}}+ (?: (?P<key>{_NAME}) \s{{0,4}}=\s{{0,4}}
    (?| "(?P<value>[^"<]{{0,2000}}+)" | '(?P<value>[^'<]{{0,2000}}+)'
      | (?P<value>(?:[^\s"'<>/]|/(?=[^>])){{1,300}}+) )
    | open | controls | autoplay | muted | loop | checked | disabled | allowfullscreen )"""
_END = rf"(?:{_ATTRIBUTE}){{0,12}}+ \s{{0,40}}+ (?P<empty>/)?>"


def _any_tag(names: str) -> str:
    return rf"<(?P<closing>/)? (?P<name>(?i:{'|'.join(names.split())})) {_END}"


def _attributes(tag: Match) -> dict[str, str]:
    pairs = zip(tag.captures("key"), tag.captures("value"), strict=True)
    return {key.lower(): html.unescape(value).strip() for key, value in pairs}


def _read_break(tag: Match, offset: int) -> list[Token]:
    attributes = _attributes(tag)
    if "time" in attributes:
        seconds = parse_seconds(attributes["time"])
    else:
        seconds = _STRENGTHS.get(attributes.get("strength", "medium").lower())
    if seconds is None or attributes.keys() - {"time", "strength"}:
        return _refuse_break(tag, offset)
    return [Token("", offset + tag.start(), "stop", pause=seconds)]


def _refuse_break(tag: Match, _: int) -> list[Token]:
    raise InvalidInput(
        f"The break tag {tag[0].strip()!r} is malformed. "
        'Write <break time="500ms"/> or <break time="1.5s"/>.'
    )


def _read_element(element: Match, offset: int) -> list[Token] | None:
    attributes, name = _attributes(element), element["name"].lower()
    if name == "sub" and attributes.get("alias"):
        return overridden(element, offset, Override(attributes["alias"], say_as="text"))
    if name == "say-as" and (kind := attributes.get("interpret-as", "").lower()):
        if kind == "date":
            kind = f"date:{attributes.get('format', '').lower()}"
        return overridden(element, offset, Override(html.unescape(element["text"]), say_as=kind))
    if name == "phoneme" and attributes.get("ph"):
        if (alphabet := attributes.get("alphabet", "ipa")).lower() != "ipa":
            raise InvalidInput(f'A phoneme tag needs alphabet="ipa", and one has {alphabet!r}.')
        return overridden(element, offset, parse_phonemes(attributes["ph"]))
    return None


def _read_tag(tag: Match, offset: int) -> list[Token]:
    name, start = tag["name"].lower(), offset + tag.start()
    if name in _BLOCKS:
        return [Token("", start, "close", pause=_BLOCKS[name])]
    if name in _SETTINGS and not tag["empty"]:
        closing = Token(f"/{name}", start, "setting")
        return [closing if tag["closing"] else read_element(name, _attributes(tag), start)]
    if name == "laughter" and not tag["empty"]:
        edge = "end" if tag["closing"] else "start"
        return [Token(f"{name} {edge}", start, "direction", needs=(name,))]
    is_ignored = (name in _NOT_FOLLOWED or name.startswith(_VENDORS)) and not tag["closing"]
    return [Token("", start, "setting", needs=(name,))] if is_ignored else []


def _read_mention(tag: Match, offset: int) -> list[Token] | None:
    """A tag that stands like a word is one, unless its sentence closes it: "the <table> tag"."""
    if not (tag["code"] or tag["rest"].startswith((" tag", " element"))):
        # These need no closing tag, and a line of HTML may start with any.
        may_stay_open = f"{_SSML} br hr li {_HTML if tag['line'] else ''}".split()
        if tag["closing"] or tag["next"] == "</" or tag["name"].lower() in may_stay_open:
            return None
    return [Token(tag["name"], offset + tag.start("name"))]


def _read_unknown_tag(tag: Match, offset: int) -> list[Token] | None:
    """A bare name may be a word: `List<String>`, or a `<think>` that is never closed."""
    if tag["name"].lower() in REASONING_TAGS.split() and not tag["closing"]:
        return None
    if tag["closing"] or tag["empty"] or tag["key"] or tag["name"].startswith(_VENDORS):
        return _read_tag(tag, offset)
    before = tag.string[tag.start() - 1]
    wraps_text = not before.isalnum() and (tag["next"].isalnum() or tag["next"] == "<")
    return [] if wraps_text or before in "\n>" else None


FORMS = (
    Form("<", rf"""(?<= (?P<code>{CODE_SPAN}) | \p{{L}}[ ] | (?P<line>\n) )
         <(?P<closing>/)? (?P<name>{_NAME})> (?=[`.,?]|[ ]\p{{Ll}})
         (?= (?P<rest>[^<\n.!?]{{0,100}}+) (?P<next>[^<]|<(?s:.)) )""", _read_mention),
    Form("<", rf"<(?i:break) {_END}", _read_break, always=True),
    Form("<", r"<(?i:break) \s{1,20} \w{1,20} \s{0,20} = [^<>\n]{0,80}+ (?s:.)", _refuse_break,
         always=True),
    Form("<", rf"""<(?P<name>(?i:sub|say-as|phoneme)) {_END}
         (?P<text> \s{{0,40}}+ [^<]{{1,200}}+ ) </(?P=name)>""", _read_element, always=True),
    Form("<", _any_tag(_SSML), _read_tag, always=True),
    Form("<", r"<\?xml [^<>]{0,100}+ > | <!DOCTYPE [^<>]{0,200}+ >", always=True),
    Form("<", _any_tag(_HTML), _read_tag),
    Form("<", rf"<(?P<closing>/)? (?P<name>{_NAME}) {_END} (?=(?P<next>(?s:.)))",
         _read_unknown_tag),
)  # fmt: skip
