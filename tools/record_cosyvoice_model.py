"""Record what the publisher's language model and front ends do with the small checkpoint.

    python -m tools.record_cosyvoice_model

Its own prompt builders, sampler and generation loops run. Three things are changed: ids that cannot
come next are masked, its random draws use our numbers, and bistream's first request for text comes
where a trained model makes it. Bistream is recorded twice: as it is, and without the speech token
that it reads a second time when the text ends.
"""

import json
import tempfile
from itertools import islice
from pathlib import Path
from unittest.mock import MagicMock, patch

import numpy as np
import torch

from sonorant.engines.cosyvoice.flow.encoder import CODES
from tests.support.cosyvoice import cases
from tests.support.cosyvoice.reference import reference_front_end, reference_model
from tests.support.cosyvoice.small_checkpoint import (
    TEXT_FOLDER,
    save_graphs,
    save_small_language_model,
)

OUTPUT = Path(cases.__file__).with_name("recorded_model.npz")
FILL = CODES + 2
LONGEST = 600


class Reference:
    def __init__(self, folder, turn_tokens):
        save_small_language_model(folder, turn_tokens)
        save_graphs(folder)
        self.front = reference_front_end(folder)
        self.model = reference_model(json.loads((folder / TEXT_FOLDER / "config.json").read_text()))
        self.model.load_state_dict(torch.load(folder / "llm.pt"), strict=True)
        self._sample, self._step = self.model.sampling, self.model.llm.forward_one_step
        self.model.sampling_ids, self.model.llm.forward_one_step = self._choose, self._forward
        self.model.llm_decoder.register_forward_hook(lambda _, __, y: self.logits.append(y[0]))

    def write(self, mode, sampling, bistream=False, reads_twice=True):
        inputs = self._inputs(mode)
        self.sampling, self.rng, self.logits = sampling, np.random.default_rng(cases.SEED), []
        self.reads_twice, self.last_read, self.redraws = reads_twice, None, 0
        self.first_fill = 15 - inputs["prompt_speech_token"].shape[1] % 15 if bistream else None
        if bistream:
            text = (token for token in inputs.pop("text").split(1, 1))
            del inputs["text_len"]
            tokens = self.model.inference_bistream(text=text, **inputs)
        else:
            tokens = self.model.inference(**inputs)
        with patch.object(
            torch.Tensor, "multinomial", lambda weights, *_, **__: self._draw(weights)
        ):
            return np.array([*islice(tokens, LONGEST)], np.int16)

    def training_layout(self, text_tokens, speech_tokens):
        """Bistream's inputs in training: 1 for a text token, 2 for speech, and 0 for a marker."""
        sizes = (text_tokens, speech_tokens)
        parts = [
            (torch.zeros(1, size), torch.full((1, size, 64), kind), torch.tensor([size]))
            for kind, size in zip((1.0, 2.0), sizes, strict=True)
        ]
        with patch("random.random", return_value=0):
            rows = self.model.prepare_lm_input_target(*parts[0], *parts[1])[1][0, :, 0]
        return rows.clamp(min=0).detach().numpy().astype(np.int8)

    def _inputs(self, mode):
        audio = torch.from_numpy(cases.reference_samples(16_000))[None]
        build, texts = {
            "zero_shot": (self.front.frontend_zero_shot, [cases.TRANSCRIPT]),
            "cross_lingual": (self.front.frontend_cross_lingual, []),
            "instruct": (self.front.frontend_instruct2, [cases.INSTRUCTION]),
        }[mode]
        built, none = build(cases.TEXT, *texts, audio, 24_000, ""), torch.zeros(1, 0).int()
        speech = torch.tensor([cases.SPEECH]) if "llm_prompt_speech_token" in built else none
        parts = {"text": built["text"], "prompt_text": built.get("prompt_text", none)}
        parts["prompt_speech_token"] = speech
        lengths = {f"{name}_len": torch.tensor([part.shape[1]]) for name, part in parts.items()}
        return {**parts, **lengths, "embedding": None}

    def _forward(self, inputs, masks, cache):
        repeated = self.last_read is not None and torch.equal(inputs[0, 0], self.last_read)
        if repeated and inputs.shape[1] > 1 and not self.reads_twice:
            inputs = inputs[:, 1:]
        self.last_read = inputs[0, -1]
        return self._step(inputs, masks, cache)

    def _choose(self, scores, earlier, _, ignore_eos):
        if len(earlier) == self.first_fill:
            return torch.tensor([FILL])
        scores = scores.clone()
        scores[CODES + (not ignore_eos) :] = -torch.inf
        if self.sampling is cases.GREEDY:
            return scores.argmax()
        self.uniform = [*self.rng.random(2)]
        token = self._sample(scores, earlier, None)
        self.redraws += not self.uniform
        return token

    def _draw(self, weights):
        return torch.searchsorted(weights.cumsum(0), weights.sum() * self.uniform.pop(0))[None]


