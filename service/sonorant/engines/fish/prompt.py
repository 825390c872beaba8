"""Fish's prompts: the chat templates of 1.4 and 1.5, 1.5's tokenizer, and the limits on history.

A prompt is an integer tensor of [positions, 9]: a token, then 8 codes, which are 0 beside text.
"""

import json
import re
from abc import ABC, abstractmethod
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path

import tiktoken
import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.fish.codec import CODEBOOK_SIZE, CODEBOOKS
from sonorant.engines.hub import fetch_file
from sonorant.engines.interface import Codes, LoadOptions, Message
from sonorant.engines.lm.speak_loop import History
from sonorant.engines.lm.tokenizer import Tokenizer, read_tokenizer_json
from sonorant.engines.weights import reading
from sonorant.errors import ModelError

EMOJI = re.compile("[\U0001f1e0-\U0001f1ff\U0001f300-\U0001f64f\U0001f680-\U0001f6ff]")
SYSTEM_TEXT = "Speak out the provided text."
# The seventh alternative is a mistyped look-ahead. The model was trained with it, so it stays.
SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|\p{P}|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(\?!\S)|\s+"
)

USUAL_WINDOW = 4096
"""The positions that the publisher's server uses."""
MIN_ROWS_AFTER_VOICE = 2048
"""For a long voice prompt, the window grows to leave this many."""
REPLY_ROWS = 1024
"""History leaves this many free for the turn that is about to be generated."""


class FishTemplate(ABC):
    """Builds prompts from ids. `frame_tokens` are the tokens of rows that hold speech."""

    code_offset: int
    """What is added to a codec's code in the model's rows."""
    token_is_first_code: bool
    """Whether a frame's token gives its first code, so that the fast stack samples only 7."""

    def __init__(self, tokenizer: Tokenizer, frame_tokens: range) -> None:
        self.tokenizer = tokenizer
        self.frame_tokens = frame_tokens
        self.start, self.end = tokenizer.control("im_start"), tokenizer.control("im_end")

    @abstractmethod
    def request(self, text: str) -> Tensor:
        """The user's turn, and the header of the assistant's, which frames follow."""

    def voice(self, references: Sequence[tuple[str, Codes]]) -> Tensor:
        """Each reference as a finished exchange: its transcript, answered by its speech."""
        turns = [
            self.end_turn(self.request(text), self.frames(codes)) for text, codes in references
        ]
        return torch.cat([text_rows([]), *turns])

    def chat(self, messages: Sequence[Message]) -> Tensor:
        """The last turn is the assistant's, and is left open."""
        if not messages or messages[-1].role != "assistant":
            messages = [*messages, Message("assistant", ())]
        turns = [
            self.end_turn(text_rows(self._header(message.role)), *map(self._part, message.parts))
            for message in messages
        ]
        return torch.cat(turns)[:-1]

    def end_turn(self, *pieces: Tensor) -> Tensor:
        return torch.cat([*pieces, text_rows([self.end])])

    def frames(self, codes: Codes) -> Tensor:
        """From [CODEBOOKS, frames] to prompt rows. `codes` is the inverse."""
        rows = torch.tensor(codes, dtype=torch.long).T
        tokens = self.frame_tokens.start + rows[:, :1] * self.token_is_first_code
        return torch.cat([tokens, rows + self.code_offset], 1)

    def codes(self, frames: Sequence[Tensor]) -> Codes:
        return (torch.stack(list(frames), 1)[1:] - self.code_offset).numpy()

    def _header(self, role: str) -> list[int]:
        return [self.start, *self.tokenizer.encode(f"{role}\n")]

    def _part(self, part: str | Codes) -> Tensor:
        return (
            text_rows(self.tokenizer.encode(part)) if isinstance(part, str) else self.frames(part)
        )


