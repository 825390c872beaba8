"""Have Kokoro speak a few seconds in each built-in voice, as references for the cloning models.

    python -m tools.record_reference_voices [NAME ...]

It needs the extra `ja`. Given names, it records only those voices.
"""

import argparse
import json
import tempfile
from contextlib import closing

from sonorant.engines.interface import NamedVoice
from sonorant.engines.reference_voices import INDEX, clip_path
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.synthesizer import Synthesizer
from tests.support.serving import IsolatedSettings

# About six seconds each. Sopro wants five or more, and CosyVoice2 does worse on text that is much
# shorter than the transcript. They hold nothing to normalise, so models can take them as written.
SENTENCES = {
    "en": "After the rain had stopped, we opened the windows and listened to the birds singing "
    "in the old garden behind the house.",
    "zh": "雨停了以后，我们打开窗户，静静地听着鸟儿在房子后面的花园里唱歌。",
    "es": "Cuando dejó de llover, abrimos las ventanas y escuchamos a los pájaros que cantaban "
    "en el viejo jardín detrás de la casa.",
    "fr": "Quand la pluie a cessé, nous avons ouvert les fenêtres pour écouter les oiseaux qui "
    "chantaient dans le vieux jardin derrière la maison.",
    "hi": "बारिश रुकने के बाद हमने खिड़कियाँ खोलीं और घर के पीछे बगीचे में चिड़ियों का गाना सुना।",
    "it": "Quando ha smesso di piovere, abbiamo aperto le finestre per ascoltare gli uccelli "
    "che cantavano nel vecchio giardino.",
    "pt": "Quando a chuva parou, abrimos as janelas e ficamos ouvindo os pássaros que cantavam "
    "no velho jardim atrás da casa.",
    "ja": "雨がやんだあと、私たちは窓を開けて、庭で歌う鳥の声を静かに聞きました。",
}
SEED = 0
BITRATE = 48_000


def record(kokoro: Synthesizer, voice: NamedVoice) -> None:
    request = SpeechRequest(
        voice.name,
        language=voice.language,
        seed=SEED,
        format="opus",
        sample_rate=24_000,
        bitrate=BITRATE,
    )
    speech = kokoro.speak(request, sentence_for(voice))
    clip_path(voice.name).write_bytes(speech.whole())
    print(f"{voice.name:<10}{speech.seconds:.1f} s")


def sentence_for(voice: NamedVoice) -> str:
    return SENTENCES[voice.language.partition("-")[0]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    with tempfile.TemporaryDirectory() as no_stored_voices:
        settings = IsolatedSettings(voices=no_stored_voices, device="cpu", precision="fp32")
        with closing(Synthesizer.from_settings(settings)) as kokoro:
            kokoro.start(background_work=False)
            kokoro.wait_until_ready()
            voices = kokoro.voices.built_in()
            for voice in voices:
                if voice.name in names or not names:
                    record(kokoro, voice)
    index = {
        voice.name: {
            "description": voice.description,
            "language": voice.language,
            "transcript": sentence_for(voice),
        }
        for voice in voices
    }
    INDEX.write_text(json.dumps(index, ensure_ascii=False, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
