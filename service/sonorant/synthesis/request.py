"""The one internal request that every API family translates its body into."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sonorant.audio.encode import AudioFormat
from sonorant.engines.catalogue import Capability
from sonorant.engines.interface import Sampling
from sonorant.errors import InvalidInput, TooLarge
from sonorant.voices.folder import Recording

MIN_SPEED, MAX_SPEED = 0.25, 4.0
MAX_VOLUME_DB = 60.0
MAX_INSTRUCTIONS_LENGTH = 4096
SEEDS = 2**63
"""Any integer is a seed; every random generator takes one in this range."""


@dataclass(frozen=True)
class SpeechRequest:
    """How to speak. The text comes separately, because it may arrive in pieces."""

    voice_id: str | None = None
    """Wins over `references`. With neither, a built-in voice of the text's language speaks."""
    references: tuple[Recording, ...] = ()
    model: str | None = None
    """A name that is not in the catalogue chooses nothing."""
    language: str | None = None
    normalize: bool = True
    instructions: str = ""
    seed: int | None = None
    sampling: Sampling = field(default_factory=Sampling)
    speed: float = 1.0
    volume_db: float = 0.0
    pitch: float = 0.0
    """In semitones, added to what the text asks for."""
    format: AudioFormat = "wav"
    sample_rate: int = 44_100
    bitrate: int | None = None
    """Bits a second, for the lossy formats."""
    streamed: bool = True
    """Whether the audio is sent as it is made. If not, the work yields to those who listen."""
    timestamps: bool = False
    refine: bool | None = None
    """True waits for the refined voice, False keeps the instant one, and None takes the best."""
    session: str = ""
    """Names a live socket, in all of whose requests a voice must stay the same."""
    longest_segment: int | None = None
    """In characters, for a model with the capability "chunk length"."""
    aliases: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Other names for built-in voices, which count in `voice_id`, in mixes and in the text."""

    @property
    def has_voice(self) -> bool:
        return bool(self.voice_id or self.references)

    @property
    def needs(self) -> list[Capability]:
        """What its model must be able to do."""
        asked: dict[Capability, object] = {"refinement": self.refine, "timestamps": self.timestamps}
        return [capability for capability, wanted in asked.items() if wanted]

    @property
    def wants(self) -> list[Capability]:
        """What makes one model better for it than another, the most important first."""
        clones, instructs = bool(self.references and not self.voice_id), self.instructions.strip()
        asked: dict[Capability, object] = {"voice cloning": clones, "instructions": instructs}
        return [capability for capability, wanted in asked.items() if wanted]

    def __post_init__(self) -> None:
        if not MIN_SPEED <= self.speed <= MAX_SPEED:
            raise InvalidInput(f"speed must be from {MIN_SPEED} to {MAX_SPEED}, not {self.speed}")
        if not abs(self.volume_db) <= MAX_VOLUME_DB:
            raise InvalidInput(f"volume must be within ±{MAX_VOLUME_DB} dB, not {self.volume_db}")
        if len(self.instructions) > MAX_INSTRUCTIONS_LENGTH:
            raise TooLarge(f"the instructions are over {MAX_INSTRUCTIONS_LENGTH} characters")
