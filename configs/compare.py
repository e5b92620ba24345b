"""Every system under one protocol, in one table. See docs/rivals.md."""

from pathlib import Path

from aai_jax.config import Config
from aai_jax.config.loading import flatten, load_config, override

SYSTEMS = (
    *("DP-VAE", "BiLSTM", "SAFN", "SPN", "MCAD", "best"),
    *("MCAD+ssl", "best+ssl", "linear+ssl"),
    *("ridge", "mean"),
)
SMALL_NETWORKS = {
    "bilstm": {"width": 48, "layers": 1},
    "decomposition": {"width": 32, "blocks": 2, "bank_taps": (1, 3, 5, 7)},
    "safn": {"features": 48, "lips_width": 32, "tongue_width": 32, "layers": 1},
    "spn": {"width": 24, "layers": 1, "cascade_width": 16, "decomposed_width": 16}
    | {"attention_layers": 1, "heads": 2, "head_size": 16},
    "mcad": {"width": 48, "blocks": 2, "heads": 2, "durations": (18,), "judge_blocks": 1},
}
BRIEFLY = {"learning_rate": 4e-3, "epochs": 6, "batch_size": 8}
SMALL_TRAINING = {
    "bilstm": BRIEFLY | {"epochs": 12, "crop_frames": 192},
    "decomposition": BRIEFLY | {"epochs": 4, "kl_weight": 0.01},
    "safn": BRIEFLY | {"crop_frames": 192},
    "spn": BRIEFLY | {"crop_frames": 192},
    "mcad": BRIEFLY | {"epochs": 6, "plain_epochs": 4, "adversarial_weight": 0.02},
}


def get_config() -> Config:
    """Each at its published size."""
    return Config(systems=SYSTEMS, baseline="DP-VAE")


def get_demo_config() -> Config:
    """Runs when there is no --data: small networks and a small speech model, for two cores."""
    small = load_config(Path(__file__).with_name("dp_vae.py"), demo=True)[0]
    ours = load_config(Path(__file__).with_name("best.py"), demo=True)[0]
    speech_model = {"model": "facebook/wav2vec2-base-960h", "layers": (4,)}
    sections = {"network": SMALL_NETWORKS, **SMALL_TRAINING, "ssl": speech_model}
    sections |= {"data": {"folds": 4}}  # Each holds out two speakers.
    sections |= {"best": ours.best.model_dump(), "network.best": ours.network.best.model_dump()}
    choices = {"systems": SYSTEMS, "baseline": "DP-VAE", "tuned_on": ours.tuned_on}
    return override(small, flatten(sections) | choices)
