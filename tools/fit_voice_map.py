"""Train the map from a recording to a Kokoro voice.

    python -m tools.fit_voice_map SPEECH SPEECHOCEAN WORK

SPEECH has one clip of about 14 s for each of many speakers, and SPEECHOCEAN is a copy of
speechocean762. The map is shown a few seconds of a speaker. The voice that it makes then says an
excerpt of them, and refinement's loss compares the two. Some of the recordings that it is shown
have added noise and echo, which the excerpt lacks, so that it learns to ignore them.

Every step is seeded. WORK keeps the alignments and a checkpoint, from which a run goes on.
"""

import argparse
import math
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from sonorant.engines.devices import pick_dtype
from sonorant.engines.kokoro.adapter import BLOCKS
from sonorant.engines.kokoro.analysis import BANDS
from sonorant.engines.kokoro.arithmetic import tune_for_gradients
from sonorant.engines.kokoro.matching.evidence import DETAILS
from sonorant.engines.kokoro.matching.loss import SPAN, Excerpt, speech_shares
from sonorant.engines.kokoro.matching.muon import Muon
from sonorant.engines.kokoro.matching.offsets import AdaptableNorms, adaptable_layers
from sonorant.engines.kokoro.matching.voice_map import (
    HEADS,
    SHIPPED,
    SPEAKER_BIASES,
    SPEAKER_WIDTH,
    VALUES,
    VoiceMap,
)
from sonorant.engines.kokoro.matching.wav2vec2 import load_wav2vec2
from sonorant.engines.kokoro.network.model import WIDTH, Network
from sonorant.engines.stepping import run_to_end
from tests.support.kokoro import load_pipeline
from tools.voice_map_data import (
    MAX_SPEED_CHANGE,
    Case,
    Tensors,
    anchors,
    feature_space,
    read_speakers,
    speaking_prosody,
)

HIDDEN = 256
KERNEL_SCALES = 0.04, 0.09
"""Each head's projection is the principal axes times this: a wide kernel, and a narrow one."""
KEPT_OFFSETS = 0.45
"""One set of offsets to the generator's norms is learned for all speakers. It takes up what real
recordings share, roughness included, so that the adapter need not. This part of it is shipped."""
GAIN_SCALE, GAIN_PENALTY = 3.0, 0.004
MIN_ROWS, MAX_ROWS, SPOILED_SHARE = 80, 300, 0.3
BATCH, POOL, STEPS_PER_CASE = 4, 128, 4
MATRIX_RATE, BIAS_RATE, OFFSET_RATE, WEIGHT_DECAY = 2e-3, 1e-3, 8e-3, 0.1
AVERAGING = 0.01
HOLD_OUT_EVERY, REPORT_EVERY = 20, 150


def initial_parameters(network: Network) -> Tensors:
    rng, made = torch.Generator().manual_seed(0), {}

    def layer(name: str, inputs: int, outputs: int, size: float = 1.0) -> None:
        made[f"{name}.weight"] = size * torch.randn(outputs, inputs, generator=rng) / inputs**0.5
        made[f"{name}.bias"] = torch.zeros(outputs)

    for name, inputs in ("encoder", WIDTH + BANDS + DETAILS), ("head", WIDTH + HEADS * VALUES):
        layer(f"{name}.input", inputs, HIDDEN)
        made[f"{name}.input.weight"][:, WIDTH:] *= 2  # These few inputs say who is speaking.
        for block in range(BLOCKS):
            layer(f"{name}.up{block}", HIDDEN, 2 * HIDDEN)
            layer(f"{name}.down{block}", HIDDEN, HIDDEN, 0.5)
    layer("encoder.output", HIDDEN, HEADS * (VALUES + 1) + SPEAKER_WIDTH, 0.2)
    layer("head.output", HIDDEN, WIDTH + BANDS, 0.0)
    for name in SPEAKER_BIASES:
        outputs = len(made[f"head.{name}.bias"])
        made[f"speaker.{name}"] = 0.03 * torch.randn(outputs, SPEAKER_WIDTH, generator=rng)
    channels = sum(layer.channels for layer in adaptable_layers(network))
    return made | {"offsets": torch.zeros(2, channels)}


