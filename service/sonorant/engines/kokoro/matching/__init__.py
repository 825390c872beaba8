"""Making Kokoro sound like reference audio, without the style encoders that were never published.

    matcher        the two recipes, instant and refined, from these parts:
    voice_map      a first voice, from statistics of the reference
    reading        that voice's reading of the transcript, warped onto the reference
    alignment      pairs the frames of the two
    filter_fit     an envelope filter from those pairs, in closed form
    room           the reverberation that a fit must not learn
    rhythm         pace, pauses and prosodic style
    adaptation     gradient descent on the `offsets` of every norm, against `loss`
    wav2vec2       the features that the loss compares

The rest of the engine uses only `VoiceMatcher`. Frames here are mel frames, except where noted.
"""
