"""Kokoro-82M, the default model."""
