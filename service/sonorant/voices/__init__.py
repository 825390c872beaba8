"""Voices: the cache of prepared ones."""
