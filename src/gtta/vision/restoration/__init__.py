"""Finds how images were damaged, by their statistics against clean ones, and undoes it.

`spectra` measures images, `groups` sorts them by their look, `damage` explains each group's
difference from the reference, and `repair` reverses that. None of it knows of models.
"""
