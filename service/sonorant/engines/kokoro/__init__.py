"""Kokoro-82M, the default model: StyleTTS 2 with an iSTFTNet generator.

The model is hexgrad's (https://github.com/hexgrad/kokoro). StyleTTS 2 is arXiv:2306.07691, and
iSTFTNet is arXiv:2203.02395.

A segment of text goes through these modules, in order:

    g2p/        words to phonemes
    pipeline    phonemes to chunks that fit the network
    prosody     a chunk's durations, F0 and energy
    direction   the pitch, volume and emphasis that the text asks for
    streaming   all of those to audio, window by window
    adapter     for a cloned voice, offsets to the decoder's features, and a filter

`network/` has the torch modules and `checkpoint` loads them. `voices` has the styles and what is
prepared from them. `matching/` makes a voice from reference audio; it uses all of the above, and
only `engine` uses it.
"""
