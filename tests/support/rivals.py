import jax
import numpy as np

from aai_jax.config.loading import flatten, override
from tests.support.corpora import TINY

BRIEFLY = {"learning_rate": 0.02, "epochs": 3, "batch_size": 3}
NETWORKS = {
    "bilstm": {"width": 8, "layers": 1, "taps": 3},
    "decomposition": {"width": 4, "blocks": 1, "bank_taps": (3,)},
    "safn": {"features": 8, "lips_width": 8, "tongue_width": 8, "layers": 1},
    "spn": {"width": 8, "layers": 1, "cascade_width": 4, "decomposed_width": 4}
    | {"attention_layers": 1, "heads": 1, "head_size": 4},
    "mcad": {"width": 8, "blocks": 2, "heads": 2, "durations": (15,), "judge_blocks": 1},
}
TINY_RIVALS = override(TINY, flatten({"network": NETWORKS} | dict.fromkeys(NETWORKS, BRIEFLY)))


def drawn(shapes):
    """Weights with no zeros, which would hide a leak."""
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda like: rng.normal(0, 0.3, like.shape).astype("f4"), shapes)
