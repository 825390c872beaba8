"""The languages other than English and Mandarin.

Spanish, French, Italian, Portuguese and Hindi get numbers, money, times and units. In the rest a
number changes with case, gender or the thing counted. The models that speak those read digits in
context, so their text stays as written and only markup is taken out.
"""

from dataclasses import dataclass

import regex
from num2words import num2words

from sonorant.text.characters import WIDE_MARKS
from sonorant.text.normalise import japanese
from sonorant.text.normalise.others_gender import agree
from sonorant.text.normalise.rules import (
    MINUS,
    PHONE,
    RANGE,
    Match,
    Rule,
    address_rule,
    any_of,
    any_word,
    is_code,
    markup_rules,
    rule,
    say_groups,
    symbol_rules,
)

_CURRENCIES = ("€", "$", "£", "R$", "₹")
_MARKS = (".", ",", "/", "@", "-", "_", "%", "+", "=", "&")
_UNITS = ("km/h", "km", "m", "cm", "mm", "kg", "g", "mg", "L", "ml", "min", "°", "°C", "°F")
_UNIT_SPELLINGS = {"l": "L", "mL": "ml", "℃": "°C", "ºC": "°C", "° C": "°C"}
_ROMAN = {
    "X" * tens + ones: 10 * tens + value
    for tens in range(4)
    for value, ones in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
    if tens or value
}
_QUEEN = regex.compile(r"\w+a|Isabel|Elizabeth")


@dataclass(frozen=True)
class _Language:
    """The words that one language uses for numbers and money."""

    code: str | None
    """Its name in num2words. Without one, digits are left to the engine."""
    marks: str
    """The names of `_MARKS`, divided by commas."""
    currencies: str
    """The singular and plural of each of `_CURRENCIES`."""
    units: str
    """The same for `_UNITS`. An underscore joins the words of one name."""
    hours: str
    """The singular and plural of the word that follows the hour in a time."""
    minutes: str
    """A time with minutes, from its `hour` or its `hours` (with that word) and its `minutes`."""
    minus: str
    to: str
    on_the_hour: str = "{hours}"
    cents: str = "{} {}"
    of: str = ""
    """What comes between a round million and its currency."""
    ordinal: str = "[ºª]"

    @property
    def symbols(self) -> dict[str, str]:
        return dict(zip(_MARKS, self.marks.split(", "), strict=True))

    def whole(self, digits: str) -> str:
        if self.code is None:
            return "".join(str(int(digit)) for digit in digits)
        if is_code(digits):
            return self.spelt(digits)
        said = str(num2words(int(digits), lang=self.code)).replace(",", "")
        return regex.sub(r"uno(?= mil)", "ún", said).replace(" ún ", " un ")

    def spelt(self, digits: str) -> str:
        return " ".join(map(self.whole, digits))

    def number(self, match: Match) -> str:
        said = self.whole(regex.sub(r"\D", "", match["whole"]))
        if decimals := match["decimals"]:
            tail = self.whole(decimals) if len(decimals) < 3 else self.spelt(decimals)
            return f"{said} {self.symbols[match['point']]} {tail}"
        return said

    def count(self, digits: str, noun: str) -> str:
        """A whole number in the form that it takes before a noun."""
        return agree(self.whole(digits), noun.partition(" ")[0], self.code)

    def quantity(self, match: Match) -> str:
        """A number, which agrees with the next word if that is what it counts."""
        digits = regex.sub(r"\D", "", match["whole"])
        if match["decimals"] or not (noun := match["noun"]):
            return self.number(match)
        is_counted = digits == "1" or noun.endswith(("s", "x"))
        return self.count(digits, noun) if is_counted else self.number(match)

    def measure(self, match: Match) -> str:
        unit = _UNIT_SPELLINGS.get(match["unit"], match["unit"])
        names = self.units.split(", ")[_UNITS.index(unit)].split()
        digits = regex.sub(r"\D", "", match["whole"])
        name = names[0 if digits == "1" and not match["decimals"] else -1].replace("_", " ")
        return f"{self.number(match) if match['decimals'] else self.count(digits, name)} {name}"

    def time(self, match: Match) -> str:
        hour, minutes = str(int(match["hour"])), str(int(match["minutes"] or 0))
        name = self.hours.split()[0 if hour in ("0", "1") else -1]
        said = self.count(hour, name)
        # "2h" may be a duration, so a word for hours that was written is always said.
        on_the_hour = "{hours}" if match["unit"] else self.on_the_hour
        form = on_the_hour if minutes == "0" else self.minutes
        return form.format(hour=said, hours=f"{said} {name}", minutes=self.whole(minutes))

    def money(self, match: Match) -> str:
        names = self.currencies.split(", ")[_CURRENCIES.index(match["currency"])].split()
        whole, cents = regex.sub(r"\D", "", match["whole"]), match["decimals"] or "00"
        if match["scale"] or len(cents) != 2:
            scale = f"{match['scale']} {self.of}" if match["scale"] else ""
            return _elide(f"{self.number(match)} {scale} {names[1]}")
        name = names[whole != "1"]
        said = f"{self.count(whole, name)} {self.of * whole.endswith('000000')} {name}"
        return _elide(self.cents.format(said, self.whole(str(int(cents)))) if int(cents) else said)

    def roman(self, match: Match) -> str:
        """Centuries are ordinals in French and Italian, and kings in all but French."""
        value = _ROMAN[match["numeral"]]
        is_king = match["name"] is not None and self.code != "fr" and value <= 10
        if not (is_king or match["ending"] or (self.code == "it" and not match["label"])):
            return self.whole(str(value))
        said = str(num2words(value, lang=self.code, to="ordinal"))
        return regex.sub(r"o$", "a", said) if _QUEEN.fullmatch(match["name"] or "") else said

    def say_ordinal(self, match: Match) -> str:
        said = str(num2words(int(match[1]), lang=self.code, to="ordinal"))
        if match[2] == "ª":
            return regex.sub(r"o\b", "a", said)
        return "première" if match[2] in ("re", "ère") else said


