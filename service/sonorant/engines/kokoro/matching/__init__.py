"""Making Kokoro sound like reference audio, without the style encoders that were never published.

    matcher        the two recipes, instant and refined, from these parts:
    reading        a voice's reading of the transcript, warped onto the reference
    alignment      pairs the frames of the two
    evidence       how each pair differs
    voice_map      a first voice from the pitch, and its adapter from that evidence
    filter_fit     a filter for the difference that is left, in closed form
    room           the reverberation that a fit must not learn
    rhythm         pace and pauses
    adaptation     gradient descent on the adapter and the norms' `offsets`, against `loss`
    wav2vec2       the features that the loss compares

The rest of the engine uses only `VoiceMatcher`. Frames here are mel frames, except where noted.
"""