def as_map(fixed: Tensors, parameters: Tensors, dtype: torch.dtype = torch.float32) -> VoiceMap:
    """With the perceptrons' weights in that type."""
    # Gains are in decibels, and so need larger weights than an optimiser would soon reach.
    scales = torch.cat([torch.ones(WIDTH), torch.full([BANDS], GAIN_SCALE)])
    output = {"head.output.weight": scales[:, None] * parameters["head.output.weight"]}
    tensors = fixed | parameters | output
    return VoiceMap({n: x.to(dtype) if n.endswith("weight") else x for n, x in tensors.items()})


def loss(voice_map: VoiceMap, case: Case, rng: torch.Generator) -> Tensor:
    """On an excerpt of the stretch that the map is shown."""
    spoil, shorten, place = torch.rand(3, generator=rng).tolist()
    start = int(torch.multinomial(speech_shares(case.comparison.example) ** 2, 1, generator=rng))
    evidence = case.spoiled if spoil < SPOILED_SHARE else case.clean
    rows = round(MIN_ROWS + shorten * (MAX_ROWS - MIN_ROWS))
    middle = 2 * start + SPAN + (place - 0.5) * 2 * (rows - SPAN)
    shown = (evidence.frames - middle).abs().argsort()[:rows]
    adapter = voice_map.adapter(evidence.select(shown))
    excerpt = Excerpt(case.network, case.features, case.comparison, start)
    rendered = excerpt.render(adapter, case.norms.moved(voice_map.tensors["offsets"]))
    gains_db = adapter(case.comparison.decoded[excerpt.rows])[:, WIDTH:]
    return excerpt.loss(rendered, rng) + GAIN_PENALTY * gains_db.square().mean()


