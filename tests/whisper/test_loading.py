import pytest
import torch
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import WhisperConfig, WhisperForConditionalGeneration

from sonorant.engines import hub
from sonorant.engines.interface import LoadOptions
from sonorant.engines.stepping import run_to_end
from sonorant.engines.whisper import checkpoint, load
from sonorant.engines.whisper.languages import LanguageTracker
from sonorant.engines.whisper.vocabulary import Vocabulary
from sonorant.errors import InvalidInput, ModelError, Unsupported


def test_a_cached_model_loads_quietly_without_the_hub(base_folder, monkeypatch, capfd):
    download = checkpoint.snapshot_download

    def offline(*arguments, **options):
        assert options.get("local_files_only")
        return download(*arguments, **options)

    monkeypatch.setattr(checkpoint, "snapshot_download", offline)
    load(LoadOptions("openai/whisper-base"))
    assert capfd.readouterr() == ("", "")


def test_a_hub_that_does_not_answer_is_not_asked_for_the_files(monkeypatch):
    def not_cached(*_, local_files_only=False, **__):
        assert local_files_only
        raise LocalEntryNotFoundError("not cached")

    monkeypatch.setattr(checkpoint, "snapshot_download", not_cached)
    monkeypatch.setattr(hub, "_why_unreachable", lambda _: "timed out")
    with pytest.raises(ModelError, match="the hub cannot be reached"):
        load(LoadOptions("openai/whisper-base"))


def test_sharded_half_precision_weights(tmp_path):
    config = WhisperConfig(d_model=12, encoder_layers=1, decoder_layers=1, num_mel_bins=128)
    original = WhisperForConditionalGeneration(config).half()
    original.save_pretrained(tmp_path, max_shard_size="1MB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    read = checkpoint.read_model(tmp_path, torch.device("cpu")).state_dict()
    for name, weight in original.state_dict().items():
        torch.testing.assert_close(read[name], weight.float())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", b"a download that was cut", "header"),
        ("config.json", b'{"model_type": "bert"}', "'bert' model"),
    ],
)
def test_a_bad_folder_is_a_model_error(base_folder, tmp_path, name, content, cause):
    for file in base_folder.iterdir():
        if file.name != name:
            (tmp_path / file.name).symlink_to(file)
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        load(LoadOptions(str(tmp_path)))


def test_a_missing_folder_is_a_model_error(tmp_path):
    with pytest.raises(ModelError, match="no such folder"):
        load(LoadOptions(str(tmp_path / "absent")))


@pytest.mark.parametrize(
    ("name", "code"),
    [(None, None), ("", None), ("AUTO", None), ("en-US", "en"), (" English ", "en"),
     ("zh_CN", "zh"), ("mandarin", "zh"), ("nb-NO", "no")],
)  # fmt: skip
def test_language_names(vocabulary, name, code):
    assert vocabulary.language_code(name) == code


@pytest.mark.parametrize("name", ["klingon", "<|en|>", "translate"])
def test_an_unknown_language_is_refused(vocabulary, name):
    with pytest.raises(InvalidInput, match="unknown language"):
        vocabulary.language_code(name)


def test_an_english_only_model_takes_no_language_token(base_folder):
    english = Vocabulary(base_folder, size=51_864)
    assert run_to_end(LanguageTracker(english, ()).detect(None, None)) == "en"
    assert english.language_code("en") == "en"
    assert english.prompt("en") == []
    with pytest.raises(Unsupported, match="French"):
        english.language_code("fr")
