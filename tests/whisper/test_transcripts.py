from sonorant.engines.interface import Phrase, Transcript
from sonorant.engines.transcripts import joined, merged


def said(language, *phrases):
    return Transcript(joined(phrases), language, phrases)


def test_channels_are_merged_by_the_containers_time():
    left = said("en", Phrase("Hello.", 0, 1), Phrase("Is anybody at home?", 4, 6))
    right = said("fr", Phrase("Oui.", 2, 3, (Phrase("Oui.", 2.25, 3),)))
    both = merged([left, right, Transcript("", None, ())], start=5)
    assert (both.text, both.language) == ("Hello. Oui. Is anybody at home?", "en")
    assert both.phrases[1] == Phrase("Oui.", 7, 8, (Phrase("Oui.", 7.25, 8),))


def test_only_an_echo_is_left_out():
    near = said("en", Phrase("Hello.", 0, 1), Phrase("Your order will arrive on Monday.", 2, 5))
    echo, again = Phrase("order will arrive on monday", 2.5, 5), Phrase("Arrive on Monday?", 5, 7)
    far = said("en", Phrase("Hello.", 0.5, 1), echo, again)
    assert (
        merged([near, far]).text == "Hello. Hello. Your order will arrive on Monday. " + again.text
    )


def test_chinese_is_joined_without_spaces():
    phrases = [Phrase(text, 0, 1) for text in ("你好,", "世界。", "Good.", "Bye.")]
    assert joined(phrases) == "你好,世界。Good. Bye."
