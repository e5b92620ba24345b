"""Runs a pretrained wav2vec2, HuBERT or WavLM model. Only this module needs the `ssl` extra."""

import contextlib
import functools
import hashlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float16

from aai_jax.config import SelfSupervised
from aai_jax.errors import InputError
from aai_jax.features.cepstra import HOP, Audio

FAMILIES = ("wav2vec2", "hubert", "wavlm")
STRIDE = 2 * HOP
DIGEST_SPACING = 97  # Any training changes these weights too, and all would take seconds to hash.
UNUSED_WEIGHTS = {"masked_spec_embed"}  # For training only, so some models leave it out.

Layer = Float16[np.ndarray, "row width"]  # Row `j` is centred on frame `2 j`.


def rows_for(frames: Any) -> Any:
    """Enough that every frame lies on a row or between two."""
    return frames // 2 + 1


def at_frames(layer: Any, frames: Any) -> Any:
    """Interpolates rows to those 100 Hz frames, in NumPy or JAX."""
    return (layer[frames // 2].astype("float32") + layer[(frames + 1) // 2].astype("float32")) / 2


@contextlib.contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Gives transformers, which would otherwise list every weight that we leave out on purpose."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise InputError(
            f"The features of {name} need {error.name}. Run pip install 'aai-jax[ssl]'."
        ) from error
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except InputError:
        raise
    except Exception as error:  # Its own kinds, and those of its HTTP client and its readers.
        cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"ssl.model is {name}, which is neither a folder with a speech model nor one that the "
            f"Hugging Face Hub gives ({cause}). Check the name and the connection."
        ) from error
    finally:
        logging.set_verbosity(verbosity)


def _check(config: Any, settings: SelfSupervised) -> None:
    name = settings.model
    if config.model_type not in FAMILIES or np.prod(config.conv_stride) != STRIDE:
        raise InputError(
            f"{name} is no wav2vec2, HuBERT or WavLM model at 50 Hz. Set ssl.model to one."
        )
    if settings.layers[-1] > config.num_hidden_layers:
        raise InputError(
            f"{name} has no layer {settings.layers[-1]}. Set ssl.layers to numbers from 1 to "
            f"{config.num_hidden_layers}."
        )


class SpeechModel:
    """The layers above the highest that is asked for are neither loaded nor run."""

    def __init__(self, settings: SelfSupervised) -> None:
        self._layers, self._lock = settings.layers, threading.Lock()
        name, revision = settings.model, None
        if not Path(name).is_dir() and "@" in name:
            name, revision = name.split("@", 1)
        with _loading(settings.model) as transformers:
            source = {"revision": revision, "trust_remote_code": False}
            config = transformers.AutoConfig.from_pretrained(name, **source)
            _check(config, settings)
            whole, config.num_hidden_layers = config.num_hidden_layers, settings.layers[-1]
            self._network, report = transformers.AutoModel.from_pretrained(
                name, config=config, dtype="float32", output_loading_info=True, **source
            )
        if lacking := set(report["missing_keys"]) - UNUSED_WEIGHTS:
            raise InputError(f"{name} lacks the weights {min(lacking)}. Give a whole model.")
        if config.do_stable_layer_norm and config.num_hidden_layers < whole:
            import torch

            self._network.encoder.layer_norm = torch.nn.Identity()  # It follows the last layer.
        self.width: int = config.hidden_size
        steps = np.cumprod([1, *config.conv_stride[:-1]])
        self._window = 1 + int(np.dot(np.subtract(config.conv_kernel, 1), steps))

    @functools.cached_property
    def digest(self) -> str:
        """Tells this model's weights from another's, whichever layers are loaded."""
        first = self._network.encoder.layers[0].feed_forward.output_dense.weight
        sample = first.detach().numpy().ravel()[::DIGEST_SPACING]
        return hashlib.sha256(sample.tobytes()).hexdigest()[:32]

    def __call__(self, audio: Audio, frames: slice) -> list[Layer]:
        """For those frames of 16 kHz audio, from their own samples alone, whatever their level."""
        import torch

        samples = audio[frames.start * HOP : frames.stop * HOP]
        samples = (samples - samples.mean()) / max(samples.std(), 1e-12)
        length = (rows_for(frames.stop - frames.start) - 1) * STRIDE + self._window
        early = self._window // 2
        padded = np.pad(samples, (early, length), mode="reflect")[None, :length]
        with self._lock, torch.inference_mode():  # One call keeps every core busy.
            output = self._network(torch.from_numpy(padded).float(), output_hidden_states=True)
        largest = np.finfo(np.float16).max
        states = (output.hidden_states[layer][0].numpy() for layer in self._layers)
        return [state.clip(-largest, largest).astype(np.float16) for state in states]
