"""Our torch modules against ONNX Runtime on the same file, and each arithmetic against fp32."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode

from sonorant.audio.clip import Clip
from sonorant.engines import devices
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import Reference, Speak
from sonorant.engines.kernels import load_kernels
from sonorant.engines.kokoro import streaming
from sonorant.engines.kokoro.analysis import decibels, mel_power
from sonorant.engines.kokoro.arithmetic import tune
from sonorant.engines.kokoro.checkpoint import load_network
from sonorant.engines.kokoro.network import generator
from sonorant.engines.kokoro.network.generator import source_stft
from sonorant.engines.kokoro.network.layers import AdaINCache
from sonorant.engines.kokoro.network.model import RenderStream
from sonorant.engines.kokoro.pipeline import PhonemeChunk
from sonorant.engines.kokoro.prosody import F0Transform, predict, round_durations
from sonorant.engines.kokoro.voices import built_in_styles
from sonorant.engines.nn.conv import StreamState
from sonorant.engines.stepping import run_to_end
from sonorant.errors import ModelError
from tests.kokoro.measures import decibels_apart
from tests.support.driving import Driven, prepared

PHONEMES = "ðə kwˈɪk bɹˈWn fˈɑks ʤˈʌmps."
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def style():
    return built_in_styles()["heron"][1]


@pytest.fixture(scope="module")
def ids(pipeline):
    return PhonemeChunk(PHONEMES).ids(pipeline.vocabulary)


@pytest.fixture(scope="module")
def network(options):
    return load_network(options)


@pytest.fixture(scope="module")
def inputs(network, ids, style):
    prediction = run_to_end(predict(network, ids, style.prosody))
    return prediction.decoder_input(network, F0Transform(), torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def oracle(options, ids, style):
    """ONNX Runtime's waveform, and the source spectra that it made it from."""
    model = onnx.load(fetch_file(options, "onnx/model.onnx"))
    node = next(node for node in model.graph.node if node.name.endswith("noise_convs.1/Conv"))
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(node.input[0]))
    feeds = {
        "input_ids": np.array([ids]),
        "style": torch.cat([style.timbre, style.prosody])[None].numpy(),
        "speed": np.ones(1, np.float32),
    }
    waveform, spectra = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    return torch.tensor(waveform).flatten(), torch.tensor(spectra[0].T)


def render(network, inputs, style):
    return network.render(inputs, range(len(inputs)), AdaINCache(style.timbre))


def test_speech_has_the_oracles_length_and_spectrum(network, inputs, style, oracle):
    ours = render(network, inputs, style)
    assert ours.shape == oracle[0].shape
    assert decibels_apart(ours, oracle[0]) < 1


def test_given_its_source_the_waveform_is_the_oracles(network, inputs, style, oracle, monkeypatch):
    # The export leaves out the source's noise, so the phases of its empty bins are rounding errors.
    waveform, spectra = oracle
    monkeypatch.setattr(generator, "source_stft", lambda source, state: spectra)
    # The first hops differ: the export normalises its overlap-add only there.
    assert (render(network, inputs, style) - waveform)[20:].abs().max() < 1e-3


def test_the_source_has_the_oracles_harmonics(inputs, oracle):
    theirs = oracle[1][:-1]
    ours = source_stft(inputs.source, StreamState(last=True))[:-1]
    voiced = (inputs.f0 > 60).repeat_interleave(60)
    assert theirs[voiced, :11].std() > 0.1
    assert (ours - theirs)[voiced, :11].abs().mean() < 0.01