def record_front_ends(front):
    found = {}
    for name in ("speech_tokenizer", "campplus"):
        setattr(front, f"{name}_session", MagicMock(wraps=getattr(front, f"{name}_session")))
    heard, spoken = (torch.from_numpy(cases.reference_samples(r))[None] for r in (16_000, 24_000))
    found["heard_tokens"] = front._extract_speech_token(heard)[0][0].numpy()
    found["speaker"] = front._extract_spk_embedding(heard)[0].numpy()
    feeds = front.speech_tokenizer_session.run.call_args.args[1]
    feeds |= front.campplus_session.run.call_args.args[1]
    calls = {name: [str(value.dtype), value.shape] for name, value in feeds.items()}
    found["onnx_calls"], found["feats_length"] = np.array(json.dumps(calls)), feeds["feats_length"]
    mel = front._extract_speech_feat(spoken)[0][0].numpy()
    spectra = {
        "whisper_mel": feeds["feats"][0].T,
        "kaldi_fbank": feeds["input"][0],
        "flow_mel": mel,
    }
    for name, frames in spectra.items():
        found[name] = np.concatenate([frames[:: cases.FRAME_STRIDE], frames[-1:]])
    prompt = front.frontend_zero_shot("a", "a", heard, 24_000, "")
    found["prompt_tokens"] = np.array(prompt["flow_prompt_speech_token"].shape[1])
    ids = [front.tokenizer.encode(text) for text in (*cases.TOKENIZED, "<|endofprompt|>")]
    return found | {"text_tokens": np.array(json.dumps(ids))}


def record_turns(endless, ending):
    found = {}
    for mode in ("zero_shot", "cross_lingual", "instruct"):
        found[f"{mode}_greedy"] = endless.write(mode, cases.GREEDY)
        logits = torch.stack([endless.logits[step] for step in cases.LOGIT_STEPS])
        found[f"{mode}_logits"] = logits[:, : CODES + 1 : cases.LOGIT_STRIDE].numpy()
        found[f"{mode}_ending"] = ending.write(mode, cases.SAMPLED)
    found["sampled"] = endless.write("zero_shot", cases.SAMPLED)
    found["redraws"] = np.array(endless.redraws)
    for mode in ("zero_shot", "cross_lingual"):
        found[f"{mode}_bistream"] = endless.write(mode, cases.GREEDY, True)[:120]
        found[f"{mode}_bistream_once"] = endless.write(mode, cases.GREEDY, True, False)[:120]
    for text_tokens in (4, 10, 13):
        found[f"training_layout_{text_tokens}"] = endless.training_layout(text_tokens, 50)
    return found


def real_shapes():
    with torch.device("meta"):
        tensors = reference_model(cases.REAL_CONFIG).state_dict()
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        endless, ending = Reference(Path(scratch, "a"), None), Reference(Path(scratch, "b"), 6)
        arrays = record_turns(endless, ending) | record_front_ends(endless.front)
    np.savez_compressed(OUTPUT, real_shapes=np.array(json.dumps(real_shapes())), **arrays)
    print(f"{OUTPUT}: {len(arrays) + 1} arrays, {OUTPUT.stat().st_size} bytes")


if __name__ == "__main__":
    main()
