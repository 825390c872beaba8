"""CosyVoice2: a language model writes speech tokens, and a flow and a vocoder make them heard."""