class RefuseFloat64OnMps(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        if isinstance(result, torch.Tensor):
            assert (result.device.type, result.dtype) != ("mps", torch.float64), function
        return result


def test_the_sources_phase_needs_no_float64_on_mps():
    # Fake tensors have a device, a type and a shape but no data, so this needs no Mac.
    with FakeTensorMode(), RefuseFloat64OnMps():
        phase = generator._phase(torch.empty(4, device="mps"))
    assert (phase.device.type, phase.dtype, phase.shape) == ("mps", torch.float32, (4, 300))


@pytest.fixture(scope="module")
def whole(network, inputs, style):
    """The samples of one pass in plain fp32, and the statistics that it fixed."""
    adain = AdaINCache(style.timbre)
    return network.render(inputs, range(len(inputs)), adain), adain


@pytest.mark.parametrize("size", [7, 40])
def test_windows_join_into_the_whole(network, inputs, whole, size):
    frames = range(len(inputs))
    stream = RenderStream(network, inputs, frames, whole[1])
    joined = torch.cat(
        [run_to_end(stream.read(stop)) for stop in (*frames[size::size], frames.stop)]
    )
    assert (joined - whole[0]).abs().max() < 1e-4


def test_a_fixed_excitation_gives_what_a_streamed_one_does(network, inputs, whole):
    part, adain = inputs.select(torch.arange(24, 36)), whole[1]
    excite = network.generator.fixed_excitation(part.source, adain)
    features, state = network.decode(part, adain), StreamState(last=True)
    samples = run_to_end(network.generator.steps(features, excite, adain, state))
    assert (samples - network.render(part, range(12), adain)).abs().max() < 1e-4


def test_an_adapter_is_given_each_row_of_the_generators_input_once(network, inputs, whole):
    energies = []

    def adapt(features, energy):
        assert len(features) == len(energy)
        energies.append(energy)
        return features.flip(1)

    stream = RenderStream(network, inputs, range(20, 32), whole[1], adapt)
    samples = torch.cat([run_to_end(stream.read(stop)) for stop in (22, 32)])
    assert torch.equal(torch.cat(energies)[stream.margin_rows :][:24], inputs.energy[40:64])
    assert decibels_apart(samples, whole[0].view(len(inputs), -1)[20:32]) > 3


def test_no_row_of_a_window_is_computed_again_for_the_next(network, inputs, whole, monkeypatch):
    rows = []
    for conv in (network.decoder.encode.conv1, network.generator.first.blocks[2].convs1[0]):
        monkeypatch.setattr(
            conv, "kernel", lambda *call, conv=conv: rows.append(call[-1]) or conv.plain(*call)
        )
    stream = RenderStream(network, inputs, range(len(inputs)), whole[1])
    for stop in (10, 30, len(inputs)):
        run_to_end(stream.read(stop))
    assert (sum(rows[0::2]), sum(rows[1::2])) == (len(inputs), 20 * len(inputs))


def test_a_cloned_voices_blocks_join_into_one_pass(engine, pipeline, network, whole, monkeypatch):
    voice = prepared(engine, Reference(Clip(whole[0].numpy(), 22_000), ()))
    monkeypatch.setattr(engine, "_pipeline", replace(pipeline, network=network))
    blocks = Driven(engine, Speak(voice, seed=0), "Hello, all of you.").finish()
    monkeypatch.setattr(streaming, "SLOW_FIRST_WINDOWS", (1000,))
    one_pass = Driven(engine, Speak(voice, seed=0), "Hello, all of you.").finish()
    assert len(blocks.blocks) > len(one_pass.blocks) == 1
    assert np.abs(blocks.samples - one_pass.samples).max() < 1e-3 < one_pass.samples.std() / 20


def test_no_sound_is_lost_by_ending_where_the_energy_does(engine, monkeypatch):
    job = Speak(prepared(engine), seed=0), "She took the sixth book. Was it this?"
    ends, until_silence = [], streaming._until_silence

    def whole_range(frames, *rest):
        ends.append(frames.stop - until_silence(frames, *rest).stop)
        return frames

    ours = Driven(engine, *job).finish().samples
    monkeypatch.setattr(streaming, "_until_silence", whole_range)
    expected = Driven(engine, *job).finish().samples
    assert min(ends) > 5 and abs(len(ours) - len(expected)) < 240
    assert np.abs(ours).sum() == pytest.approx(np.abs(expected).sum(), rel=0.01)


def test_without_kernels_the_windows_keep_ahead_of_a_player():
    """Frames of the first window are trimmed or held back, and any may grow to be the last."""
    first, *later = *streaming.SLOW_FIRST_WINDOWS, streaming.WINDOW
    buffered = first - 8
    for size in later:
        assert 0.7 * (size + 12) <= buffered
        buffered += 0.3 * size


def test_a_range_from_the_middle_is_that_part_of_the_whole_but_for_its_ends(network, inputs, whole):
    part = network.render(inputs, range(20, 32), whole[1]).view(12, -1)
    assert (part[2:-2] - whole[0].view(len(inputs), -1)[22:30]).abs().max() < 1e-4


@pytest.mark.parametrize(
    ("precision", "limit"), [("fp32", 0.01), ("int16", 0.1), ("int8", 0.4), ("bf16", 0.4)]
)
def test_each_arithmetic_stays_near_plain_fp32(
    options, inputs, ids, style, whole, precision, limit, monkeypatch
):
    # Every variant has the 8-bit arithmetic, though the server refuses it where it is slow.
    kernels, _ = load_kernels()
    kernels.has_int8 = True
    monkeypatch.setattr(devices, "load_kernels", lambda find_fault: (kernels, None))
    tuned = load_network(options)
    tune(tuned, CPU, replace(options, precision=precision))
    assert 0 < decibels_apart(whole[0], render(tuned, inputs, style)) < limit
    assert len(run_to_end(predict(tuned, ids, style.prosody)).text) == pytest.approx(
        len(inputs), abs=2
    )


def test_a_second_start_packs_no_weights(options, pipeline, ids, monkeypatch):
    kernels, _ = load_kernels()
    monkeypatch.setattr(kernels, "pack_conv", None)
    monkeypatch.setattr(devices, "load_kernels", lambda find_fault: (kernels, None))
    tune(tuned := load_network(options), CPU, options)
    tokens = torch.tensor(ids)
    assert torch.equal(tuned.albert(tokens), pipeline.network.albert(tokens))


@pytest.mark.parametrize("count", [13, 70])
def test_pl_bert_in_one_call_matches_its_layers(options, network, ids, count):
    tuned, tokens = load_network(options), torch.tensor((3 * ids)[:count])
    tune(tuned, CPU, replace(options, precision="int16"))
    expected = network.albert(tokens)
    assert 0 < (tuned.albert(tokens) - expected).norm() < 0.01 * expected.norm()


def test_the_kernels_give_torchs_gradient_for_every_norm(network, pipeline, inputs, whole):
    def gradients(model):
        affines = [torch.stack(whole[1].affines[layer]) for layer in network.timbre_layers]
        affines = [each.requires_grad_() for each in affines]
        with torch.enable_grad():
            adain = AdaINCache(
                None, dict(zip(model.timbre_layers, map(tuple, affines), strict=True))
            )
            samples = model.render(inputs.select(torch.arange(24, 36)), range(12), adain)
            return torch.autograd.grad(decibels(mel_power(samples) + 1e-4).mean(), affines)

    for ours, expected in zip(gradients(pipeline.network), gradients(network), strict=True):
        assert torch.cosine_similarity(ours.flatten(), expected.flatten(), 0) > 0.95


def test_without_the_kernels_it_falls_back_and_says_so(options, monkeypatch, caplog):
    monkeypatch.setenv("SONORANT_KERNELS", "no-such-variant")
    assert tune(load_network(options), CPU, options) in ("bf16", "fp32")
    assert "without the native kernels: SONORANT_KERNELS" in caplog.text
    with pytest.raises(ModelError, match="int16 is not available: SONORANT_KERNELS"):
        tune(load_network(options), CPU, replace(options, precision="int16"))


@pytest.mark.parametrize("speed", [0.6, 0.9, 1.1, 1.5])
def test_rounded_durations_keep_to_the_speed(speed):
    durations = 1 + 3 * torch.rand(100, generator=torch.Generator().manual_seed(0)) ** 2
    usual, changed = (round_durations(durations, one)[1:-1].sum() for one in (1, speed))
    assert float(usual / changed) == pytest.approx(speed, rel=0.02)
