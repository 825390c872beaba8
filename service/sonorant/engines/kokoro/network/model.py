"""The whole network."""

from torch import nn

from sonorant.engines.kokoro.network.albert import Albert
from sonorant.engines.kokoro.network.decoder import Decoder, TextEncoder
from sonorant.engines.kokoro.network.generator import Generator
from sonorant.engines.kokoro.network.prosody import ProsodyPredictor


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.albert = Albert()
        self.prosody = ProsodyPredictor()
        self.text_encoder = TextEncoder()
        self.decoder = Decoder()
        self.generator = Generator()