def _elide(text: str) -> str:
    return regex.sub(r"d' +(?=e)", "d'", regex.sub(r"d' +(?=[^e ])", "de ", text))


_LANGUAGES = {
    "es": _Language(
        "es",
        "punto, coma, barra, arroba, guion, guion bajo, por ciento, más, igual a, y",
        "euro euros, dólar dólares, libra libras, real reales, rupia rupias",
        "kilómetro_por_hora kilómetros_por_hora, kilómetro kilómetros, metro metros, "
        "centímetro centímetros, milímetro milímetros, kilo kilos, gramo gramos, "
        "miligramo miligramos, litro litros, mililitro mililitros, minuto minutos, grado grados, "
        "grado_Celsius grados_Celsius, grado_Fahrenheit grados_Fahrenheit",
        hours="hora horas", minutes="{hour} y {minutes}", on_the_hour="{hour}",
        minus="menos", to="a", cents="{} con {}", of="de",
    ),
    "fr": _Language(
        "fr",
        "point, virgule, barre oblique, arobase, tiret, tiret bas, pour cent, plus, égale, et",
        "euro euros, dollar dollars, livre livres, réal réaux, roupie roupies",
        "kilomètre_heure kilomètres_heure, kilomètre kilomètres, mètre mètres, "
        "centimètre centimètres, millimètre millimètres, kilo kilos, gramme grammes, "
        "milligramme milligrammes, litre litres, millilitre millilitres, minute minutes, "
        "degré degrés, degré_Celsius degrés_Celsius, degré_Fahrenheit degrés_Fahrenheit",
        hours="heure heures", minutes="{hours} {minutes}",
        minus="moins", to="à", of="d'", ordinal=r"(?:er|ère|re|ème|e)\b",
    ),
    "it": _Language(
        "it",
        "punto, virgola, barra, chiocciola, trattino, trattino basso, per cento, più, uguale a, e",
        "euro euro, dollaro dollari, sterlina sterline, real real, rupia rupie",
        "chilometro_orario chilometri_orari, chilometro chilometri, metro metri, "
        "centimetro centimetri, millimetro millimetri, chilo chili, grammo grammi, "
        "milligrammo milligrammi, litro litri, millilitro millilitri, minuto minuti, grado gradi, "
        "grado_Celsius gradi_Celsius, grado_Fahrenheit gradi_Fahrenheit",
        hours="ora ore", minutes="{hour} e {minutes}", on_the_hour="{hour}",
        minus="meno", to="a", cents="{} e {}", of="di",
    ),
    "pt": _Language(
        "pt_BR",
        "ponto, vírgula, barra, arroba, hífen, sublinhado, por cento, mais, igual a, e",
        "euro euros, dólar dólares, libra libras, real reais, rupia rupias",
        "quilômetro_por_hora quilômetros_por_hora, quilômetro quilômetros, metro metros, "
        "centímetro centímetros, milímetro milímetros, quilo quilos, grama gramas, "
        "miligrama miligramas, litro litros, mililitro mililitros, minuto minutos, grau graus, "
        "grau_Celsius graus_Celsius, grau_Fahrenheit graus_Fahrenheit",
        hours="hora horas", minutes="{hour} e {minutes}",
        minus="menos", to="a", cents="{} e {} centavos", of="de",
    ),
    "hi": _Language(
        None,
        "दशमलव, दशमलव, स्लैश, ऐट, डैश, अंडरस्कोर, प्रतिशत, प्लस, बराबर, और",
        "यूरो यूरो, डॉलर डॉलर, पाउंड पाउंड, रियाल रियाल, रुपया रुपये",
        "किलोमीटर_प्रति_घंटा, किलोमीटर, मीटर, सेंटीमीटर, मिलीमीटर, किलो, ग्राम, मिलीग्राम, लीटर, "
        "मिलीलीटर, मिनट, डिग्री, डिग्री_सेल्सियस, डिग्री_फ़ारेनहाइट",
        hours="बजे", minutes="{hour} बजकर {minutes} मिनट",
        minus="माइनस", to="से",
    ),
}  # fmt: skip
_TITLES = {
    "es": {"Sr.": "señor", "Sra.": "señora", "Srta.": "señorita", "Dr.": "doctor",
           "Dra.": "doctora", "Ud.": "usted", "Uds.": "ustedes", "etc.": "etcétera"},
    "fr": {"M.": "monsieur", "Mme": "madame", "Mlle": "mademoiselle", "Dr": "docteur",
           "etc.": "et cetera", "n°": "numéro"},
    "it": {"Sig.": "signor", "Dott.": "dottor", "ecc.": "eccetera"},
    "pt": {"Sr.": "senhor", "Sra.": "senhora", "Dr.": "doutor", "Dra.": "doutora",
           "etc.": "etcétera"},
    "hi": {"डॉ.": "डॉक्टर"},
}  # fmt: skip
_LABELS = """capítulo chapitre capitolo número numéro numero página page pagina paso passo étape
    canal canale línea ligne linea linha sala salle nivel nível niveau livello"""
