"""Make Kokoro's built-in voices.

    python -m tools.choose_voices STOCK_VOICES [NAME ...] [--candidates N]

Each candidate is a random point between four stock styles, pushed off their plane, and near none of
them. Of the two that DNSMOS likes best, the one that Whisper understands better is kept.
Given names, it makes only those voices and leaves the others as they are.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from sonorant.audio.clip import Clip
from sonorant.engines.interface import Audio
from sonorant.engines.kokoro.network.generator import SAMPLE_RATE
from sonorant.engines.kokoro.pipeline import Pipeline
from sonorant.engines.kokoro.streaming import SpeechRenderer, calibrate
from sonorant.engines.kokoro.voices import DATA, TYPICAL_LENGTH, Style
from sonorant.engines.stepping import run_to_end
from tests.support import spelling
from tests.support.judges import WordJudge, quality
from tests.support.kokoro import SENTENCES, load_pipeline, segment, stock_styles

VOICES = {
    "wren": ("American woman", "af_heart af_bella af_sarah af_aoede"),
    "linnet": ("American woman, lower", "af_kore af_nova af_alloy af_sky"),
    "robin": ("American woman, brisker", "af_jessica af_river af_aoede af_sarah"),
    "heron": ("American man", "am_michael am_fenrir am_puck am_echo"),
    "osprey": ("American man, lower", "am_onyx am_adam am_echo am_michael"),
    "finch": ("American man, brisker", "am_liam am_eric am_puck am_fenrir"),
    "plover": ("British woman", "bf_emma bf_isabella bf_alice bf_lily"),
    "rook": ("British man", "bm_george bm_fable bm_lewis bm_daniel"),
    "oriole": ("Mandarin woman", "zf_xiaoxiao zf_xiaoyi zf_xiaobei zf_xiaoni"),
    "crane": ("Mandarin man", "zm_yunjian zm_yunxi zm_yunyang zm_yunxia"),
    # Most of these have fewer than four native styles. The natives come first, and count most.
    "avocet": ("Spanish woman", "ef_dora if_sara ff_siwis af_aoede"),
    "kestrel": ("Spanish man", "em_alex im_nicola em_santa am_echo"),
    "pipit": ("French woman", "ff_siwis if_sara ef_dora bf_emma"),
    "myna": ("Hindi woman", "hf_alpha hf_beta if_sara ef_dora"),
    "bulbul": ("Hindi man", "hm_omega hm_psi im_nicola em_alex"),
    "serin": ("Italian woman", "if_sara ef_dora ff_siwis af_aoede"),
    "hoopoe": ("Italian man", "im_nicola em_alex em_santa am_echo"),
    "tanager": ("Brazilian woman", "pf_dora if_sara ff_siwis af_aoede"),
    "toucan": ("Brazilian man", "pm_alex im_nicola pm_santa am_echo"),
    "egret": ("Japanese woman", "jf_alpha jf_gongitsune jf_nezumi jf_tebukuro"),
    "shrike": ("Japanese man", "jm_kumo zm_yunyang im_nicola hm_omega"),
}
LANGUAGES = {
    "a": "en", "b": "en-gb", "z": "zh", "e": "es", "f": "fr", "h": "hi", "i": "it", "p": "pt",
    "j": "ja",
}  # fmt: skip
"""By the first letter of a stock voice's name."""
TEXTS = {
    "en": SENTENCES[:2],
    "zh": ["窗外的雨越下越大，孩子们只好留在教室里看书。", "请把桌子上的那封信交给门口的邮递员。"],
    "es": [
        "El jardinero guardó las herramientas bajo la lluvia.",
        "¿Quién dejó el reloj en la silla?",
    ],
    "fr": [
        "Le jardinier a rangé ses outils sous un vieux pont.",
        "Qui a laissé du pain brun ici ?",
    ],
    "hi": ["माली ने बारिश से पहले सारे औज़ार अंदर रख दिए।", "कुर्सी पर यह घड़ी किसने छोड़ी?"],
    "it": [
        "Il giardiniere ha raccolto gli attrezzi sotto la pioggia.",
        "Chi ha lasciato qui lo zaino?",
    ],
    "pt": [
        "O jardineiro guardou as ferramentas antes da chuva.",
        "Quem deixou o pão na cozinha velha?",
    ],
    "ja": ["庭の道具を雨が降る前に片付けました。", "椅子の上に時計を置いたのは誰ですか？"],
}
CANDIDATES, FINALISTS = 5, 2
LARGEST_SHARE = 0.45
NUDGE = 0.02


