"""Every setting of a run, and the values that it may take. docs/dp-vae.md explains them."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

SSL_SUFFIX = "+ssl"  # After the name of a system or stage that reads self-supervised features.

Share = Annotated[float, Field(ge=0, lt=1)]
Weight = Annotated[float, Field(ge=0)]
Width = Annotated[int, Field(ge=1, le=4096)]
Blocks = Annotated[int, Field(ge=1, le=64)]
Duration = Annotated[int, Field(ge=2, le=90)]
BatchSize = Annotated[int, Field(ge=1, le=4096)]
Crop = Annotated[int, Field(ge=16)]
Rate = Annotated[float, Field(gt=0)]


def _odd(taps: int) -> int:
    if taps % 2 == 0:
        raise ValueError("a kernel needs an odd number of taps")
    return taps


def _not_one(folds: int) -> int:
    if folds == 1:
        raise ValueError("one fold would hold out every speaker")
    return folds


Taps = Annotated[int, Field(ge=1, le=31), pydantic.AfterValidator(_odd)]


class Settings(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Checked when made, and hashable, so that compiled programs can be keyed by it."""


class FrontEnd(Settings, frozen=True):
    """From audio to MFCCs, at 16 kHz and 100 frames a second."""

    normalise_level: bool = True
    coefficients: PositiveInt = 40
    mel_bands: Annotated[int, Field(ge=1, le=512)] = 128
    window_samples: Annotated[int, Field(ge=16)] = 480
    fft_samples: Annotated[int, Field(le=8192, multiple_of=2)] = 1024
    f_min: Weight = 50.0
    f_max: Annotated[float, Field(le=8000)] = 7360.0  # Higher bands lie in a resampler's roll-off.

    @pydantic.model_validator(mode="after")
    def _ordered(self) -> Self:
        pairs = ("coefficients", "mel_bands"), ("window_samples", "fft_samples")
        for small, large in pairs:
            if getattr(self, small) > getattr(self, large):
                raise ValueError(f"{small} may not exceed {large}")
        if self.f_min >= self.f_max:
            raise ValueError("f_min must be under f_max")
        return self


class SelfSupervised(Settings, frozen=True):
    """What a system named NAME+ssl reads in place of MFCCs. docs/features.md explains it."""

    model: Annotated[str, Field(min_length=1)] = "microsoft/wavlm-large"  # Or a folder.
    layers: Annotated[tuple[PositiveInt, ...], Field(min_length=1, max_length=4)] = (9,)

    @pydantic.field_validator("model")
    @classmethod
    def _from_anywhere(cls, model: str) -> str:
        folder = Path(model).expanduser()
        return str(folder.absolute()) if (folder / "config.json").is_file() else model

    @pydantic.field_validator("layers")
    @classmethod
    def _rising(cls, layers: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(layers)))


class Data(Settings, frozen=True):
    """From recordings to targets and splits."""

    sensors: tuple[str, ...] = ()  # Empty means the corpus's own.
    origin: Literal["speaker_mean", "jaw", "running"] = "speaker_mean"
    anchor: str = "JAW"  # Where a recording lacks it, the nearest sensor that all have.
    running_recordings: PositiveInt = 60
    add_posture: bool = True
    trim: Literal["labels", "audio"] = "labels"
    edge_jitter_frames: Annotated[int, Field(ge=0, le=100)] = 20
    longest_gap_frames: NonNegativeInt = 10
    validation_share: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    test_share: Annotated[float, Field(gt=0, le=0.5)] = 0.1  # Of a lone speaker's sentences.
    folds: Annotated[NonNegativeInt, pydantic.AfterValidator(_not_one)] = 0  # At most; 0 chooses.
    checks: bool = True


class BiLstmNetwork(Settings, frozen=True):
    """A rival's sizes and training default to the published ones. docs/rivals.md explains them."""

    width: Width = 300
    layers: Blocks = 2
    taps: Taps = 11


