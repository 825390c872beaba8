"""Decoding, shaping and encoding audio."""