"""After these words a number is a name, as a year is, and counts nothing."""
_ROMAN_NUMERAL = rf"""
    (?: (?<=(?P<label>{any_word(_LABELS + " siglo século tomo tome")})[ ])
      | (?<=\b(?P<name>\p{{Lu}}\p{{Ll}}{{3,}})[ ]) (?![IX]\b|V\.[ ]\p{{Lu}})
      | (?<!\w) (?=[IVX]{{2}}|[VX]e\b|Ier\b) )
    (?P<numeral>{any_of(_ROMAN)}) (?P<ending>e|er|ème)? (?![\w'’-])"""
"""A single letter needs more to show that it is a numeral."""
_SCALE = r"""(?: [ ] (?P<scale> mill?i?(?:[óo]n(?:es|s|[ei])?|ard[soi]?) | [mb]ilh(?:ão|ões)
                             | लाख | करोड़ ) (?!\w) )?"""


def _number_pattern(tag: str) -> str:
    """Groups of three are thousands; any other comma or point starts the decimals."""
    grouped = {
        "fr": r"\d{1,3}(?:[ .]\d{3})+",
        "hi": r"\d{1,3}(?:,\d{2,3})*,\d{3}",
    }.get(tag, r"[1-9]\d{0,2} (?: (?:\.\d{3})+ | (?:,\d{3}){2,} | ,\d{3}(?=\.\d) )")
    return rf"(?> (?P<whole> {grouped}(?!\d) | \d+ ) (?: (?P<point>[.,]) (?P<decimals>\d+) )? )"


