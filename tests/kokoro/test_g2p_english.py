import re

import pytest

from sonorant.engines.catalogue import find_model
from sonorant.engines.kokoro.g2p.dictionary import Dictionary
from sonorant.engines.kokoro.g2p.homographs import Homographs
from sonorant.text.lexicon import Lexicon, lexicon_lines
from sonorant.text.segmenter import Segmenter
from sonorant.text.tokens import Override
from tests.text.reading import segments_of

KOKORO = find_model("kokoro")


def said(read, text, language="en"):
    """The phonemes of the word that has a star before it, or else of the whole text."""
    words = read(text.replace("*", ""), language)
    starred = [each for each, word in zip(words, text.split(), strict=True) if "*" in word]
    return "".join(starred or words).strip(" .,?!()")


@pytest.mark.parametrize(
    ("word", "american", "british"),
    [
        ("zero", "zˈɪɹO", "zˈɪəɹQ"),
        ("failure", "fˈAljəɹ", "fˈAljə"),
        ("husband", "hˈʌzbᵊnd", "hˈʌzbᵊnd"),
        ("jersey", "ʤˈɜɹzi", "ʤˈɜːzi"),
        ("resistance", "ɹəzˈɪstᵊns", "ɹɪzˈɪstᵊns"),
        ("explanation", "ˌɛksplənˈAʃən", "ˌɛksplənˈAʃᵊn"),
        ("camera roll", "kˈæməɹə ɹˈOl", "kˈaməɹə ɹˈQl"),
        ("Tucson", "tˈusˌɑn", "tˈuːsɒn"),
        ("Nike", "nˈIki", "nˈIki"),
        ("quinoa", "kˈinwˌɑ", "kˈiːnwɑː"),
        ("city", "sˈɪTi", "sˈɪti"),
        ("don’t", "dˈOnt", "dˈQnt"),
        ("ｆｉｓｈ", "fˈɪʃ", "fˈɪʃ"),
        ("Nguyễn", "wˈɪn", "wˈɪn"),
        ("Kṛṣṇa", "kɹˈɪʃnə", "kɹˈɪʃnə"),
        ("phở", "fˈʌ", "fˈɜː"),
        ("résumé", "ɹˈɛzəmˌA", "ɹˈɛzjʊmA"),
    ],
)
def test_words_come_from_the_dictionary(read, word, american, british):
    assert (said(read, word), said(read, word, "en-gb")) == (american, british)


@pytest.mark.parametrize(
    ("word", "american", "british"),
    [
        ("roses", "ɹˈOzᵻz", "ɹˈQzɪz"),
        ("cities", "sˈɪTiz", "sˈɪtiz"),
        ("hoped", "hˈOpt", "hˈQpt"),
        ("hopped", "hˈɑpt", "hˈɒpt"),
        ("tweeted", "twˈiTᵻd", "twˈiːtɪd"),
        ("marched", "mˈɑɹʧt", "mˈɑːʧt"),
        ("ranging", "ɹˈAnʤɪŋ", "ɹˈAnʤɪŋ"),
        ("hovering", "hˈʌvəɹɪŋ", "hˈɒvəɹɪŋ"),
        ("levied", "lˈɛvid", "lˈɛvid"),
        ("objected", "əbʤˈɛktᵻd", "əbʤˈɛktɪd"),
        ("vilest", "vˈIlᵻst", "vˈIlɪst"),
        ("walkin'", "wˈɔkɪn", "wˈɔːkɪn"),
        ("judge's", "ʤˈʌʤᵻz", "ʤˈʌʤɪz"),
        ("project's", "pɹˈɑʤˌɛkts", "pɹˈɒʤɛkts"),
        ("cat'll", "kˈæTᵊl", "kˈatᵊl"),
    ],
)
def test_inflections_are_derived(read, word, american, british):
    assert (said(read, word), said(read, word, "en-gb")) == (american, british)


