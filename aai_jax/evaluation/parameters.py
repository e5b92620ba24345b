"""Counts the parameters that a system predicts with."""

from typing import Any

import jax
import numpy as np

from aai_jax.models.stage import Weights


class Watched(dict[str, Any]):
    """Weights that note which of their parts are read."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.read: set[str] = set()

    def __getitem__(self, part: str) -> Any:
        self.read.add(part)
        return super().__getitem__(part)

    def parameters(self) -> int:
        """Of the parts that were read, so without a discriminator or a decoder that only trains."""
        leaves = jax.tree.leaves([self.get(part) for part in self.read - {"statistics"}])
        return sum(leaf.size for leaf in leaves if np.issubdtype(leaf.dtype, np.floating))