def _rules(tag: str, language: _Language) -> list[Rule]:
    number, titles = _number_pattern(tag), _TITLES[tag]
    currency = f"(?P<currency>{any_of(_CURRENCIES)})"
    marks = language.symbols | ({".": "डॉट"} if tag == "hi" else {})
    hours = rf"{any_of(['h', *language.hours.split()])}(?!\w)"
    units = any_of([*_UNITS, *_UNIT_SPELLINGS])
    bare_hour = rule(
        r"(?<=(?i:\ba[ ]las?|às?)[ ]) \d\d? (?![.,]?\d)", lambda m: language.count(m[0], "hora")
    )
    ordinals = [
        rule(rf"([1-9]\d{{0,2}}) \.? ({language.ordinal})", language.say_ordinal),
        rule(_ROMAN_NUMERAL, language.roman),
    ]
    return [
        address_rule(marks, language.spelt),
        rule(PHONE, lambda m: say_groups(m[0], language.spelt)),
        rule(
            r"\d{1,4} ([-/.]) \d\d? \1 \d{1,4} (?!\d)",
            lambda m: say_groups(m[0], lambda part: language.whole(str(int(part))), " "),
        ),
        rule(
            rf"""(?P<hour>2[0-4]|[01]?\d) : (?P<minutes>[0-5]\d) (?!:?\d) (?:[ ]?(?P<unit>{hours}))?
               | (?P<hour>\d{{1,3}}) [ ]? (?P<unit>h)
                 (?:[ ]?(?P<minutes>[0-5]\d)(?:[ ]?min)?)? (?!\w)""",
            language.time,
        ),
        rule(r"(?<=\d) : (?=\d)", " "),
        rule(RANGE, f" {language.to} "),
        rule(MINUS, f" {language.minus} "),
        rule(rf"{currency} [ ]? {number} {_SCALE}", language.money),
        rule(rf"{number} {_SCALE} [ ]? {currency}", language.money),
        rule(rf"{number} [ ]? (?P<unit>{units}) (?![\w'’²³/])", language.measure),
        *(ordinals if language.code else []),
        rule(rf"(?: (?<={any_word(_LABELS)}[ ]) | (?=(?:19|20)\d\d\b) ) {number}", language.number),
        *([bare_hour] if tag in ("es", "pt") else []),
        rule(rf"{number} (?=[ ](?P<noun>\p{{Ll}}+))?", language.quantity),
        rule(rf"({any_of(titles)}) (?!\p{{L}})", lambda m: titles[m[1]]),
        *symbol_rules({mark: marks[mark] for mark in "@%+=&"}),
    ]


RULES = {tag: _rules(tag, language) for tag, language in _LANGUAGES.items()}


# The languages that stay as written.

_COUNT = r"(?<!\S|[\d\p{Sc}][ ]) (?:[2-9]|[1-9]\d|[1-9](?!01)\d\d) (?=[ ]\p{L}{3})"
"""From 2 to 999, before a word: no year, no ordinal, and no final 1, which would inflect."""
_UNCHANGED = [
    *markup_rules({}),
    rule(r"(?i:https?)://", ""),
    rule(
        rf"[^\s|<>&\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{WIDE_MARKS}]+ | [<>&{WIDE_MARKS}]",
        lambda m: m[0],
    ),
]


def _counts_in(language: str) -> Rule:
    return rule(_COUNT, lambda m: str(num2words(int(m[0]), lang=language)))


AS_WRITTEN_RULES = {
    **dict.fromkeys(("ko", "ru", "ar", "pl"), _UNCHANGED),
    "ja": [*japanese.RULES, *_UNCHANGED],
    **{language: [_counts_in(language), *_UNCHANGED] for language in ("de", "nl")},
}
