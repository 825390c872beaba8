"""Refinement: fitting a model's style to a voice's recordings. `refiner` is the one entrance."""
