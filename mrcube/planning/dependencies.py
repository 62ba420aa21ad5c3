"""Dimensions that determine one another, and so belong in a hierarchy."""

from collections.abc import Callable, Sequence


def chains(cardinalities: Sequence[int], decides: Callable[[int, int], bool]) -> list[list[int]]:
    """Runs of dimensions, coarsest first, in which each decides the one before it."""
    found: list[list[int]] = []
    varied = (dimension for dimension, values in enumerate(cardinalities) if values > 1)
    for dimension in sorted(varied, key=cardinalities.__getitem__):
        fitting = [chain for chain in found if decides(dimension, chain[-1])]
        if fitting:
            max(fitting, key=lambda chain: cardinalities[chain[-1]]).append(dimension)
        else:
            found.append([dimension])
    return [chain for chain in found if len(chain) > 1]
