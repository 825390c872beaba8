"""Translations between the wire schema and the service's types."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import chain, zip_longest
from typing import Literal

from sonorant.audio.decode import BareAudio
from sonorant.engines import interface
from sonorant.engines.interface import NamedVoice, Sampling, WordMark
from sonorant.errors import InvalidInput
from sonorant.synthesis import recogniser
from sonorant.synthesis.dry_run import PronouncedSegment
from sonorant.synthesis.request import SpeechRequest
from sonorant.synthesis.synthesizer import Synthesizer
from sonorant.text.languages import closest_language
from sonorant.text.segment import Pronunciation, Word
from sonorant.voices.store import Recording, StoredVoice
from sonorant_client.schema import (
    DIRECTIONS,
    BareFormat,
    ListedVoice,
    Phrase,
    Reading,
    ReadSegment,
    ReadWord,
    ServeChatRequest,
    ServeTTSRequest,
    StrayWord,
    TimedWord,
    Transcription,
)

_SHORTEST_CHUNK, _LONGEST_CHUNK = 20, 1000


def speech_request(body: ServeTTSRequest, model: str | None = None) -> SpeechRequest:
    """`model` is that of Fish's header, which the body's overrides."""
    return SpeechRequest(
        model=body.model or model,
        voice_id=body.reference_id,
        references=tuple(
            Recording(reference.audio, reference.text)
            for reference in body.references
            if reference.audio
        ),
        language=body.language,
        normalize=body.normalize,
        seed=body.seed,
        instructions=body.instructions or "",
        sampling=sampling(body),
        speed=body.prosody.speed,
        volume_db=body.prosody.volume,
        pitch=body.prosody.pitch,
        format=body.format,
        sample_rate=body.sample_rate,
        bitrate={"mp3": body.mp3_bitrate, "opus": body.opus_bitrate}.get(body.format),
        refine=body.refine,
        longest_segment=_longest_segment(body.chunk_length),
    )


def _longest_segment(chunk_length: float | None) -> int | None:
    """Fish's clients send 0 for "do not split", which leaves the model's own limit."""
    if chunk_length is None or not chunk_length > 0:
        return None
    return round(min(max(chunk_length, _SHORTEST_CHUNK), _LONGEST_CHUNK))


def sampling(body: ServeTTSRequest | ServeChatRequest) -> Sampling:
    given = Sampling(**body.model_dump(include={field.name for field in fields(Sampling)}))
    # Some clients send -1 for "no limit", which is 0 here.
    return replace(given, max_new_tokens=given.max_new_tokens and max(0, given.max_new_tokens))


def timed_word(mark: WordMark) -> TimedWord:
    start, end = round(mark.start, 3), round(mark.end, 3)
    return TimedWord(text=mark.word.written, offset=mark.word.start, start=start, end=end)


def reading(segments: Sequence[PronouncedSegment]) -> Reading:
    return Reading(
        segments=[
            _read_segment(each) for each in segments if each.segment.words or each.segment.pause
        ],
        strays=[
            StrayWord(text=word.written, offset=word.start, spoken=word.spoken.strip())
            for each in segments
            for word in each.segment.strays
        ],
    )


def _read_segment(pronounced: PronouncedSegment) -> ReadSegment:
    segment = pronounced.segment
    pairs = zip_longest(segment.words, pronounced.pronunciations or ())
    words = [_read_word(word, pronunciation) for word, pronunciation in pairs]
    read = ReadSegment(language=segment.language, words=words, pause=segment.pause)
    if segment.voice:
        read.voice = segment.voice
    if segment.rate != 1:
        read.rate = segment.rate
    return read


def _read_word(word: Word, pronunciation: Pronunciation | None) -> ReadWord:
    read = ReadWord(
        text=word.written,
        offset=word.start,
        spoken=word.spoken.strip(),
        phonemes=pronunciation.phonemes if pronunciation else None,
        **{name: value for name in DIRECTIONS if (value := getattr(word, name))},
    )
    if pronunciation and pronunciation.pinyin:
        read.pinyin = list(pronunciation.pinyin)
    if pronunciation and pronunciation.guessed:
        read.guessed = True
    return read


def listed_voices(service: Synthesizer, stored: Sequence[StoredVoice]) -> list[ListedVoice]:
    """The built-in, stored and stock voices that can speak, in that order.

    A stored voice takes the place of another with its name, as in a request.
    """
    by_id = {voice.name: _listed(voice, "built-in") for voice in service.voices.built_in()}
    for each in stored:
        name, about = each.details.title or each.id, each.details.description or None
        by_id[each.id] = ListedVoice(id=each.id, name=name, kind="stored", description=about)
    for voice in chain.from_iterable(model.stock_voices_at_hand() for model in service.models):
        by_id.setdefault(voice.name, _listed(voice, "stock"))
    damaged, spoken = {each.id for each in stored if each.problem}, spoken_languages(service)
    return [
        voice
        for voice in by_id.values()
        if voice.id not in damaged and closest_language(voice.language or spoken[0], spoken)
    ]


def spoken_languages(service: Synthesizer) -> list[str]:
    return list(dict.fromkeys(tag for each in service.models for tag in each.installed_languages))


def _listed(voice: NamedVoice, kind: Literal["built-in", "stock"]) -> ListedVoice:
    name, description, language = voice.name, voice.description, voice.language
    return ListedVoice(id=name, name=name, kind=kind, description=description, language=language)


def bare_audio(format: BareFormat | None, sample_rate: int | None) -> BareAudio | None:
    if format == "pcm" and sample_rate is None:
        raise InvalidInput("bare `pcm` needs its `sample_rate`")
    return format and BareAudio(format, 8_000 if sample_rate is None else sample_rate)


def transcription(result: recogniser.Transcription) -> Transcription:
    transcript = result.transcript
    return Transcription(
        text=transcript.text,
        duration=round(result.seconds, 3),
        segments=[_phrase(phrase) for phrase in transcript.phrases],
        language_code=transcript.language,
        words=[_phrase(word) for phrase in transcript.phrases for word in phrase.words],
    )


def _phrase(phrase: interface.Phrase) -> Phrase:
    return Phrase(text=phrase.text, start=round(phrase.start, 3), end=round(phrase.end, 3))
