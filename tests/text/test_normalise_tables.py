"""The languages that have a table. A `|` in a reading is the end of a sentence."""

# ruff: noqa: E501

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sonorant.text.normalise.tables import TABLES
from sonorant.text.segment import SegmentSizes
from tests.text.reading import MORE_LANGUAGES, drain, segmenter, segments_of, spoken, texts_of

LANGUAGES = (*MORE_LANGUAGES, "pt-pt")

DATES = """
es el 04/03/2031 => el cuatro de marzo de dos mil treinta y uno
es 04-03-2031 o 2031-12-01 => cuatro de marzo de dos mil treinta y uno o primero de diciembre de dos mil treinta y uno
es el 25/12 y el 3 de ene. de 1999 => el veinticinco de diciembre y el tres de enero de mil novecientos noventa y nueve
es 03/25/2031 => veinticinco de marzo de dos mil treinta y uno
es en 1521 tropas y 1250 personas => en mil quinientos veintiuno tropas y mil doscientas cincuenta personas
fr le 01/03/2031 => le premier mars deux mille trente et un
fr 04-03-2031, le 14/07 et le 1 mai => quatre mars deux mille trente et un, le quatorze juillet et le premier mai
fr le 3 janv. 1984 à Nice => le trois janvier mille neuf cent quatre-vingt-quatre à Nice
it il 01/03/2031 e l'8.3.2031 => il primo marzo duemilatrentuno e l'otto marzo duemilatrentuno
it 04-03-2031, il 1° maggio, l'1 aprile => quattro marzo duemilatrentuno, il primo maggio, l'uno aprile
pt em 01/03/2031 ou 04-03-31 => em primeiro de março de dois mil e trinta e um ou quatro de março de trinta e um
pt dia 16/3, 1º de maio => dia dezesseis de março, primeiro de maio
pt-pt a 01/03/2017 => a um de março de dois mil e dezassete
de Berlin, 3. Mai 2026 => Berlin, dritter Mai zweitausendsechsundzwanzig
de 3. Mai 2026. => dritter Mai zweitausendsechsundzwanzig.
de Am 3. Oktober 1990 war es kalt. => Am dritten Oktober neunzehnhundertneunzig war es kalt.
de Heute ist der 01.03.2031. Es regnet. => Heute ist der erste März zweitausendeinunddreißig. | Es regnet.
de vom 3. bis 5. Mai, am 24.12. um 8 => vom dritten bis fünften Mai, am vierundzwanzigsten Dezember um acht
de am 3. und 4. Okt. 2031 => am dritten und vierten Oktober zweitausendeinunddreißig
de Wir kommen am 3. Dann essen wir. => Wir kommen am dritten. | Dann essen wir.
de in den 1980er Jahren, die 80er => in den neunzehnhundertachtziger Jahren, die achtziger
fr le 1er janv. 2031, lun.-ven. de nuit => le premier janvier deux mille trente et un, lundi à vendredi de nuit
de Mo–Fr geöffnet => Montag bis Freitag geöffnet
hi 04/03/2031 को => 4 मार्च 2031 को
"""
TIMES = """
es a las 9:05 a. m. en punto => a las nueve y cinco de la mañana en punto
es Abre a las 9 p. m. Luego cierra. => Abre a las nueve de la noche. | Luego cierra.
es a las 13.30 o a las 21 => a las trece y treinta o a las veintiuna
es en 01:23.456 => en un minuto veintitrés coma cuatrocientos cincuenta y seis segundos
fr de 9h-12h30, à 21h21 => de neuf heures à douze heures trente, à vingt et une heures vingt et une
fr en 1:02:03 => en une heure deux minutes trois secondes
fr en 01:23.45 => en une minute vingt-trois virgule quarante-cinq secondes
it alle 13.30 => alle tredici e trenta
it dalle 9.00 alle 13,30, ore 8.15-9.45 => dalle nove alle tredici e trenta, ore otto e quindici a nove e quarantacinque
it in 1 h o in 1:23.4 => in un'ora o in un minuto ventitré virgola quattro secondi
it le 13,30 € e 2.50 => le tredici euro e trenta e due punto cinquanta
pt às 2:30 pm ou às 21h => às duas e trinta da tarde ou às vinte e uma horas
pt em 02:03.456 => em dois minutos três vírgula quatrocentos e cinquenta e seis segundos
de um 7:30 Uhr, um 1 Uhr, ab 13.30 Uhr => um sieben Uhr dreißig, um ein Uhr, ab dreizehn Uhr dreißig
de 9:00–17:00 Uhr, es steht 3:2 => neun Uhr bis siebzehn Uhr, es steht drei zu zwei
de in 1:23,45 => in einer Minute dreiundzwanzig Komma vier fünf Sekunden
de um 9 am Bahnhof => um neun am Bahnhof
"""
FRACTIONS = """
es 1/2 taza, ½ kg y 3/4 de litro => media taza, medio kilo y tres cuartos de litro
es 1 1/2 tazas, 2½ l y 1/4 cdta. de sal => una taza y media, dos litros y medio y un cuarto de cucharadita de sal
hi 3/4 कप => 3 बटा 4 कप
fr le 3/4 du temps => le trois quarts du temps
es un 8/10, abierto 24/7 => un ocho sobre diez, abierto veinticuatro siete
fr un billet 1/2 tarif => un billet demi-tarif
fr 1/2 tasse, une 1/2 heure, 1/2 l => une demi-tasse, une demi-heure, un demi-litre
fr 2 1/2 tasses, 3/4 h, les 2/3 des voix => deux tasses et demie, trois quarts d'heure, les deux tiers des voix
it 1/2 tazza, 1/2 kg, 1/2 ora => mezza tazza, mezzo chilo, mezz'ora
it 1 1/2 tazze e 2/3 dei voti => una tazza e mezza e due terzi dei voti
pt 1/2 xícara, 2 1/2 colheres, 1/4 kg => meia xícara, duas colheres e meia, um quarto de quilo
de 1/2 Tasse, 1/2 l, 1/2 kg => eine halbe Tasse, ein halber Liter, ein halbes Kilogramm
de nach 1/2 Stunde 1 1/2 Tassen, 3/4 l => nach einer halben Stunde eineinhalb Tassen, drei Viertel Liter
"""
ORDINALS = """
es el 3.º piso, el piso 3.º y la 3.ª vez => el tercer piso, el piso tercero y la tercera vez
es el 1er día, la 2da, el 40.º aniversario => el primer día, la segunda, el cuadragésimo aniversario
es hace 30º en el 5° piso => hace treinta grados en el quinto piso
es la II República, el capítulo LII => la segunda República, el capítulo cincuenta y dos
es Alfonso XIII en el s. XX => Alfonso trece en el siglo veinte
fr la 1re, le 80e, la 2nde, la Ve République => la première, le quatre-vingtième, la seconde, la cinquième République
fr Charles X au XVIII ème, le P.I.B. seul => Charles dix au dix-huitième, le P.I.B seul
it il 45esimo, la 96esima, un 28enne => il quarantacinquesimo, la novantaseiesima, un ventottenne
pt no século V e no século XII => no século quinto e no século doze
de des späten 15. Jahrhunderts, das frühe 5. Jahr => des späten fünfzehnten Jahrhunderts, das frühe fünfte Jahr
fr Le vin et la Vie => Le vin et la Vie
it il 3° piano, la 2ª volta, 30° a Roma => il terzo piano, la seconda volta, trenta gradi a Roma
it Elisabetta II e la II guerra => Elisabetta seconda e la seconda guerra
pt o 3.º andar, a 21ª edição, Pedro II => o terceiro andar, a vigésima primeira edição, Pedro segundo
de im 3. Stock, die 2. Tür, in der 5. Klasse => im dritten Stock, die zweite Tür, in der fünften Klasse
de Ludwig XIV. starb unter Karl V. nicht => Ludwig der vierzehnte starb unter Karl dem fünften nicht
de Ich habe 3. Peter hat 4. => Ich habe drei. | Peter hat vier.
"""
MONEY = """
es $1,250.50 pesos => mil doscientos cincuenta pesos con cincuenta
es $1,250 MXN, US$ 1 y 0,50 € => mil doscientos cincuenta pesos mexicanos, un dólar y cincuenta céntimos
es 3,50 euros, 2,5 M€ y £200 => tres euros con cincuenta, dos coma cinco millones de euros y doscientas libras
es 9 €/mes, $5 mil => nueve euros por mes, cinco mil dólares
fr 3 Md€, 1,5 million d'euros, 21 £ => trois milliards d'euros, un virgule cinq million d'euros, vingt et une livres
fr 5 M d'habitants => cinq millions d'habitants
fr 20 CHF et 0,01 € => vingt francs suisses et un centime
it € 1.250,50 e 2 mln € => milleduecentocinquanta euro e cinquanta e due milioni di euro
pt R$ 1.250,01 e R$ 2 mil => mil duzentos e cinquenta reais e um centavo e dois mil reais
pt £15,001 ou $2bn => quinze mil e uma libras ou dois bilhões de dólares
pt R$ 1,5 bi => um vírgula cinco bilhão de reais
pt-pt 16,50 € => dezasseis euros e cinquenta cêntimos
de 16 €, 3,50 € und 20,- € => sechzehn Euro, drei Euro fünfzig und zwanzig Euro
de Es kostet 1 € oder 1 Mio. Euro. => Es kostet einen Euro oder eine Million Euro.
"""
MEASURES = """
es 50 m², 1 kWh, 21 h y 8 GB => cincuenta metros cuadrados, un kilovatio hora, veintiuna horas y ocho gigabytes
es 200 000 personas, 2.000.000 votos => doscientas mil personas, dos millones de votos
es 1-2 días, a la 1 llegó => uno a dos días, a la una llegó
pt 1 ou 2 vezes, CEP 01310-101 => uma ou duas vezes, CEP zero um três um zero, um zero um
de 1 bis 2 Tage, 1x täglich => ein bis zwei Tage, einmal täglich
es 1-2 tazas, 2,500 casas => una a dos tazas, dos mil quinientas casas
es versión 1.2.3, 612 345 678 => versión uno punto dos punto tres, seiscientos doce, trescientos cuarenta y cinco, seiscientos setenta y ocho
fr 1,5 kg, 8 Go, 1 c. à s. de miel => un virgule cinq kilo, huit gigaoctets, une cuillère à soupe de miel
es la F1 tiene un 20% => la F uno tiene un veinte por ciento
fr 1 route, 1 chanson, 1 voyage, 21 pages => une route, une chanson, un voyage, vingt et une pages
es 1 crisis, 200 meses, 21 regiones => una crisis, doscientos meses, veintiuna regiones
pt 2 meses, 2 países, 2 razões => dois meses, dois países, duas razões
it 1 studente, 21 anni, 80 mq => uno studente, ventun anni, ottanta metri quadrati
pt 2 mil pessoas, 2 km, 2 h => duas mil pessoas, dois quilômetros, duas horas
pt-pt 19 km => dezanove quilómetros
de 21,5 °C, 50 % und 1 % => einundzwanzig Komma fünf Grad Celsius, fünfzig Prozent und ein Prozent
de 1 Katze mit 1 Hund, 1 500 m => eine Katze mit einem Hund, eintausendfünfhundert Meter
de 2 EL Öl, 10 Min. Pause => zwei Esslöffel Öl, zehn Minuten Pause
"""
SHORT_FORMS = """
es Vive en EE. UU. desde ayer. => Vive en Estados Unidos desde ayer.
es Fue a EE.UU. Luego volvió. => Fue a Estados Unidos. | Luego volvió.
es Av. Brasil, nº 12 => avenida Brasil, número doce
es Murió en el 44 a. C. Roma lloró. => Murió en el cuarenta y cuatro antes de Cristo. | Roma lloró.
es Frutas, p. ej. Peras (pág. 4). => Frutas, por ejemplo Peras (página cuatro).
fr M. Roy et J. M. Dupont, av. Foch => monsieur Roy et J M Dupont, avenue Foch
fr En 52 av. J.-C. Vint César. => En cinquante-deux avant Jésus-Christ. | Vint César.
fr Il en a 3. Mais moi non. => Il en a trois. | Mais moi non.
it Il dott. Neri e la dott.ssa Bo => Il dottor Neri e la dottoressa Bo
it Vedi l'art. 5, ad es. Roma, ecc. Poi basta. => Vedi l'articolo cinque, ad esempio Roma, eccetera. | Poi basta.
it Parla l'avv. Neri => Parla l'avvocato Neri
pt Av. Brasil, nº 12 => avenida Brasil, número doze
pt A sra. Lima e o Prof. Reis, séc. XIX => A senhora Lima e o professor Reis, século dezenove
de Obst, z. B. Äpfel bzw. Birnen usw. Das reicht. => Obst, zum Beispiel Äpfel beziehungsweise Birnen und so weiter. | Das reicht.
de z.B. Dr. Roth, d. h. Nr. 1 => zum Beispiel Doktor Roth, das heißt Nummer eins
de Hauptstr. 5 in Ulm => Hauptstraße fünf in Ulm
es Fue en el siglo V. Los godos no. => Fue en el siglo cinco. | Los godos no.
hi डॉ. शर्मा => डॉक्टर शर्मा
"""
CASES = (DATES + TIMES + FRACTIONS + ORDINALS + MONEY + MEASURES + SHORT_FORMS).split("\n")


