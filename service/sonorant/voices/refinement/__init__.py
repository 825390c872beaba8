"""Refinement: fitting a model's style to a voice's recordings."""
