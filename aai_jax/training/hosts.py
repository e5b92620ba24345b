"""Several hosts in one run. Each runs the same Python on the same data, and sees every result,
so they need to agree only on what depends on a clock, a signal or their own hardware."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Sharding


def put(tree: Any, sharding: Sharding) -> Any:
    """Each host fills its own devices. `device_put` would first compare the hosts' copies."""
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__), tree
    )


def fetch(tree: Any) -> Any:
    """The whole of every array, on every host."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def largest(*numbers: int) -> list[int]:
    """The largest that any host gives for each. It waits for all hosts."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()


def all_equal(number: int) -> bool:
    high, low = largest(number % 2**31, -(number % 2**31))
    return high == -low