class DecompositionNetwork(Settings, frozen=True):
    width: Width = 128
    blocks: Blocks = 6
    bank_taps: Annotated[tuple[Taps, ...], Field(min_length=1)] = (1, 3, 3, 5, 5, 7, 7, 9)


class SafnNetwork(Settings, frozen=True):
    features: Width = 78
    lips_width: Width = 150
    tongue_width: Width = 100
    branch_width: Width = 20
    layers: Blocks = 3


class SpnNetwork(Settings, frozen=True):
    width: Width = 150
    layers: Blocks = 3
    cascade_width: Width = 128
    decomposed_width: Width = 100
    attention_layers: Blocks = 6
    heads: Blocks = 8
    head_size: Width = 64


class McadNetwork(Settings, frozen=True):
    width: Width = 256
    blocks: Blocks = 8
    heads: Blocks = 8
    durations: Annotated[tuple[Duration, ...], Field(min_length=1)] = (6, 9, 10, 15, 18)
    judge_blocks: Blocks = 6

    @pydantic.model_validator(mode="after")
    def _whole_heads(self) -> Self:
        if self.width % self.heads:
            raise ValueError("heads must divide width")
        return self


class BestNetwork(Settings, frozen=True):
    """Of our own model. docs/best.md explains it."""

    width: Width = 128
    blocks: Blocks = 8
    warp: Annotated[float, Field(ge=0, le=0.15)] = 0.04  # Of the mel axis. More could fold it.


class Network(Settings, frozen=True):
    """Sizes of the modules. The defaults are the paper's."""

    width: Width = 128  # Also the size of the speaker embedding.
    taps: Taps = 5
    blocks: Blocks = 6
    bank_width: Width = 128
    bank_taps: Annotated[tuple[Taps, ...], Field(min_length=1)] = (1, 3, 5, 7, 9)
    content_size: Width = 128
    speaker_blocks: Blocks = 2
    style_blocks: Blocks = 4
    content_inversion_blocks: Blocks = 3
    speaker_inversion_blocks: Blocks = 2
    decoder_residual: bool = True
    sigma: Literal["deviation", "variance"] = "deviation"
    distance: Literal["l1", "l2"] = "l1"
    bilstm: BiLstmNetwork = BiLstmNetwork()
    decomposition: DecompositionNetwork = DecompositionNetwork()
    safn: SafnNetwork = SafnNetwork()
    spn: SpnNetwork = SpnNetwork()
    mcad: McadNetwork = McadNetwork()
    best: BestNetwork = BestNetwork()


class Training(Settings, frozen=True):
    """How one kind of stage is optimised."""

    learning_rate: Annotated[float, Field(gt=0)]
    epochs: PositiveInt
    batch_size: Annotated[int, Field(ge=1, le=4096)] = 128
    dropout: Share = 0.3
    weight_decay: Weight = 1e-4
    decoupled_weight_decay: bool = False
    plateau_epochs: PositiveInt = 10
    plateau_factor: Annotated[float, Field(gt=0, le=1)] = 0.5
    patience_epochs: PositiveInt = 30


class VaeTraining(Training, frozen=True):
    learning_rate: Annotated[float, Field(gt=0)] = 1e-4
    epochs: PositiveInt = 3000
    kl_weight: Weight = 0.01  # Eq. 3's weight of 1 collapses the content code.


class DualPathTraining(Training, frozen=True):
    learning_rate: Annotated[float, Field(gt=0)] = 1e-3
    epochs: PositiveInt = 300
    content_weight: Weight = 1.0
    speaker_weight: Weight = 1.0


class PaddedTraining(Training, frozen=True):
    """Of a stage that takes one utterance a lane. Every lane is as long as the longest crop."""

    learning_rate: Rate = 1e-3
    epochs: PositiveInt = 50
    batch_size: BatchSize = 16
    dropout: Share = 0.0
    weight_decay: Weight = 0.0
    plateau_epochs: PositiveInt = 2
    patience_epochs: PositiveInt = 5
    crop_frames: Crop = 320  # A longer utterance gives a random excerpt.


