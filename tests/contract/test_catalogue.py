import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from sonorant.engines import catalogue, hub
from sonorant.engines.catalogue import MODELS, find_model, load_recogniser
from sonorant.errors import ModelError, Unsupported
from sonorant.models.choice import served_models
from sonorant.settings import Settings

DUAL_AR = {"model_type": "dual_ar", "attention_qkv_bias": False}
HIGGS = "higgs-audio-v2"


@pytest.mark.parametrize(
    ("files", "config", "name"),
    [
        (["tokenizer.tiktoken"], DUAL_AR, "fish-speech-1.5"),
        (["tokenizer.json"], DUAL_AR, "fish-speech-1.4"),
        (["tokenizer.json"], DUAL_AR | {"attention_qkv_bias": True}, "fish-agent"),
        (["tokenizer.json", "onnx/model.onnx"], {}, "kokoro"),
        (["llm.pt"], {}, "cosyvoice2"),
        (["tokenizer.json", "model.safetensors"], {"model_type": "higgs_audio_v2"}, HIGGS),
    ],
)
def test_a_folder_is_recognised(tmp_path, files, config, name):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "config.json").write_text(json.dumps(config))
    for file in files:
        (tmp_path / file).touch()
    assert find_model(str(tmp_path)) == replace(find_model(name), source=tmp_path)


@pytest.mark.parametrize(
    ("config", "cause"),
    [(None, "No such file"), ("{", "not JSON"), ("[]", "not of"), ('{"model_type": 1}', "not of")],
)
def test_a_folder_of_something_else_is_refused(tmp_path, config, cause):
    (tmp_path / "tokenizer.json").touch()
    if config:
        (tmp_path / "config.json").write_text(config)
    with pytest.raises(ModelError, match=cause):
        find_model(str(tmp_path))


@pytest.mark.parametrize(
    ("repository", "name"),
    [
        *((model.source, model.name) for model in MODELS),
        ("funaudiollm/cosyvoice2-0.5b", "cosyvoice2"),
        ("hexgrad/Kokoro-82M", "kokoro"),
        ("bosonai/higgs-audio-v2-generation-3B-base", HIGGS),
    ],
)
def test_a_repository_id_names_its_model(repository, name):
    assert find_model(repository) is find_model(name)


def test_a_folder_comes_before_a_repository_of_the_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "FunAudioLLM/CosyVoice2-0.5B"
    folder.mkdir(parents=True)
    (folder / "llm.pt").touch()
    assert find_model("FunAudioLLM/CosyVoice2-0.5B").source.resolve() == folder


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("someone/fish-speech-1.5-welsh", "download its repository"),
        ("./s1", r"neither a folder nor a known model \(.*\)$"),
    ],
)
def test_the_name_of_a_model_that_does_not_run_here(name, message):
    with pytest.raises(ModelError, match=message):
        find_model(name)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["tokenizer.tiktoken", "model.pth", "codec.pth"], "is OpenAudio S1"),
        (["tokenizer.json", "model.safetensors.index.json", "codec.pth"], "Fish Audio S2"),
        (["tokenizer.json", "firefly-gan-vq-fsq-4x1024-42hz-generator.pth"], "1.2 or older"),
        (["llm.pt", "hift.pt", "cosyvoice3.yaml"], "is CosyVoice3"),
        (["llm.pt", "hift.pt", "speech_tokenizer_v1.onnx"], "is CosyVoice 1"),
        (["kokoro-v1_0.pth", "config.json"], "reads its ONNX export: use --model kokoro"),
    ],
)
def test_the_folder_of_a_model_that_does_not_run_here(tmp_path, files, message):
    for file in files:
        (tmp_path / file).touch()
    with pytest.raises(ModelError, match=message):
        find_model(str(tmp_path))


def test_downloads_are_pinned_to_a_commit(monkeypatch):
    monkeypatch.setattr(catalogue, "import_module", lambda _: SimpleNamespace(load=lambda it: it))
    whisper = load_recogniser(Settings.model_fields["asr_model"].default, "cpu")
    # No commit of the Agent's repository is known.
    for each in (whisper, *(model for model in MODELS if model.name != "fish-agent")):
        assert re.fullmatch("[0-9a-f]{40}", each.revision)
    assert load_recogniser("openai/whisper-small", "cpu").revision is None


def test_an_option_that_the_model_cannot_take_is_refused():
    with pytest.raises(Unsupported, match=r"kokoro cannot take --quantize.*fish-speech-1\.5"):
        served_models(Settings(quantize="int8"))
    with pytest.raises(Unsupported, match="it takes auto, fp32, bf16"):
        served_models(Settings(model="fish-agent", precision="int16"))
    assert served_models(Settings(model="kokoro,fish-agent", precision="int16", quantize="int8"))


@pytest.mark.parametrize("cached", [None, "a file"])
def test_the_terms_are_shown_before_a_download(monkeypatch, caplog, cached):
    module = SimpleNamespace(load=lambda options: (options, caplog.text))
    monkeypatch.setattr(catalogue, "import_module", lambda name: module)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: cached)
    options, shown = find_model("fish-speech-1.4").load("cpu", "auto", False, "int8")
    assert (options.model, options.quantize) == ("fish-speech-1.4", "int8")
    assert ("no commercial use" in shown) == (not cached)
