"""Abbreviations and the words that they stand for."""

from sonorant.text.normalise.english.numbers import number
from sonorant.text.normalise.rules import any_of, rule

_ANYWHERE = {
    "Mr.": "Mister", "Mr": "Mister", "Mrs.": "Missus", "Mrs": "Missus", "Ms.": "Miz", "Ms": "Miz",
    "MR.": "Mister", "MRS.": "Missus", "DR.": "Doctor", "Messrs.": "Messers",
    "Mme.": "Madame", "Mme": "Madame", "Mlle.": "Mademoiselle", "Mlle": "Mademoiselle",
    "Dr.": "Doctor", "Dr": "Doctor", "Prof.": "Professor", "Rev.": "Reverend", "Fr.": "Father",
    "Msgr.": "Monsignor", "Hon.": "Honorable", "Pres.": "President", "Gov.": "Governor",
    "Sen.": "Senator", "Rep.": "Representative", "Gen.": "General", "Col.": "Colonel",
    "Maj.": "Major", "Capt.": "Captain", "Lt.": "Lieutenant", "Sgt.": "Sergeant",
    "Cpl.": "Corporal", "Pvt.": "Private", "Adm.": "Admiral", "Cmdr.": "Commander",
    "Supt.": "Superintendent", "Insp.": "Inspector", "Esq.": "Esquire",
    "Jr.": "Junior", "Jr": "Junior", "Sr.": "Senior", "Ph.D.": "P H D",
    "Mt.": "Mount", "Mt": "Mount", "Ft.": "Fort",
    "Inc.": "Incorporated", "Ltd.": "Limited", "Ltd": "Limited", "Corp.": "Corporation",
    "Co.": "Company", "Bros.": "Brothers", "Dept.": "Department", "dept.": "department",
    "Univ.": "University", "Assn.": "Association", "govt.": "government", "govt": "government",
    "etc.": "et cetera", "etc": "et cetera", "&c.": "et cetera", "viz.": "namely",
    "e.g.": "for example", "E.g.": "For example", "e.g": "for example",
    "i.e.": "that is", "I.e.": "That is", "i.e": "that is", "cf.": "compare",
    "vs.": "versus", "vs": "versus", "Vs.": "versus", "misc.": "miscellaneous",
    "approx.": "approximately", "Approx.": "Approximately", "approx": "approximately",
    "incl.": "including", "esp.": "especially", "avg.": "average", "avg": "average",
    "a.m.": "A M", "p.m.": "P M", "a.k.a.": "A K A",
    "w/": "with", "w/o": "without", "c/o": "care of", "and/or": "and or",
    "N/A": "not applicable", "n/a": "not applicable",
    "24/7": "twenty-four seven", "50/50": "fifty-fifty", "9/11": "nine eleven",
    "20/20": "twenty-twenty", "24/7/365": "twenty-four seven, three sixty-five",
    "Bldg.": "Building", "Bldg": "Building", "ppl": "people",
    "tbsp": "tablespoon", "Tbsp": "tablespoon", "tsp": "teaspoon", "lbs": "pounds",
    "ft.": "feet",
    "km/h": "kilometers per hour", "mph": "miles per hour",
    "°C": "degrees Celsius", "°F": "degrees Fahrenheit",
    "C++": "C plus plus", "C#": "C sharp", "F#": "F sharp",
    "WWI": "World War One", "WWII": "World War Two", "WW1": "World War One", "WW2": "World War Two",
    # Where the rules for Roman numerals pass these by, they are letters.
    "IV": "I V", "iv": "I V", "vi": "V I", "xi": "X I",
}  # fmt: skip
_BEFORE_NUMBERS = {
    "No.": "number", "Nos.": "numbers", "#": "number", "№": "number", "§": "section",
    "Fig.": "figure", "fig.": "figure", "Figs.": "figures", "Eq.": "equation",
    "Vol.": "volume", "vol.": "volume", "Vols.": "volumes", "Pt.": "part", "Op.": "opus",
    "Ch.": "chapter", "ch.": "chapter", "Chap.": "chapter", "Sec.": "section", "Art.": "article",
    "p.": "page", "pg.": "page", "pp.": "pages", "para.": "paragraph",
    "ca.": "circa", "c.": "circa", "~": "about", "§§": "sections",
    "min.": "minimum", "max.": "maximum", "Min.": "Minimum", "Max.": "Maximum",
    "ext.": "extension", "Ext.": "extension", "Tel.": "telephone", "tel.": "telephone",
    "Apt.": "apartment", "Apt": "apartment", "Ste.": "suite", "Ste": "suite", "Rm.": "room",
}  # fmt: skip
_AFTER_ORDINALS = {"ed": "edition", "fl": "floor"}

WORDS = frozenset({*_ANYWHERE, *_BEFORE_NUMBERS})

RULES = [
    rule(
        rf"({any_of(_BEFORE_NUMBERS)}) (?= [ ]?[\p{{Sc}}\#]?\d | (?<=\.)[ ][IVX]+\b(?!['’]) )",
        lambda m: _BEFORE_NUMBERS[m[1]],
    ),
    rule(rf"(?<!\w) ({any_of(_ANYWHERE)}) (?![\w'’]|/\w)", lambda m: _ANYWHERE[m[1]]),
    rule(r"(?<=\d(?:st|nd|rd|th)[ ]) (ed|[Ff]l) \.", lambda m: _AFTER_ORDINALS[m[1].lower()]),
    rule(r"q (\d\d?) h\b", lambda m: f"every {number(m[1])} hour{'s' * (m[1] != '1')}"),
    rule(r"St\b\.? (?=[ ]\p{Lu}) | ST\. (?=[ ]\p{Lu})", "Saint"),
    rule(r"St\.", "Street"),
    rule(r"v\. (?<=\p{Lu}[\w.]+[ ]v\.) (?=[ ]\p{Lu})", "versus"),
    rule(r"(?:\p{Lu}\.){2,}", lambda m: m[0].replace(".", " ").strip()),
]
