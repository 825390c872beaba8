"""Whatever is wrong with a checkpoint, the user gets one message that names it."""

import json
import shutil

import httpx
import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError

from sonorant.engines import hub
from sonorant.engines.catalogue import find_model
from sonorant.engines.fish.codec import FILE_NAME
from sonorant.engines.interface import Speak
from sonorant.errors import ModelError
from tests.support.driving import audio_in, load, run
from tests.support.fish.small_checkpoint import VARIANTS, save_small_checkpoint
from tests.support.fish.small_engine import small_engine, voice_of

FILES = ["config.json", "special_tokens.json", "model.pth", FILE_NAME]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    return {name: save_small_checkpoint(tmp_path_factory.mktemp("fish"), name) for name in VARIANTS}


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals["1.5"], tmp_path / "fish")


def refusal(folder):
    with pytest.raises(ModelError) as caught:
        load(folder)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", FILES[:-1])
def test_a_missing_file(folder, name):
    (folder / name).unlink()
    assert f"has no {name}" in refusal(folder)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    ("variant", "name"),
    [*(("1.5", name) for name in [*FILES, "tokenizer.tiktoken"]), ("1.4", "tokenizer.json")],
)
def test_a_truncated_file(originals, tmp_path, variant, name, share):
    folder = shutil.copytree(originals[variant], tmp_path / "fish")
    data = (folder / name).read_bytes()
    (folder / name).write_bytes(data[: int(share * len(data))])
    assert name in refusal(folder)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "naive"}, "model_type: Input should be 'dual_ar'"),
        ({"share_codebook_embeddings": False}, "share_codebook_embeddings"),
        ({"scale_codebook_embeddings": True}, "scale_codebook_embeddings"),
        ({"attention_qk_norm": True}, "attention_qk_norm"),
        ({"num_codebooks": 4}, "num_codebooks"),
        ({"n_head": 5}, "heads do not divide"),
        ({"vocab_size": 1000}, "allows 1000"),
        ({"n_layer": 3}, "has no layers.2."),
        ({"n_layer": 1}, "unexpected layers.1.attention.wo.weight, among 7"),
        ({"tie_word_embeddings": True}, "unexpected output.weight"),
        ({"intermediate_size": 128}, "has the shape (96, 64), not (128, 64)"),
    ],
)
def test_a_config_of_another_model(folder, changes, words):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    assert words in refusal(folder)


def test_weights_of_another_kind(folder):
    path = folder / "model.pth"
    tensors = torch.load(path)
    torch.save(tensors | {"output.weight": tensors["output.weight"].to(torch.int8)}, path)
    assert "already quantised" in refusal(folder)
    torch.save([1, 2], path)
    assert "not a table of tensors" in refusal(folder)
    shutil.copy(folder / FILE_NAME, path)
    assert "has no embeddings.weight" in refusal(folder)


def test_a_tokenizer_without_the_control_tokens(folder):
    path = folder / "special_tokens.json"
    path.write_text(path.read_text().replace("<|voice|>", "<|other|>"))
    assert "has no <|voice|>" in refusal(folder)


def test_code_in_a_checkpoint_is_not_run(folder, tmp_path):
    class Touching:
        def __reduce__(self):
            return shutil.copy, (str(folder / "config.json"), str(tmp_path / "ran"))

    torch.save({"weight": Touching()}, folder / "model.pth")
    assert "not a file of tensors" in refusal(folder)
    assert not (tmp_path / "ran").exists()


def test_a_fine_tuning_runs_wrappers_are_taken_off(folder):
    tensors = {f"model.{name}": value for name, value in torch.load(folder / "model.pth").items()}
    torch.save({"state_dict": tensors, "epoch": 3}, folder / "model.pth")
    heard = [
        audio_in(run(e, Speak(voice_of(e, ()), 1), "Hi.")) for e in (load(folder), small_engine())
    ]
    assert np.array_equal(*heard)


@pytest.fixture
def use_hub(monkeypatch):
    monkeypatch.setattr(hub, "require_hub", lambda: None)
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_, **__: None)
    return lambda download: monkeypatch.setattr(hub, "hf_hub_download", download)


def test_a_gated_repository(use_hub):
    def download(*_, **__):
        request = httpx.Request("GET", "http://127.0.0.1/")
        raise GatedRepoError("401 Client Error.", response=httpx.Response(401, request=request))

    use_hub(download)
    with pytest.raises(
        ModelError, match=r"fish-speech-1\.5 is gated: accept its terms .* HF_TOKEN"
    ):
        find_model("fish-speech-1.5").load("cpu", "fp32", False)


def test_the_agent_downloads_the_codec_of_14(use_hub, originals):
    asked, revisions = {}, {}

    def download(repository, name, revision):
        asked[name], revisions[repository] = repository, revision
        return originals["agent"] / name

    use_hub(download)
    assert find_model("fish-agent").load("cpu", "fp32", False).model.chat_head
    assert asked.pop(FILE_NAME) == "fishaudio/fish-speech-1.4"
    assert revisions["fishaudio/fish-speech-1.4"] == find_model("fish-speech-1.4").revision
    assert asked == dict.fromkeys(
        ["config.json", "tokenizer.json", "model.pth"], "fishaudio/fish-agent-v0.1-3b"
    )


def test_a_fine_tuned_folder_borrows_its_codec(use_hub, originals, folder):
    asked = []

    def download(repository, name, revision):
        asked.append((repository, name))
        return originals["1.5"] / name

    use_hub(download)
    (folder / FILE_NAME).unlink()
    load(folder)
    assert asked == [("fishaudio/fish-speech-1.5", FILE_NAME)]
