import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from sonorant.engines import hub
from sonorant.engines.higgs.engine import CODEC_REPOSITORY, CODEC_REVISION
from sonorant.errors import ModelError
from tests.support.driving import load

CODEC = "audio_tokenizer/model.safetensors"


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def configured(**fields):
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def with_tensors(change):
    return lambda path: save_file(change({k: v.clone() for k, v in load_file(path).items()}), path)


def without(part):
    return with_tensors(lambda tensors: {k: v for k, v in tensors.items() if part not in k})


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-20])


def renamed_token(path):
    path.write_text(path.read_text().replace("scene_desc_start", "reserved"))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("model.safetensors", cut_short, "cut short, damaged or not a safetensors file"),
        ("model.safetensors", without("1.audio_mlp.up"), "no model.layers.1.audio_mlp.up_proj"),
        (
            "model.safetensors",
            with_tensors(lambda tensors: {k: v.to(torch.int8) for k, v in tensors.items()}),
            "already quantised",
        ),
        ("config.json", configured(num_hidden_layers=1), "an unexpected model.layers.1"),
        ("config.json", configured(intermediate_size=8), r"has the shape \(96, 64\)"),
        ("config.json", configured(codebook_size=1024), "codebook_size is 1024, not 1026"),
        ("config.json", configured(hidden_size="wide"), "not a higgs_audio_v2 config"),
        ("config.json", configured(hidden_act="none"), "hidden_act is none, not silu"),
        ("config.json", configured(num_key_value_heads=3), "not a usable config"),
        ("config.json", configured(vocab_size=10), "config.json allows 10"),
        ("config.json", configured(model_type="higgs_audio"), "not of .*higgs-audio-v2"),
        ("tokenizer.json", cut_short, "not this model's tokenizer"),
        ("tokenizer.json", renamed_token, r"no <\|scene_desc_start\|>"),
        (CODEC, lambda path: path.unlink(), "audio_tokenizer has no model.safetensors"),
        (CODEC, without("quantizers.7.codebook.embed"), "no quantizer.quantizers.7"),
        ("audio_tokenizer/config.json", configured(sample_rate=16_000), "sample_rate is 16000"),
    ],
)
def test_a_bad_checkpoint_is_one_clear_error(copy, name, damage, cause):
    damage(copy / name)
    with pytest.raises(ModelError, match=cause) as raised:
        load(copy)
    assert "\n" not in str(raised.value)


def test_unused_tensors_may_be_absent_and_weight_norm_may_have_its_old_names(copy, engine):
    def old_names(tensors):
        name = "semantic_model.encoder.pos_conv_embed.conv."
        for old, new in (("weight_g", "original0"), ("weight_v", "original1")):
            tensors[name + old] = tensors.pop(f"{name}parametrizations.weight.{new}")
        return {k: v for k, v in tensors.items() if not k.startswith("fc1.")}

    without("text_lm_head")(copy / "model.safetensors")
    with_tensors(old_names)(copy / CODEC)
    ours, theirs = (each.codec.network.semantic_model for each in (load(copy), engine))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_code_that_a_config_names_is_ignored(copy):
    (copy / "custom.py").write_text("raise SystemExit('this was run')")
    named = {"auto_map": {"AutoModel": "custom.Model"}, "attn_implementation": "no such kernel"}
    for path in (copy / "config.json", copy / "audio_tokenizer/config.json"):
        configured(**named)(path)
    assert not hasattr(load(copy).codec.network.config, "auto_map")


def test_a_folder_without_a_codec_takes_the_published_one(copy, tmp_path, monkeypatch):
    published = (copy / "audio_tokenizer").rename(tmp_path / "published")
    asked = set()

    def cached(repository, name, revision):
        asked.add((repository, revision))
        return str(published / name)

    monkeypatch.setattr(hub, "try_to_load_from_cache", cached)
    load(copy)
    assert asked == {(CODEC_REPOSITORY, CODEC_REVISION)}