@pytest.mark.parametrize("case", [case for case in CASES if case])
def test_reading(case):
    language, rest = case.split(" ", 1)
    text, expected = rest.split(" => ")
    # A first sentence may be cut at a comma, so another goes before it.
    options = {"language": language, "languages": LANGUAGES, "sizes": SegmentSizes(300, 300, 4.0)}
    text = f"Ok!\n\n{text}"
    assert " | ".join(texts_of(text, **options)[1:]) == expected
    assert segments_of(*text, **options) == segments_of(text, **options)


@pytest.mark.parametrize(
    "sentences",
    [
        ["I love art.", "Mondays are for it."],
        ["Ask the prof.", "He knows."],
        ["I am 3.", "Mummy is thirty."],
        ["Take plan a.", "Come early."],
        ["We won the set.", "5 more to go."],
    ],
)
def test_the_short_forms_of_other_languages_leave_english_sentences_apart(sentences):
    assert len(texts_of(" ".join(sentences), languages=LANGUAGES)) == len(sentences)


@pytest.mark.parametrize(
    ("language", "number", "expected"),
    [("es", 40, "cuadragésimo"), ("fr", 80, "quatre-vingtième"), ("pt-pt", 3, "terceiro")],
)
def test_an_ordinal_that_the_markup_asks_for(language, number, expected):
    text = f'<say-as interpret-as="ordinal">{number}</say-as>'
    assert spoken(text, language=language, languages=LANGUAGES) == expected


@pytest.mark.parametrize("text", ["Vamos juntos al mar.", "Never mind.", "That is Bill's."])
def test_an_ordinary_sentence_does_not_wait_for_the_next(text):
    splitter = segmenter(languages=LANGUAGES)
    splitter.feed(f"{text} ")
    assert [segment.text for segment in drain(splitter)] == [text]


PIECES = """0 1 2 3 13 21 200 1984 000 1234567890123456 ٣ . , : / - ' ½ ⅒ ⅐ 1/2 º ª ° er e € $ MXN M mil Mio.
    km h % XIV I de am mai ene. taza Uhr p. m. z. B. EE. UU.""".split()  # noqa: SIM905


@pytest.mark.parametrize("language", TABLES)
@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.just(" "), min_size=4, max_size=30).map("".join))
def test_any_figures_become_words_however_they_are_fed(language, text):
    options = {"language": language, "languages": LANGUAGES}
    unread = r"[{}_]" if language == "hi" else r"[{}_\d]"  # Its engine reads Hindi's digits.
    assert not re.search(unread, spoken(text, **options))
    assert segments_of(*text, **options) == segments_of(text, **options)
