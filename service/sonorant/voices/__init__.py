"""Voices: the store of named ones, and the cache of prepared ones."""