class Template14(FishTemplate):
    """For Fish Speech 1.4 and the Agent, in which every frame has the token `<|semantic|>`."""

    code_offset = 1
    token_is_first_code = False
    _REWRITES = str.maketrans(
        dict.fromkeys("\n【】[]（）()・·—～~", "")
        | dict.fromkeys("“”‘’「」《》", "'")
        | dict.fromkeys("：；;:", ",")
        | {"…": "."}
    )

    def __init__(self, tokenizer: Tokenizer) -> None:
        frame = tokenizer.control("semantic")
        super().__init__(tokenizer, range(frame, frame + 1))

    def request(self, text: str) -> Tensor:
        text = EMOJI.sub("", text.strip().translate(self._REWRITES))
        text = re.sub(r"([.,])[.,]+", r"\1", text)
        # The role and the text are tokenized together here, and apart in 1.5.
        user = self.tokenizer.encode(f"user\n{text}")
        return text_rows([self.start, *user, self.end, *self._header("assistant")])


class Template15(FishTemplate):
    """For Fish Speech 1.5, which has a `<|semantic:N|>` token for each first code."""

    code_offset = 0
    token_is_first_code = True
    _REWRITES = str.maketrans("‘’", "''")

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokens = [tokenizer.control(f"semantic:{code}") for code in range(CODEBOOK_SIZE)]
        super().__init__(tokenizer, range(tokens[0], tokens[0] + CODEBOOK_SIZE))
        if tokens != list(self.frame_tokens):
            raise ModelError("special_tokens.json does not number the semantic tokens in order")
        self._voice_token = tokenizer.control("voice")

    def request(self, text: str) -> Tensor:
        text = re.sub(",,+", ",", EMOJI.sub("", text.strip().translate(self._REWRITES)))
        user = [*self._header("user"), *self.tokenizer.encode(text), self.end]
        return text_rows([*user, *self._header("assistant"), self._voice_token])

    def voice(self, references: Sequence[tuple[str, Codes]]) -> Tensor:
        if not references:
            return text_rows([])
        system = self.end_turn(text_rows(self._header("system")), self._part(SYSTEM_TEXT))
        return torch.cat([system, super().voice(references)])


class TiktokenTokenizer(Tokenizer):
    """Fish Speech 1.5's. tiktoken is not told of the control tokens, so it cannot emit them."""

    def __init__(self, ranks_path: Path, controls_path: Path) -> None:
        with reading(controls_path, "a tokenizer"):
            controls = {name: int(n) for name, n in json.loads(controls_path.read_bytes()).items()}
            first, last = min(controls.values()), max(controls.values())
        super().__init__(controls_path, controls, last + 1)
        with reading(ranks_path, "a tokenizer"):
            lines = (line.split() for line in ranks_path.read_bytes().splitlines() if line)
            ranks = {b64decode(token): int(rank) for token, rank in lines}
            if sorted(ranks.values()) != list(range(first)):
                raise ValueError(f"it has {len(ranks)} tokens, and {first} are expected")
            self._encoding = tiktoken.Encoding(
                "fish", pat_str=SPLIT_PATTERN, mergeable_ranks=ranks, special_tokens={}
            )

    def encode(self, text: str) -> list[int]:
        return self._encoding.encode_ordinary(text)

    def decode(self, tokens: list[int]) -> str:
        return self._encoding.decode(tokens)


def read_template(options: LoadOptions) -> FishTemplate:
    if options.model == "fish-speech-1.5":
        names = "tokenizer.tiktoken", "special_tokens.json"
        return Template15(TiktokenTokenizer(*(fetch_file(options, name) for name in names)))
    return Template14(read_tokenizer_json(fetch_file(options, "tokenizer.json")))


def new_history(voice: Tensor, model_window: int) -> History:
    window = min(model_window, max(USUAL_WINDOW, len(voice) + MIN_ROWS_AFTER_VOICE))
    return History(voice, max_rows=window - min(REPLY_ROWS, window // 4))


def text_rows(tokens: Sequence[int]) -> Tensor:
    return pad(torch.tensor(tokens, dtype=torch.long)[:, None], (0, CODEBOOKS))
