"""The language of a sentence: by script, then by common words and diacritics."""

from collections.abc import Sequence

import regex

from sonorant.text.characters import WIDE_MARKS, count_han

_COMMON_WORDS = {
    "en": """the a an and or but of to in on at by for with from as is are was were be been am it
        its this that these those i you he she we they me my your his her our their not no do does
        did have has had will would can could should what which who when where why how there here if
        so all one about up out just now then than yes hello hi thanks thank please come per son
        sure okay good new see get go let like more some very time day today costs 's 't 'll 're 'm
        've 'd pour plus ten mile miles dollars euro euros todo favor comment dove hay lo ma pas sin
        sans ton yo del""",
    "es": """el la los las un una unos unas y o pero de del en a al con por para que qué es son está
        están estoy soy hay no sí se su sus mi tu yo él ella nosotros usted lo le me te nos como
        cómo muy más este esta esto eso ese tengo tiene tienes tenemos tienen hola gracias buenos
        buenas días dónde cuando cuánto cuesta cuestan también hoy años bien favor ya fue todo donde
        porque sobre entre era ser hace siempre ahora aquí nada mucho puedo puede quiero hasta desde
        sin euros precio""",
    "fr": """le la les un une des du de et ou mais en à a au aux avec pour par dans sur que qui est
        sont suis ai as avons avez ont il elle ils elles je tu nous vous on ne pas ce cet cette ces
        se son sa ses mon ma mes votre notre très plus bonjour bonsoir merci oui non où comment quel
        quelle coûte ça cela ans être été fait tout bien leur aussi avait était sera peut chez comme
        deux mais toujours rien y voici hui heures euros prix j' l' d' c' n' qu' s' m'""",
    "it": """il lo la i gli le un uno una e o ma di del della dei delle in a al alla nel nella alle
        ai dal dalla sul sulla degli ed più fa già può siete sempre tutti dopo ogni con per da su
        che chi è sono sei siamo ho hai ha abbiamo hanno non sì si mi ti ci io tu lui lei noi mio
        mia suo sua questo questa come molto più ciao grazie buongiorno buonasera dove quando quanto
        costa costano anche oggi anni bene tutto cosa perché stai sta euro prezzo l' c' un' dell'
        all'""",
    "pt": """o a os as um uma e ou mas de do da dos das em no na nos nas ao com por para que é são
        está estão estou sou há não sim se seu sua meu minha eu ele ela nós você vocês como muito
        mais este esta isso isto esse tenho tem temos têm olá oi obrigado obrigada bom boa dia onde
        quando quanto custa custam também hoje anos bem tudo foi às pelo pela já só ser vai sempre
        agora aqui nada favor até sem reais euros preço""",
}
_DIACRITICS = {"es": "ñ¿¡áíóúé", "fr": "çœàâèéêëîïôûù", "it": "àèìòù", "pt": "ãõçáâàéêíóôú"}
_SPELLINGS = {
    "en": regex.compile(r"[wk]|th|sh|oo|(?:y|ing|ed|ght)$"),
    "es": regex.compile(r"(?:ión|iones|dad|[aei]mos|[ai]d[oa]s?|ll[ao]s?)$"),
    "fr": regex.compile(r"eau|oux|(?:eux|ez|ait|aient|ées?|ises)$"),
    "it": regex.compile(r"gli|cch|(?:zion[ei]|iamo|tt[oaie]|[aiu]t[oi])$"),
    "pt": regex.compile(r"[aeiou][nl]h[ao]|(?:ão|ões|dade|[aei]mos|[ai]d[oa]s?)$"),
}
_VOCABULARY = {language: frozenset(words.split()) for language, words in _COMMON_WORDS.items()}

_ADDRESS = regex.compile(r"(?<!\S)\S*?(?:[@/]|\w\.\w\w)[!-~]*")
_LATIN_WORD = regex.compile(r"\p{Latin}+")
_ELISION = regex.compile(r"\b(?:[jldcnsm]|qu|un|dell|all)'|'(?:s|t|ll|re|m|ve|d)\b")
_DEVANAGARI_WORD = regex.compile(r"\p{L}(?<=\p{Script=Devanagari})\p{Script=Devanagari}*")


class Detector:
    """Stays with the language of the sentence before unless there is a reason to change."""

    def __init__(self, languages: Sequence[str]) -> None:
        # Of `en` and `en-gb`, detection picks the one that the model lists first.
        self._tags = {tag.partition("-")[0]: tag for tag in reversed(languages)}
        self._latin = self._current = self._tags.get("en", languages[0])

    def detect(self, sentence: str) -> str:
        text = " ".join(
            part if count_han(part) else _ADDRESS.sub("", part) for part in sentence.split()
        ).replace("’", "'")
        words = _LATIN_WORD.findall(text)
        han = count_han(text) * (3 if any(mark in text for mark in WIDE_MARKS) else 1)
        hindi = 2 * len(_DEVANAGARI_WORD.findall(text))
        if max(han, hindi) >= max(len(words), 1):
            self._current = self._tags.get("zh" if han >= hindi else "hi", self._current)
        elif words:
            self._current = self._latin = self._among_latin(text, words)
        return self._current

    def _among_latin(self, text: str, words: list[str]) -> str:
        scores = {base: _score(base, text, words) for base in _VOCABULARY if base in self._tags}
        current = self._latin.partition("-")[0]
        best = max(scores, key=scores.__getitem__, default=current)
        lead = scores.get(best, 0) - scores.get(current, 0)
        # English takes over on any sign. Another language needs more than one borrowed word.
        margin = 0.3 if best == "en" else 1.0 if len(words) < 3 else 1.3
        return self._tags[best] if lead >= margin else self._latin


def _score(language: str, text: str, words: list[str]) -> float:
    """Capitals after the first word mark names, such as Los Angeles, which prove little."""
    vocabulary, letters = _VOCABULARY[language], _DIACRITICS.get(language, "")
    score = float(sum(elision in vocabulary for elision in _ELISION.findall(text.lower())))
    score += sum(mark in letters for mark in text if mark in "¿¡")
    for index, word in enumerate(dict.fromkeys(words)):
        named = index > 0 and word[0].isupper() and word != "I"
        if word.lower() in vocabulary:
            score += 0.2 if named else 1.0 if len(word) > 2 or language == "en" else 0.7
        elif any(letter in letters for letter in word):
            score += 0.1 if word[0].isupper() else 0.45
        elif not named and _SPELLINGS[language].search(word.lower()):
            score += 0.35
    return score
