"""Money, measures and fractions."""

import unicodedata
from collections.abc import Mapping
from decimal import Decimal
from functools import partial

import regex

from sonorant.text.normalise.others.numbers import Numbers, text_before, whole_of
from sonorant.text.normalise.rules import Match, Rule, any_of, is_code

_SAME_CURRENCY = {"EUR": "€", "USD": "$", "US$": "$", "GBP": "£"}


def rules(numbers: Numbers) -> list[Rule]:
    table, number, rule = numbers.table, numbers.pattern, numbers.rule
    currencies = _by_any_form(table.currencies)
    currencies |= {code: currencies[sign] for code, sign in _SAME_CURRENCY.items()}
    say_money = partial(_say_money, numbers, currencies)

    of = rf"(?: {table.phrases['of'] or '(?!)'}[ ] | d['’] )"
    scale = rf"(?: [ ]? (?P<scale>{any_of(_by_any_form(table.scales))}) (?!\p{{L}}) )"
    sign = any_of(sign for sign in currencies if not sign[-1].islower())
    currency = rf"[ ]? {of}? (?P<currency>{any_of(currencies)}) (?!\w)"
    unit = rf"(?P<unit>{any_of(table.units)}) (?![\w'’²³]|-\p{{L}})"
    noun = f"(?P<noun>{numbers.noun})"
    per = table.signs["per"]
    proper = (f"{top}/{bottom}" for bottom in table.fractions for top in range(1, int(bottom)))
    return [
        # In `$20 pesos`, the name says which currency the sign means.
        rule(rf"(?P<currency>{sign}) [ ]? {number} {scale}? (?:{currency})?", say_money),
        rule(rf"{number} {scale}? (?= [ ]?{of}?{sign} | (?<=[.,]\d\d) ) {currency}", say_money),
        rule(
            rf"""(?<![/\w]) (?: (?P<whole>\d{{1,3}}) (?:[ ]|(?!\d)) )?
                 (?P<part> [¼-¾⅐-⅞] | {any_of(proper)} (?![\d/]|[.,]\d) )
                 (?: [ ]? {unit} | [ -] {noun} )?""",
            partial(_say_fraction, numbers),
        ),
        rule(
            rf"(?<!\p{{Lu}}-?) {number} {scale}? [ ]? (?(scale){of}?) {unit}",
            lambda m: _say_amount(numbers, m, table.units[m["unit"]]),
        ),
        # A single letter, as in `4K` or `3 M`, is a scale only before what it counts.
        rule(
            rf"(?<!\p{{L}}) {number} (?![ ]?\p{{L}}\b(?![ ]{of})) {scale}",
            partial(_say_scaled, numbers),
        ),
        rule(
            rf"""/ (?<= [\d¼-¾] [ ]? [\p{{L}}\p{{Sc}}²³]{{1,5}} / | \p{{Sc}}[ ]?[\d.,]+ / )
                 (?: {unit} | {noun} )""",
            lambda m: f"{per} {m['noun'] or numbers.name(table.units[m['unit']], 1)}",
        ),
    ]


def _by_any_form(names: Mapping[str, str]) -> dict[str, str]:
    """A table of names, which can also be looked up by each singular and plural."""
    return {form: forms for forms in names.values() for form in forms.split()[:2]} | dict(names)


def _value(match: Match) -> Decimal:
    """Enough of a number to choose between a singular and a plural."""
    return Decimal(f"{whole_of(match)[:9]}.{(match['decimals'] or '')[:9]}")


def _say_amount(numbers: Numbers, match: Match, names: str) -> str:
    if scale := match["scale"]:
        of = "" if scale in numbers.table.without_of else numbers.table.phrases["of"]
        name = numbers.name(names, 2)
        return f"{_say_scaled(numbers, match, f' {name}')} {of} {name}"
    name = numbers.name(names, _value(match))
    return f"{numbers.number(match, f' {name}')} {name}"


def _say_scaled(numbers: Numbers, match: Match, after: str = "") -> str:
    name = match["scale"]
    if name in numbers.table.scales:
        name = numbers.name(numbers.table.scales[name], _value(match))
    return f"{numbers.number(match, f' {name}{after or match.string[match.end() :]}')} {name}"


def _say_money(numbers: Numbers, currencies: Mapping[str, str], match: Match) -> str:
    names, phrases = currencies[match["currency"]], numbers.table.phrases
    if match["scale"] or len(match["decimals"] or "") != 2 or is_code(whole_of(match)):
        return _say_amount(numbers, match, names)
    whole, cents = int(whole_of(match)), int(match["decimals"])
    said = numbers.measure(whole, names, text_before(match))
    if not cents:
        return said
    coins = numbers.measure(cents, " ".join(names.split()[2:]) or phrases["coin"])
    price = phrases["price"] if whole else "{coins}"
    return price.format(whole=said, cents=numbers.say(cents), coins=coins)


def _say_fraction(numbers: Numbers, match: Match) -> str:
    table, before, whole = numbers.table, text_before(match), int(match["whole"] or 0)
    top, bottom = regex.split("[/⁄]", unicodedata.normalize("NFKC", match["part"]))
    noun = match["noun"] or ""
    if match["unit"]:
        noun = numbers.name(table.units[match["unit"]], whole or 1)
    elif whole == 1:  # 1 1/2 tazas: una taza y media.
        for plural, singular in table.singulars.items():
            if ending := regex.search(f"(?:{plural})$", noun):
                noun = noun[: ending.start()] + singular
                break
    if bottom == "2" and (forms := table.and_a_half if whole else table.halves if noun else {}):
        said = numbers.inflect(whole, forms, before, noun)
        return said.format(whole=numbers.count(str(whole), before, f" {noun}"), noun=noun)
    name = table.fractions.get(bottom) or numbers.say(int(bottom))
    part = numbers.measure(int(top), name, "" if whole else before)
    if whole:
        count = numbers.count(str(whole), before, f" {noun}")
        return table.phrases["mixed"].format(whole=count, noun=noun, part=part)
    return f"{part} {table.phrases['of'] * bool(noun)} {noun}"