@pytest.mark.parametrize(
    ("word", "american", "british"),
    [
        ("déjà vu", "dAʒˈɑ vˈu", "dˈAʒɑː vˈuː"),
        ("crème brûlée", "kɹˈɛm bɹulˈA", "kɹˈɛm bɹuːlˈA"),
        ("née", "nˈA", "nˈA"),
        ("flambéed", "flɑmbˈAd", "flɑːmbˈAd"),
        ("crudités", "kɹuditˈAz", "kɹuːdiːtˈAz"),
        ("mère", "mˈɛɹ", "mˈɛː"),
        ("soupçon", "supsˈɔn", "suːpsˈɔːn"),
        ("mañana", "mɑnjˈɑnə", "mɑːnjˈɑːnə"),
        ("*à la carte", "ɑ", "a"),
        ("belovèd", "bəlˈʌvɪd", "bɪlˈʌvɪd"),
        # The dictionary's word without the accents is kept where it fits them.
        ("café", "kæfˈA", "kˈafA"),
        ("façade", "fəsˈɑd", "fəsˈɑːd"),
        ("Zoë", "zˈOi", "zˈQi"),
    ],
)
def test_loanwords_sound_as_their_accents_say(read, word, american, british):
    assert (said(read, word), said(read, word, "en-gb")) == (american, british)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Torres", "tˈɔɹˌɛz"),
        ("Sean", "ʃˈɔn"),
        ("zorblat", "zˈɔɹblˌæt"),
        ("endeavoured", "əndˈɛvəɹd"),
        ("d'you", "dju"),
        ("ChatGPT", "ʧˈæt ʤˌipˌitˈi"),
        ("example.com", "ɪɡzˈæmpəl dˈɑt kˈɑm"),
        ("AT&T", "ˌAtˈi ˈænd tˈi"),
        ("re-tape", "ɹˌi tˈAp"),
        ("42", "fˈɔɹTi tˈu"),
        ("π", "pˈI"),
    ],
)
def test_words_that_the_dictionary_lacks(read, text, expected):
    assert said(read, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*the apple", "ði"),
        ("*the hour", "ði"),
        ("*the union", "ðə"),
        ("*the FBI", "ði"),
        ("*to go", "tə"),
        ("I want *to.", "tu"),
        ("Yes, you *can.", "kˈæn"),
        ("You *can go", "kæn"),
        ("*A cat sat", "ɐ"),
        ("*A U.S. court", "ɐ"),
        ("Once Upon *A Time", "ɐ"),
        ("plan *A is best", "ˈA"),
        ("seat twelve *A please", "ˈA"),
        ("*A B C", "ˈA"),
        ("*A M.", "ˈA"),
        ("an *I V drip", "ˈI"),
    ],
)
def test_function_words_depend_on_what_follows(read, text, expected):
    assert said(read, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He *read it aloud.", "ɹˈɛd"),
        ("I have *read it", "ɹˈɛd"),
        ("I will *read it", "ɹˈid"),
        ("made of *lead", "lˈɛd"),
        ("*lead", "lˈid"),
        ("My brother *lives in Paris.", "lˈɪvz"),
        ("*Use two eggs.", "jˈuz"),
        ("sea *bass", "bˈæs"),
        ("*Wind the clock.", "wˈInd"),
        ("I *used to smoke.", "jˈust"),
        ("It is *used to cut glass.", "jˈuzd"),
        ("a new *record this season", "ɹˈɛkəɹd"),
        ("*Record a memo", "ɹəkˈɔɹd"),
        ("a *record the band made", "ɹˈɛkəɹd"),
        ("She *records songs.", "ɹəkˈɔɹdz"),
        ("*Separate the eggs.", "sˈɛpəɹˌAt"),
        ("*Close the door", "klˈOz"),
        ("it was *close this time", "klˈOs"),
        ("*CLOSE THE DOOR", "klˈOz"),
    ],
)
def test_context_decides_a_homograph(read, text, expected):
    assert said(read, text) == expected


@pytest.mark.parametrize("british", [False, True])
def test_every_sense_that_the_network_knows_has_its_own_phonemes(british):
    dictionary = Dictionary(british=british)
    for word, senses in Homographs.load().senses.items():
        phonemes = dictionary.senses(word)
        assert phonemes.keys() == senses.keys(), word
        assert len(set(phonemes.values())) == len(senses), word


