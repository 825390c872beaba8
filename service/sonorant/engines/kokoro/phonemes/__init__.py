"""Text to the phonemes that Kokoro was trained on."""

from sonorant.engines.kokoro.phonemes.phonemiser import Phonemiser

__all__ = ["Phonemiser"]