def prosody_offsets(stock: dict[str, Style]) -> dict[str, torch.Tensor]:
    english, mandarin = (
        torch.stack([style.prosody for name, style in stock.items() if name[0] in kinds]).mean(0)
        for kinds in ("ab", "z")
    )
    typical = english[TYPICAL_LENGTH - 1]
    by_length = (english - typical).half()
    return {"by_length": by_length, "mandarin": mandarin[TYPICAL_LENGTH - 1] - typical}


def candidate(anchors: list[Style], rng: np.random.Generator, *, ranked: bool) -> Style:
    """If `ranked`, each anchor has a larger share than the next."""
    while (shares := rng.dirichlet([2.0] * len(anchors))).max() > LARGEST_SHARE:
        pass
    if ranked:
        shares = np.sort(shares)[::-1]
    points = np.stack([[one.timbre, one.prosody_for(TYPICAL_LENGTH)] for one in anchors], -1)
    point = (points @ shares + rng.normal(0, NUDGE, points.shape[:2])).round(4)
    timbre, prosody = torch.tensor(point, dtype=torch.float32)
    return Style(timbre, prosody, anchors[0].british)


def read_aloud(pipeline: Pipeline, style: Style, texts: list[str], language: str) -> Clip:
    renderer = SpeechRenderer(pipeline, run_to_end(calibrate(pipeline, style)), seed=0)
    steps = [step for text in texts for step in renderer.speak(segment(text, language))]
    events = [event for step in steps for event in step]
    return Clip(np.concatenate([e.samples for e in events if isinstance(e, Audio)]), SAMPLE_RATE)


def error_rate(judge: WordJudge, clip: Clip, text: str, language: str) -> float:
    if language == "en":
        return judge.error_rate([clip], [text])
    return spelling.error_rate([text], judge.transcribe([clip], language), language)


def choose(pipeline: Pipeline, judge: WordJudge, candidates: list[Style], language: str) -> Style:
    texts = TEXTS[language]
    clips = [read_aloud(pipeline, style, texts, language) for style in candidates]
    scores = [quality(clip) for clip in clips]
    finalists = np.argsort(scores)[::-1][:FINALISTS]
    errors = {i: error_rate(judge, clips[i], " ".join(texts), language) for i in finalists}
    best = min(errors, key=errors.__getitem__)
    print(f"DNSMOS {scores[best]:.2f}, {errors[best]:.1f}% errors", flush=True)
    return candidates[best]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("stock", type=Path, help="a folder of Kokoro's stock voice files")
    parser.add_argument("names", nargs="*", help="the voices to make; all of them by default")
    parser.add_argument("--candidates", type=int, default=CANDIDATES, help="hear only so many")
    arguments = parser.parse_args()
    stock = stock_styles(arguments.stock)
    offsets = prosody_offsets(stock)
    save_file(offsets, DATA / "prosody_offsets.safetensors")
    pipeline, judge, rng = load_pipeline(), WordJudge(), np.random.default_rng(0)
    entries = json.loads((DATA / "voices.json").read_bytes())
    for name, (description, stock_names) in VOICES.items():
        anchors = stock_names.split()
        styles, language = [stock[anchor] for anchor in anchors], LANGUAGES[anchors[0][0]]
        ranked = len({anchor[0] for anchor in anchors}) > 1
        # Drawn for every voice, so that one's candidates do not depend on which others are made.
        candidates = [candidate(styles, rng, ranked=ranked) for _ in range(CANDIDATES)]
        if arguments.names and name not in arguments.names:
            continue
        print(name, end=": ")
        if language == "zh":  # The offset is added back whenever they speak Mandarin.
            candidates = [replace(c, prosody=c.prosody - offsets["mandarin"]) for c in candidates]
        style = choose(pipeline, judge, candidates[: arguments.candidates], language[:2])
        numbers = {key: x.astype(float).round(4).tolist() for key, x in style.to_data().items()}
        entries[name] = {"description": description, "language": language, **numbers}
    lines = [f'"{name}": {json.dumps(entries[name])}' for name in VOICES if name in entries]
    (DATA / "voices.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
