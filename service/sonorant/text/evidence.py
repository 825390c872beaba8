"""How much a sentence in Latin letters looks like each language."""

import regex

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
    "de": """der die das den dem des ein eine einen einem einer und oder aber in im an am auf aus
        bei mit nach von vom zu zum zur für über um ist sind bin bist war waren wird werden wurde
        habe hast hat haben ich du er sie es wir ihr mir mich dir uns sich mein meine nicht kein
        keine ja nein was wer wie wo wann warum dass wenn auch noch nur schon sehr so hier heute
        jetzt kann will muss gibt geht gut guten hallo danke bitte kostet kosten uhr euro jahre
        diese dieser viele alle als bis bzw""",
    "nl": """de het een en of maar in op aan bij met naar van voor uit om over te tot is zijn ben
        bent was waren wordt worden heb hebt heeft hebben had ik je jij u hij zij ze we wij jullie
        me mijn uw ons niet geen ja nee wat wie hoe waar wanneer waarom dat dit die deze als ook
        nog er hier nu vandaag kan kunnen wil moet gaat goed goedemorgen hallo dank bedankt
        alstublieft kost uur euro jaar veel heel""",
    "pl": """i a o w z na do od po za we ze dla przez przy bez ale lub czy że się nie tak to ten ta
        te tego tym jest są jestem był była było będzie mam masz ma mamy mają ja ty on ona my mnie
        mi go mój moja co kto jak gdzie kiedy dlaczego ile już jeszcze tylko bardzo też dziś
        dzisiaj teraz dzień dobry dobrze cześć dziękuję proszę kosztuje lat lata roku złotych
        np tzn""",
}
_DIACRITICS = {
    "es": "ñ¿¡áíóúé", "fr": "çœàâèéêëîïôûù", "it": "àèìòù", "pt": "ãõçáâàéêíóôú",
    "de": "äöüß", "nl": "ëï", "pl": "ąćęłńóśźż",
}  # fmt: skip
_SPELLINGS = {
    "en": regex.compile(r"[wk]|th|sh|oo|(?:y|ing|ed|ght)$"),
    "es": regex.compile(r"(?:ión|iones|dad|[aei]mos|[ai]d[oa]s?|ll[ao]s?)$"),
    "fr": regex.compile(r"eau|oux|(?:eux|ez|ait|aient|ées?|ises)$"),
    "it": regex.compile(r"gli|cch|(?:zion[ei]|iamo|tt[oaie]|[aiu]t[oi])$"),
    "pt": regex.compile(r"[aeiou][nl]h[ao]|(?:ão|ões|dade|[aei]mos|[ai]d[oa]s?)$"),
    # These three share w and k with English, which must not gain by them.
    "de": regex.compile(r"[wk]|sch|tz|pf|(?:ung|ich|ig|en|cht)$"),
    "nl": regex.compile(r"[wk]|aa|oo|uu|oe|sch|(?:en|ig|cht|ing)$"),
    "pl": regex.compile(r"[wk]|[csr]z|dz|(?:y|ych|ego|ie|ej)$"),
}
_TELLTALES = {
    "de": regex.compile(
        r"\b\p{Ll}*[äöüß]\p{L}*|(?<=\p{L},? )\d+\. "
        r"|\b(?:Februar|Januar|Ju[nl]i|Oktober|Dezember)\b"
    ),
    "nl": regex.compile(r"\b\p{Ll}*ij\p{L}*"),
    "pl": regex.compile(r"(?<= )[iwz](?= )|\b\p{Ll}*[ąćęłńśźż]\p{L}*"),
}
"""Words that the other languages hardly have."""
_VOCABULARY = {language: frozenset(words.split()) for language, words in _COMMON_WORDS.items()}
_ELISION = regex.compile(r"\b(?:[jldcnsm]|qu|un|dell|all)'|'(?:s|t|ll|re|m|ve|d)\b")

LATIN_LANGUAGES = tuple(_COMMON_WORDS)


def evidence_for(language: str, text: str, words: list[str]) -> float:
    """Capitals after the first word mark names, such as Los Angeles, which prove little."""
    vocabulary, letters = _VOCABULARY[language], _DIACRITICS.get(language, "")
    score = float(sum(elision in vocabulary for elision in _ELISION.findall(text.lower())))
    score += sum(mark in letters for mark in text if mark in "¿¡")
    if language in _TELLTALES:
        score += 0.8 * len(set(_TELLTALES[language].findall(text)))
    for index, word in enumerate(dict.fromkeys(words)):
        named = index > 0 and word[0].isupper() and word != "I"
        if word.lower() in vocabulary:
            score += 0.2 if named else 1.0 if len(word) > 2 or language == "en" else 0.7
        elif any(letter in letters for letter in word):
            score += 0.1 if word[0].isupper() else 0.45
        elif not named and _SPELLINGS[language].search(word.lower()):
            score += 0.35
    return score
