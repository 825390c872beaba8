"""The ways to say a number in a table's language, and the rules for ordinals and bare numbers."""

from collections.abc import Callable
from decimal import Decimal

import regex
from babel import Locale
from babel.numbers import get_currency_name
from babel.units import format_unit
from unicode_rbnf import RbnfEngine

from sonorant.text.normalise.rules import PHONE, Match, Rule, is_code, roman_value, rule, say_groups
from sonorant.text.normalise.tables import Entries, Table

_NUMERAL = r"(?P<numeral> (?=[IVX]|L[IVX]) (?:XC|XL|L?X{0,3}) (?:IX|IV|V?I{0,3}) )"


class Numbers:
    """One language's numbers. It never changes once made, so any thread may call it."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.locale = Locale.parse(table.locale)
        self.noun = table.expand(table.noun)
        # Groups of three are thousands. Any other comma or point starts the decimals.
        self.pattern = rf"""
            (?> (?P<whole> (?: {table.thousands} | (?<=(?<!R)[$£][ ]?) [1-9]\d{{0,2}},\d{{3}}
                             | [1-9]\d{{0,2}} (?: (?:\.\d{{3}})+ | (?:[ '’]\d{{3}})+
                                                | (?:,\d{{3}}){{2,}} | ,\d{{3}}(?=\.\d) ) ) (?!\d)
                           | \d+ )
                (?: (?P<point>[.,]) (?P<decimals>\d+) | ,[-–] (?![ ]?\d) )? )"""
        self._spellout = RbnfEngine.for_language(table.locale)
        for name, rules in table.number_rules.items():
            for start, text in rules.items():
                self._spellout.add_rule(start, text, f"spellout-{name}")
        forms = (table.cardinals, table.ordinals, table.numerals, table.halves, table.and_a_half)
        self._contexts = {
            pattern: regex.compile(table.expand(pattern), regex.VERBOSE)
            for kind in forms
            for pattern in kind.values()
        }

    def rule(self, pattern: str, say: Callable[[Match], str]) -> Rule:
        return rule(pattern, lambda match: self._respell(say(match)))

    def _respell(self, said: str) -> str:
        said = " ".join(said.split())
        for pattern, replacement in self.table.respellings.items():
            said = regex.sub(pattern, replacement, said)
        return said

    def say(self, value: int, template: str = "") -> str:
        def spell(name: Match) -> str:
            return self._spellout.format_number(value, ruleset_names=[f"spellout-{name[1]}"]).text

        template = (template or self.table.phrases["number"]).replace("{digits}", str(value))
        return regex.sub(r"\{((?:numbering|cardinal|ordinal)[a-z-]*)\}", spell, template)

    def inflect(self, value: int, forms: Entries, before: str, text: str) -> str:
        """The number in the form that its context asks for. `text` starts where it is written."""
        context = before + text
        fits = (key for key in forms if self._contexts[forms[key]].match(context, len(before)))
        return self.say(value, next(fits, ""))

    def whole(self, digits: str) -> str:
        return self.spelt(digits) if is_code(digits) else self.say(int(digits))

    def spelt(self, digits: str) -> str:
        return " ".join(self.say(int(digit)) for digit in digits)

    def decimals(self, digits: str, point: str) -> str:
        said = self.spelt(digits) if len(digits) > self.table.whole_decimals else self.whole(digits)
        return f"{self.table.signs[point if point == ',' else 'decimal point']} {said}"

    def count(self, digits: str, before: str, after: str) -> str:
        """A whole number, which agrees with the text after it if it counts that."""
        if is_code(digits):
            return self.spelt(digits)
        said = self.inflect(int(digits), self.table.cardinals, before, digits + after)
        counts_millions = digits.endswith("000000") and regex.match(f"(?x)[ ]{self.noun}", after)
        return f"{said} {self.table.phrases['of']}" if counts_millions else said

    def name(self, names: str, count: Decimal | int) -> str:
        """The singular or the plural, from a table's own names or from CLDR's for an identifier."""
        if regex.fullmatch("[A-Z]{3}", names):
            return get_currency_name(names, count, self.locale)
        if regex.fullmatch(r"[a-z]+(?:-[a-z]+)+", names):
            return format_unit(count, names, format="#", locale=self.locale).split(maxsplit=1)[1]
        forms = names.split()[:2]
        return forms[0 if self.locale.plural_form(count) == "one" else -1].replace("_", " ")

    def measure(self, value: int, names: str, before: str = "") -> str:
        name = self.name(names, value)
        return f"{self.count(str(value), before, f' {name}')} {name}"

    def number(self, match: Match, after: str) -> str:
        """A match of `pattern`."""
        if decimals := match["decimals"]:
            return f"{self.whole(whole_of(match))} {self.decimals(decimals, match['point'])}"
        return self.count(whole_of(match), text_before(match), after)


def whole_of(match: Match) -> str:
    return regex.sub(r"\D", "", match["whole"])


def text_before(match: Match) -> str:
    return match.string[: match.start()]


def _say_in_place(numbers: Numbers, value: int, forms: Entries, match: Match) -> str:
    return numbers.inflect(value, forms, text_before(match), match.string[match.start() :])


def code_rules(numbers: Numbers) -> list[Rule]:
    """Telephones, postcodes and accounts, and then versions, sections and hosts."""
    signs = numbers.table.signs
    return [
        numbers.rule(
            PHONE, lambda m: f"{signs['+'] * (m[0][0] == '+')} {say_groups(m[0], numbers.spelt)}"
        ),
        numbers.rule(
            r"\d{5}-\d{3,4} (?<!00) \b | \d{3}(?:\.\d{3}){2}-\d\d \b | 0\d{2,4}[ /-]\d{4,}",
            lambda m: say_groups(m[0], numbers.spelt),
        ),
        numbers.rule(
            r"\d++ (?:-\d++){2,} | 0\d (?:\.\d\d){2,} | \d{3}(?:[ ]\d{3}){2} (?<!000) (?![ ]?\d)",
            lambda m: say_groups(m[0], numbers.whole),
        ),
        numbers.rule(
            r"(?![1-9]\d{0,2}(?:\.\d{3})+(?!\.?\d)) \d++ (?:\.\d++){2,}",
            lambda m: say_groups(m[0], numbers.whole, f" {signs['.']} "),
        ),
    ]


def ordinal_rules(numbers: Numbers) -> list[Rule]:
    table, lists = numbers.table, numbers.table.lists
    mark = table.expand(table.ordinal_mark)
    return [
        numbers.rule(
            rf"([1-9]\d{{0,11}}) (?:{mark})",
            lambda m: _say_in_place(numbers, int(m[1]), table.ordinals, m),
        ),
        # A single letter needs more to show that it is a numeral: a label, a name or an ending.
        numbers.rule(
            rf"""(?=[IVXL]) (?<!\w) (?! {lists["not_numerals"]} )
                 (?: (?<=(?:{lists["labels"]}|{lists["centuries"]}|{lists["monarchs"]})[ ])
                   | (?=[IVXL]{{2}} | [IVX](?:{mark})(?<!\.) | .[ ]{lists["centuries"]})
                   | (?<=\b\p{{Lu}}\p{{Ll}}{{3,}}[ ]) (?=V(?!\.[ ]\p{{Lu}}))
                   | (?<=^[ ]?) (?=.\.?\n) )
                 {_NUMERAL} (?:{mark}|(?![\w'’]|-(?![IVXL]+\b)))""",
            lambda m: _say_in_place(numbers, roman_value(m["numeral"]), table.numerals, m),
        ),
    ]


def bare_number_rules(numbers: Numbers) -> list[Rule]:
    table, lists = numbers.table, numbers.table.lists
    return [
        numbers.rule(
            rf"""( (?<={lists["before_year"]}[ ]) 1\d{{3}} | (?:19|20)\d\d (?<!00)
                 | 1[1-9]\d\d (?![ ]{numbers.noun}) ) (?![.,]?\d) ({table.suffix})?""",
            lambda m: numbers.say(int(m[1]), table.phrases["year"]) + (m[2] or ""),
        ),
        numbers.rule(rf"(\d{{1,4}}) ({table.suffix})", lambda m: numbers.whole(m[1]) + m[2]),
        # After a label or a letter a number is a name, as a year is, and counts nothing.
        numbers.rule(
            rf"(?=\d) (?<={lists['labels']}[ ]|\p{{L}}-?) {numbers.pattern}",
            lambda m: numbers.number(m, ""),
        ),
        numbers.rule(numbers.pattern, lambda m: numbers.number(m, m.string[m.end() :])),
    ]
