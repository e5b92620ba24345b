"""Models from outside the package, in stock Flax layers. docs/adding-a-model.md shows one."""

import ast
import contextlib
import dataclasses
import functools
import hashlib
import inspect
import os
import re
import runpy
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from aai_jax.config import AddedTraining, Config, FrontEnd
from aai_jax.errors import InputError
from aai_jax.kernels.noise import Noise
from aai_jax.models.padded import PaddedStage, Real, Sequences
from aai_jax.protocol.channels import CHANNELS

Model = TypeVar("Model", bound=type[nn.Module])

VARIABLE = "AAI_JAX_MODELS"
CURE = f"If it is your own, name its file in ${VARIABLE}."

_REGISTERED: dict[str, "AddedStage"] = {}


def _by_products(x: Array, kernel: Array, strides: Any, padding: Any, **options: Any) -> Array:
    """Stands in for `nn.Conv`'s primitive, whose gradient is ten times slower in a CPU's loop and
    which `vmap` makes grouped. It takes plain and depthwise convolutions along time."""
    depthwise = kernel.shape[1:] == (1, x.shape[-1]) and x.shape[-1] > 1
    fits = x.ndim == 3 and (*strides, *options["lhs_dilation"]) == (1, 1)
    if not (fits and (depthwise or options["feature_group_count"] == 1)):
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)
    [spacing] = options["rhs_dilation"]
    span = (len(kernel) - 1) * spacing + 1
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(x.shape[1:2], [span], [1], padding)
    wide = jnp.pad(x, ((0, 0), *padding, (0, 0)))
    views = [wide[:, at : at + wide.shape[1] - span + 1] for at in range(0, span, spacing)]
    if depthwise:
        return sum(map(jnp.multiply, views[1:], kernel[1:]), views[0] * kernel[0])
    return jnp.concatenate(views, axis=-1) @ kernel.reshape(-1, kernel.shape[-1])


def _quick_convolutions(call: Callable[..., Any], arguments: Any, options: Any, at: Any) -> Any:
    if isinstance(at.module, nn.Conv) and at.module.conv_general_dilated is None:
        object.__setattr__(at.module, "conv_general_dilated", _by_products)
    return call(*arguments, **options)


@contextlib.contextmanager
def _explaining(model: type[nn.Module]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The model is the user's own code.
        file = _file_of(model)
        own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        place = f"{file}, line {own[-1].lineno}," if own else file
        cause = f"{type(error).__name__}: {str(error).strip().splitlines()[:1]}"
        raise InputError(f"{place} failed with {cause}. Correct {model.__name__}.") from error


class _Adapter(nn.Module):
    model: type[nn.Module]
    channels: int

    @nn.compact
    def __call__(self, speech: Sequences, real: Real, noise: Noise | None) -> dict[str, Sequences]:
        speech, mask = speech.astype(jnp.float32), real[..., 0]
        with _explaining(self.model), nn.intercept_methods(_quick_convolutions):
            model: Any = self.model(channels=self.channels, parent=None)
            weights = self.param("model", lambda key: model.init(key, speech, mask, train=False))
            if others := sorted(weights.keys() - {"params"}):
                raise TypeError(f"it keeps {others[0]}; use LayerNorm in place of BatchNorm")
            rngs = {} if noise is None else {"dropout": jax.random.key(noise.keys[0])}
            output = model.apply(weights, speech, mask, train=noise is not None, rngs=rngs)
            if output.shape != (wanted := (*mask.shape, self.channels)):
                raise TypeError(f"it gives the shape {output.shape} in place of {wanted}")
        return {"trajectory": output}


def _file_of(model: type[nn.Module]) -> Path:
    return Path(inspect.unwrap(model.__call__).__code__.co_filename)


def _trial(frames: int) -> tuple[Any, Any]:
    """Two utterances that are shorter than any lane."""
    real = np.arange(frames)[:, None] < np.array([11, 7])[:, None, None]
    speech = np.random.default_rng(0).normal(size=(frames, 2, FrontEnd().coefficients))
    return np.float32(speech.swapaxes(0, 1) * real), real


@dataclasses.dataclass(frozen=True)
class AddedStage(PaddedStage):
    name: str
    model: type[nn.Module]
    key: str  # Its name in `Config.added`, which NAME+ssl shares.

    @property
    def section(self) -> str:  # type: ignore[override]
        return f"added.{self.key}"

    def _shapes(self) -> Any:
        module = self.module(len(CHANNELS))
        return jax.eval_shape(module.init, jax.random.key(0), *_trial(16), None)

    @functools.cached_property
    def cost(self) -> tuple[int, int]:
        return sum(leaf.size for leaf in jax.tree.leaves(self._shapes())) or 1, 0

    @functools.cached_property
    def source(self) -> str:
        """A digest of its file without comments and config, by which an edit is noticed."""
        try:
            statements = ast.parse(_file_of(self.model).read_bytes()).body
        except OSError:  # It was typed in.
            return ""
        own = (s for s in statements if not getattr(s, "name", "").endswith("_config"))
        return hashlib.sha256("\n".join(map(ast.unparse, own)).encode()).hexdigest()[:12]

    def module(self, channels: int) -> nn.Module:
        return _Adapter(self.model, channels)

    def settings(self, config: Config) -> AddedTraining:
        return config.added.get(self.key, AddedTraining())

    def check_padding(self) -> None:
        """With random weights, since biases that start at zero would hide the fault."""
        rng, apply = np.random.default_rng(0), jax.jit(self.module(len(CHANNELS)).apply)

        def draw(like: jax.ShapeDtypeStruct) -> np.ndarray:
            return rng.normal(0, np.prod(like.shape[:-1]) ** -0.5, like.shape).astype(np.float32)

        weights, outputs = jax.tree.map(draw, self._shapes()), []
        for speech, real in map(_trial, (11, 32)):
            with jax.default_matmul_precision("highest"):
                outputs.append(
                    np.asarray(apply(weights, speech, real, None)["trajectory"])[real[..., 0]]
                )
        if np.abs(outputs[0] - outputs[1]).max() > 1e-3 * outputs[0].std():
            raise InputError(
                f"Padding changes the output of {self.key} in {_file_of(self.model)}. Multiply by "
                "the mask before each convolution, and give it to recurrence and attention."
            )


def register(name: str) -> Callable[[Model], Model]:
    """Makes a Flax module a system. It has a field `channels`, and is called with `speech`
    `[utterance, time, feature]`, `mask` `[utterance, time]` and the keyword `train`."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9][\w-]*", name)):
        raise InputError(
            f'Name a model in letters, digits, - and _, as in @register("GRU"): {name}'
        )

    def decorate(model: Model) -> Model:
        _REGISTERED[name] = AddedStage(name, model, name)
        return model

    return decorate


@functools.cache
def _run_file(name: str) -> None:
    try:
        runpy.run_path(os.path.expanduser(name))  # noqa: PTH111
    except Exception as error:
        raise InputError(f"{name} failed with {error!r}. Correct it, or ${VARIABLE}.") from error


def added_stages() -> tuple[AddedStage, ...]:
    """A stored model never names code to run: its user does, by an import or in the environment."""
    for name in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        _run_file(name)
    return tuple(_REGISTERED.values())
