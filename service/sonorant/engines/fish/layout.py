"""How text and speech are laid out for the model, which differs between 1.4 and 1.5.

A prompt is an integer tensor of [positions, 9]: a token, then 8 codes, which are 0 beside text.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from sonorant.engines.fish.codec import CODEBOOK_SIZE, CODEBOOKS
from sonorant.engines.fish.tokenizer import Tokenizer
from sonorant.engines.interface import Codes, Message
from sonorant.errors import ModelError

EMOJI = re.compile("[\U0001f1e0-\U0001f1ff\U0001f300-\U0001f64f\U0001f680-\U0001f6ff]")
SYSTEM_TEXT = "Speak out the provided text."


class Layout(ABC):
    code_offset: int
    """What is added to a codec's code in the model's rows."""
    token_is_first_code: bool
    """Then the token is penalised like any code, and the fast model samples only the other 7."""

    def __init__(self, tokenizer: Tokenizer, frame_tokens: range) -> None:
        self.tokenizer = tokenizer
        self.frame_tokens = frame_tokens
        self.start, self.end = tokenizer.control("im_start"), tokenizer.control("im_end")

    @abstractmethod
    def request(self, text: str) -> Tensor:
        """The user's turn, and the opening of the assistant's, which frames follow."""

    def voice(self, references: Sequence[tuple[str, Codes]]) -> Tensor:
        turns = [self.closed(self.request(text), self.frames(codes)) for text, codes in references]
        return torch.cat([text_rows([]), *turns])

    def chat(self, messages: Sequence[Message]) -> Tensor:
        """The last turn is the assistant's, and is left open."""
        if not messages or messages[-1].role != "assistant":
            messages = [*messages, Message("assistant", ())]
        turns = [
            self.closed(text_rows(self._opening(message.role)), *map(self._part, message.parts))
            for message in messages
        ]
        return torch.cat(turns)[:-1]

    def closed(self, *pieces: Tensor) -> Tensor:
        return torch.cat([*pieces, text_rows([self.end])])

    def frames(self, codes: Codes) -> Tensor:
        rows = torch.tensor(codes, dtype=torch.long).T
        tokens = self.frame_tokens.start + rows[:, :1] * self.token_is_first_code
        return torch.cat([tokens, rows + self.code_offset], 1)

    def codes(self, frames: Sequence[Tensor]) -> Codes:
        return (torch.stack(list(frames), 1)[1:] - self.code_offset).numpy()

    def _opening(self, role: str) -> list[int]:
        return [self.start, *self.tokenizer.encode(f"{role}\n")]

    def _part(self, part: str | Codes) -> Tensor:
        return (
            text_rows(self.tokenizer.encode(part)) if isinstance(part, str) else self.frames(part)
        )


class Layout14(Layout):
    """Also the Agent's."""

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
        # The role and the text are one piece here, and two in 1.5.
        asked = self.tokenizer.encode(f"user\n{text}")
        return text_rows([self.start, *asked, self.end, *self._opening("assistant")])


class Layout15(Layout):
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
        asked = [*self._opening("user"), *self.tokenizer.encode(text), self.end]
        return text_rows([*asked, *self._opening("assistant"), self._voice_token])

    def voice(self, references: Sequence[tuple[str, Codes]]) -> Tensor:
        if not references:
            return text_rows([])
        system = self.closed(text_rows(self._opening("system")), self._part(SYSTEM_TEXT))
        return torch.cat([system, super().voice(references)])


def text_rows(tokens: Sequence[int]) -> Tensor:
    return pad(torch.tensor(tokens, dtype=torch.long)[:, None], (0, CODEBOOKS))