def optimisers(parameters: Tensors) -> list[torch.optim.Optimizer]:
    layers = [x for name, x in parameters.items() if name != "offsets"]
    biases, matrices = ([x for x in layers if x.ndim == ndim] for ndim in (1, 2))
    groups = [{"params": biases}, {"params": [parameters["offsets"]], "lr": OFFSET_RATE}]
    return [
        Muon(matrices, MATRIX_RATE, momentum=0.95, iterations=5, weight_decay=WEIGHT_DECAY),
        torch.optim.AdamW(groups, BIAS_RATE, (0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True),
    ]


def set_gradients(fixed: Tensors, parameters: Tensors, batch: list[Case], step: int) -> None:
    rng = torch.Generator().manual_seed(step)
    with torch.enable_grad():
        voice_map = as_map(fixed, parameters, pick_dtype(torch.device("cpu"), "auto"))
        total = sum(loss(voice_map, case, rng) for case in batch)
        slopes = torch.autograd.grad(total, [*parameters.values()], materialize_grads=True)
    # Every step's gradient is given one length, so that a badly aligned excerpt cannot lead.
    norm = torch.nn.utils.get_total_norm(slopes)
    for leaf, slope in zip(parameters.values(), slopes, strict=True):
        leaf.grad = slope.div_(norm).contiguous() if norm.isfinite() else None


def cases(
    network: Network, voice_map: VoiceMap, speakers: list[Tensors]
) -> tuple[Callable[[int], Case], list[Case]]:
    """The cases to learn from, by number, and those of the speakers who are held out."""
    features, rng = load_wav2vec2(), torch.Generator().manual_seed(0)
    run_to_end(tune_for_gradients(features, network))
    fitting = [speaker for index, speaker in enumerate(speakers) if index % HOLD_OUT_EVERY]
    case_of = partial(Case.of, network, voice_map, features)
    held_out = [case_of(speaker, 1.0, rng) for speaker in speakers[::HOLD_OUT_EVERY]]
    order = torch.cat([torch.randperm(len(fitting), generator=rng) for _ in range(100)]).tolist()
    print(f"{len(fitting)} speakers are fitted on, and {len(held_out)} held out")

    # A case takes as long to make as an excerpt to learn from, so each stays for a while.
    @lru_cache(POOL + 32)
    def case(number: int) -> Case:
        rng = torch.Generator().manual_seed(number)
        speed = math.exp(MAX_SPEED_CHANGE * (2 * float(torch.rand(1, generator=rng)) - 1))
        return case_of(fitting[order[number]], speed, rng)

    return case, held_out


def fit(speech: Path, speechocean: Path, work: Path, steps: int) -> Tensors:
    pipeline, rng = load_pipeline(), torch.Generator()
    network = pipeline.network
    if not (path := work / "fixed.pt").exists():
        fixed = anchors(pipeline)
        torch.save(fixed | feature_space(pipeline, VoiceMap(fixed)), path)
    fixed = torch.load(path)
    speakers = read_speakers(pipeline, VoiceMap(fixed), speech, speechocean, work)
    case, held_out = cases(network, VoiceMap(fixed), list(speakers.values()))
    axes, parameters = fixed.pop("axes"), initial_parameters(network)
    fixed["projection"] = torch.stack([scale * axes for scale in KERNEL_SCALES])
    mean, done = {name: x.clone() for name, x in parameters.items()}, 0
    both = optimisers({name: x.requires_grad_() for name, x in parameters.items()})
    rates = [group["lr"] for each in both for group in each.param_groups]
    if (checkpoint := work / "checkpoint.pt").exists():
        done, saved, mean, states = torch.load(checkpoint)
        for name, x in parameters.items():
            x.copy_(saved[name])
        for optimiser, state in zip(both, states, strict=True):
            optimiser.load_state_dict(state)
    groups = [group for each in both for group in each.param_groups]
    for step in range(done, steps):
        first = step // STEPS_PER_CASE
        numbers = first + torch.randint(POOL, [BATCH], generator=rng.manual_seed(step))
        set_gradients(fixed, parameters, [*map(case, numbers.tolist())], step)
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * min((step + 1) / 20, 1, (1 - step / steps) / 0.4)
        for optimiser in both:
            optimiser.step()
        for name, x in parameters.items():
            mean[name].lerp_(x, max(AVERAGING, 1 / (step + 1)))
        if (step + 1) % REPORT_EVERY == 0:
            rng.manual_seed(0)
            scores = torch.tensor([loss(as_map(fixed, mean), x, rng) for x in held_out])
            print(f"step {step + 1}: held-out loss {scores.mean():.3f}", flush=True)
            state = step + 1, parameters, mean, [each.state_dict() for each in both]
            torch.save(state, unfinished := checkpoint.with_suffix(".partial"))
            unfinished.replace(checkpoint)
    return exported(network, fixed | speaking_prosody(pipeline), mean)


def exported(network: Network, fixed: Tensors, parameters: Tensors) -> Tensors:
    """What was learned is stored in float16, but for the offsets, which go into the anchors."""
    tensors = dict(as_map(fixed, parameters).tensors)
    tensors |= {name: tensors[name].half() for name in parameters}
    offsets, moved = KEPT_OFFSETS * tensors.pop("offsets").float(), []
    for timbre, norms in zip(fixed["anchors.timbre"], fixed["anchors.norms"], strict=True):
        adain = AdaptableNorms(network, network.adain(timbre, norms)).moved(offsets)
        moved.append(network.norms(adain))
    tensors["anchors.norms"] = torch.stack(moved)
    return {name: x.contiguous() for name, x in tensors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("speech", type=Path, help="a folder of real clips, FLAC or WAV")
    parser.add_argument("speechocean", type=Path, help="a copy of speechocean762")
    parser.add_argument("work", type=Path, help="a folder for the alignments and the checkpoint")
    parser.add_argument("--steps", type=int, default=3600)
    parser.add_argument("--output", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    tensors = fit(arguments.speech, arguments.speechocean, arguments.work, arguments.steps)
    save_file(tensors, arguments.output)


if __name__ == "__main__":
    main()