@pytest.mark.parametrize(
    "text",
    [
        "When I was ten, read was all I did, and I read the books by the door last night.",
        "The old man and his two tall sons stood very still at the bow of the ship all day long.",
        "My mother and my father and all of my many cousins and I read the news every morning.",
    ],
)
def test_live_text_is_cut_elsewhere_but_reads_the_same(phonemiser, text):
    def reading(pieces):
        segmenter = Segmenter(KOKORO.segment_sizes, KOKORO.languages, language="en")
        segments = []
        for piece in pieces:
            segmenter.feed(piece)
            segments += iter(segmenter.next_segment, None)
        segmenter.flush()
        segments += iter(segmenter.next_segment, None)
        words = [word for segment in segments for word in phonemiser.pronounce(segment)]
        return len(segments), words

    whole, live = reading([f"{text} Yes."]), reading(re.findall(r"\S+ ?", f"{text} Yes."))
    assert whole[0] < live[0] and whole[1] == live[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IT WAS COLD", "ˈɪt wˈʌz kˈOld"),
        ("GET US OUT", "ɡˈɛt ˈʌs ˈWt"),
        ("WHAT A DAY", "wˈʌt ɐ dˈA"),
        ("DON'T GO", "dˈOnt ɡˈO"),
        ("your *PIN", "pˈɪn"),
        ("MAX", "mˈæks"),
        ("NASA", "nˈæsə"),
        ("FLORP", "flˈɔɹp"),
        ("AWS,", "ˌAdˌʌbᵊljuˈɛs"),
        ("(AP)", "ˌApˈi"),
        ("CLI,", "sˌiˌɛlˈI"),
        ("CI/CD", "sˌiˈI sˌidˈi"),
        ("HTTPS", "ˌAʧtˌitˌipˌiˈɛs"),
        ("PDFs", "pˌidˌiˈɛfs"),
        ("the *IT team", "ˌItˈi"),
        ("THE *US ARMY", "jˌuˈɛs"),
        ("an *IV drip", "ˌIvˈi"),
        ("for *xi in x", "ˌɛksˈI"),
        ("Vol. *III", "θɹˈi"),
    ],
)
def test_capitals_are_words_or_letters(read, text, expected):
    assert said(read, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Shh", "ʃʃ"),
        ("Shhhhh", "ʃʃ"),
        ("Mmm", "mmm"),
        ("Mm-hmm", "əmhˈʌm"),
        ("Hmph", "hˈʌmf"),
        ("Brr", "bˈɜɹ"),
        ("Nooo", "nˈO"),
        ("th' captain", "ðə kˈæptᵊn"),
    ],
)
def test_interjections_are_sounds(read, text, expected):
    assert said(read, text) == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "W-what?", "wə wˌʌt"),
        ("en", "I *d-don't know", "də dˈOnt"),
        ("en", "a *g-g-ghost", "ɡə ɡə ɡˈOst"),
        ("en", "Th-thanks", "θə θˈæŋks"),
        ("en", "*I-I see", "I ˌI"),
        ("en-gb", "S-sorry", "sə sˈɒɹi"),
        ("es", "¿Q-qué?", "kə kˈe"),
        ("fr", "P-pardon", "pə paʁdˈɔ̃"),
        ("it", "C-cosa", "kə kˈɔza"),
        ("pt", "N-não", "nə nˈɐ̃ʊ̃"),
    ],
)
def test_a_stammer_is_the_first_sound_of_its_word(read, language, text, expected):
    assert said(read, text, language) == expected


@pytest.mark.parametrize("word", ["D-Day", "t-test", "S-shaped", "T-shirt", "re-read", "B-B"])
def test_a_letter_or_a_prefix_is_no_stammer(read, word):
    assert "ə " not in said(read, word)


def pronounced(phonemiser, text, **options):
    segments = segments_of(text, **options)
    pairs = (zip(each.words, phonemiser.pronounce(each), strict=True) for each in segments)
    return [(word.written, sound) for pair in pairs for word, sound in pair]


def test_only_words_that_nobody_gave_a_sound_are_guessed(phonemiser):
    text = "Zorblat met Torres, [Quorl](/kwɔːl/) and Vexil at 42 AWS sites, tweeting Glimp-like."
    lexicon = Lexicon({"Vexil": Override(respelling="vekzil")})
    words = pronounced(phonemiser, text, language="en", lexicon=lexicon)
    assert [written for written, sound in words if sound.guessed] == ["Zorblat", "Glimp-like."]


@pytest.mark.parametrize("language", ["en", "en-gb"])
def test_guesses_pasted_into_a_lexicon_sound_the_same(phonemiser, tmp_path, language):
    text = """“Daenerys,” said Yossarian to Kvothe's aunt (Eärendil), “the brûlée at zorblat.com is
        for ZORBLAT, Ngozi-Okonjo, Flutshore and Yawinga.” Then Kvothe left Москва
        for Quixx's."""
    before = pronounced(phonemiser, text, language=language)
    lines = lexicon_lines((written, sound.phonemes) for written, sound in before if sound.guessed)
    assert len(lines) >= 9
    (tmp_path / "names.txt").write_text("\n".join(lines), encoding="utf-8")
    lexicon = Lexicon.load(tmp_path / "names.txt")
    after = pronounced(phonemiser, text, language=language, lexicon=lexicon)
    assert [sound.phonemes for _, sound in after] == [sound.phonemes for _, sound in before]
    assert not any(sound.guessed for _, sound in after)
