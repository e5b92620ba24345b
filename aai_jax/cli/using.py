"""What the commands that use a trained model share."""

import argparse
import sys
import warnings
from typing import Any

from aai_jax.errors import InputError

MODEL_HELP = "a run's model folder, or a name on the Hugging Face Hub"


def declare_cpu(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")


def declare_audio(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--channel", type=int, help="the audio channel that holds the speech, counted from 1")
    add("--force", action="store_true", help="accept narrow-band audio, and files cut short")


def tell(message: object, *_: object) -> None:
    print("aai:", " ".join(str(message).split()), file=sys.stderr)


def open_model(name: str, *, cpu: bool, any_inputs: bool = False) -> Any:
    """Starts JAX. From here on, a warning is one line."""
    from aai_jax.experiments import hardware
    from aai_jax.inference.model import Model, load_model

    warnings.showwarning = tell  # type: ignore[assignment]
    warnings.filterwarnings("always", ".*simulated speech")
    hardware.start_jax(cpu=cpu)
    model = load_model(name)
    if not (any_inputs or isinstance(model, Model)):
        raise InputError(
            f"{name} holds {model.description.system}, which only aai invert can use. "
            "Give a model of whole utterances."
        )
    return model
