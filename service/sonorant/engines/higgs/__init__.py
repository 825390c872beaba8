"""Higgs Audio v2, on the classes in transformers, stepped by a loop of our own."""