class BiLstmTraining(PaddedTraining, frozen=True):
    batch_size: BatchSize = 10
    plateau_epochs: PositiveInt = 1
    correlation_weight: Weight = 900.0


class DecompositionTraining(VaeTraining, frozen=True):
    learning_rate: Rate = 1e-3
    epochs: PositiveInt = 50
    batch_size: BatchSize = 5
    dropout: Share = 0.0
    plateau_epochs: PositiveInt = 2
    patience_epochs: PositiveInt = 5
    kl_weight: Weight = 0.15  # The published 1:1 between means, in terms of our sums.


class SafnTraining(PaddedTraining, frozen=True):
    batch_size: BatchSize = 4


class SpnTraining(PaddedTraining, frozen=True):
    learning_rate: Rate = 1e-4
    epochs: PositiveInt = 20
    batch_size: BatchSize = 5
    dropout: Share = 0.1
    crop_frames: Crop = 300


class McadTraining(PaddedTraining, frozen=True):
    learning_rate: Rate = 3e-4
    epochs: PositiveInt = 250
    batch_size: BatchSize = 116
    dropout: Share = 0.1
    plateau_epochs: PositiveInt = 50
    plateau_factor: Annotated[float, Field(gt=0, le=1)] = 0.8
    patience_epochs: PositiveInt = 250
    crop_frames: Crop = 90
    plain_epochs: NonNegativeInt = 128  # Before the discriminator joins: 10,400 steps on HPRC.
    adversarial_weight: Weight = 1.0


class BestTraining(Training, frozen=True):
    learning_rate: Rate = 1e-3
    epochs: PositiveInt = 200
    batch_size: BatchSize = 32  # The fewest that the Hopper kernels take.
    dropout: Share = 0.1
    weight_decay: Weight = 0.01
    decoupled_weight_decay: bool = True
    patience_epochs: PositiveInt = 20
    correlation_weight: Weight = 2.0


class AddedTraining(PaddedTraining, frozen=True):
    """Of a model from outside the package, which sets its own dropout."""

    source: str = ""  # A run fills in a digest of the model's file.


class Engine(Settings, frozen=True):
    """How the work is laid out. All but the precision may change when a run is resumed."""

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: bool = True
    slots: NonNegativeInt = 0  # Members that train at once; 0 chooses.
    data_shards: NonNegativeInt = 0  # Devices that share out each batch; 0 chooses.
    cache_encodings: bool = True
    checkpoint_seconds: Weight = 60.0


class Config(Settings, frozen=True):
    systems: tuple[str, ...] = ()  # Rows of the table; empty means DP-VAE's, and the floors.
    system: str = "DP-VAE"  # The one that is stored as the model.
    baseline: str = ""  # If set, the table pairs every system with this one, and gives costs.
    corpus: str = ""  # What aai download has fetched, to train on when there is no --data.
    seeds: Annotated[tuple[NonNegativeInt, ...], Field(min_length=1)] = (0,)
    tuned_on: tuple[str, ...] = ()  # Speakers whose data chose these settings, in a sweep.
    front_end: FrontEnd = FrontEnd()
    ssl: SelfSupervised = SelfSupervised()
    data: Data = Data()
    network: Network = Network()
    vae: VaeTraining = VaeTraining()
    dual_path: DualPathTraining = DualPathTraining()
    bilstm: BiLstmTraining = BiLstmTraining()
    decomposition: DecompositionTraining = DecompositionTraining()
    safn: SafnTraining = SafnTraining()
    spn: SpnTraining = SpnTraining()
    mcad: McadTraining = McadTraining()
    best: BestTraining = BestTraining()
    added: dict[str, AddedTraining] = {}  # By the name that a model registered.
    engine: Engine = Engine()

    @property
    def uses_ssl(self) -> bool:
        return any(name.endswith(SSL_SUFFIX) for name in (self.system, *self.systems))
