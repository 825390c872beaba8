"""How a number agrees with its noun in Spanish, French, Italian and Portuguese.

The noun's gender is guessed from its ending, with the commonest exceptions listed.
"""

from dataclasses import dataclass

import regex


@dataclass(frozen=True)
class _Grammar:
    feminine: str
    """A pattern for the feminine nouns, singular or plural."""
    not_nouns: str
    """Words that often follow a number without being counted by it."""
    feminine_forms: dict[str, str]
    masculine_forms: dict[str, str]
    """Patterns for the parts of a number that change, with what they become."""


_GRAMMARS = {
    "es": _Grammar(
        r"(?!(?:día|mapa|planeta|idioma|clima|programa|\w+ema)s?$)"
        r"(?:\w+(?:as?|[csx]i[oó]n(?:es)?|[dt]ad(?:es)?)|ve(?:z|ces)|lu(?:z|ces)|im[aá]gen(?:es)?"
        r"|(?:mujer|flor|red)(?:es)?|(?:noche|tarde|calle|clase|parte|llave|mano|foto|moto)s?)",
        r"[aeouy]|al|del?|e[lns]|l[ao]s?|por|para|con|sin|que|más|menos|entre|hasta|sobre|contra"
        r"|era|está|fue|no|se|\w+mos",
        {r"uno$": "una", r"ientos\b(?!.*mill)": "ientas"},
        {r"veintiuno$": "veintiún", r"uno$": "un"},
    ),
    "fr": _Grammar(
        r"\w+(?:[ts]ion|ette|[ae]nce|ure|ée|ité|ille|elle|ine|ie|sse)s?|fois"
        r"|(?:heure|minute|seconde|personne|femme|page|place|chambre|pièce|livre|nuit|maison|table"
        r"|chaise|pomme|cuillère|boîte|lampe|porte|fenêtre|ligne|étoile|tranche|chose)s?",
        r"dans|sans|sous|vers|plus|moins|mais",
        {r"\bun$": "une"},
        {},
    ),
    "it": _Grammar(
        r"(?!(?:problema|programma|sistema|tema)$)"
        r"(?:\w+(?:a|ione|tà)|notte|luce|chiave|parte|classe|mano|foto)",
        r"[aeèo]|d[aie]|del\w*|al\w{0,2}|i[ln]|l[aeo]|su|per|con|che|più|meno|[tf]ra|era|non|si",
        {r"^uno$": "una"},
        {r"^uno$": "un"},
    ),
    "pt_BR": _Grammar(
        r"(?!(?:dia|mapa|planeta|idioma|clima|\w*grama|\w+ema)s?$)"
        r"(?:\w+(?:as?|[çs]ão|[çs]ões|dades?|ge(?:m|ns))|(?:vez|luz|mulher|flor|cor)(?:es)?"
        r"|(?:noite|tarde|parte|chave|mão|foto)s?)",
        r"[dn]?as?|às|para|pelas?|contra|era|está",
        {r"\bum$": "uma", r"\bdois\b(?!.*lh[ãõ])": "duas", r"entos\b(?!.*lh[ãõ])": "entas"},
        {},
    ),
}


def agree(number: str, noun: str, language: str | None) -> str:
    """`veintiuno` becomes `veintiún` before `años`, and `veintiuna` before `personas`."""
    grammar = _GRAMMARS.get(language or "")
    if grammar is None or regex.fullmatch(grammar.not_nouns, noun):
        return number
    is_feminine = regex.fullmatch(grammar.feminine, noun)
    for part, form in (grammar.feminine_forms if is_feminine else grammar.masculine_forms).items():
        number = regex.sub(part, form, number)
    return number
