"""TensorFlow Datasets builders on top of the readers. They need no TensorFlow.

Importing this module registers them. Each has one split, "train", in the order of `read_corpus`.
"""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from aai_jax.corpus import packed
from aai_jax.corpus.folder import BUNDLED, PUBLISHED, read_corpus
from aai_jax.corpus.utterance import Corpus, LeftOut, Phone, Utterance
from aai_jax.errors import InputError, UnusableUtteranceError

tfds = packed.import_tfds()


def _features() -> Any:
    def array(*shape: None, dtype: type = np.float32) -> Any:
        """As bytes, since TFDS would round a list of float64 to float32."""
        return tfds.features.Tensor(shape=shape, dtype=dtype, encoding="bytes")

    text = tfds.features.Text
    times = {edge: array(None, dtype=np.float64) for edge in ("start", "end")}
    intervals = {"label": tfds.features.Sequence(text()), **times}
    return tfds.features.FeaturesDict(
        {
            **{name: text() for name in ("speaker", "name", "sentence")},
            "audio": array(None),
            "sample_rate": np.int64,
            "channels": tfds.features.Sequence(text()),
            "ema": array(None, None),
            "phones": intervals,
            "sentences": intervals,
            "curated": np.bool_,
            "absent": tfds.features.Sequence(text()),
        }
    )


def _columns(intervals: tuple[Phone, ...]) -> dict[str, Any]:
    return {
        "label": [interval.label for interval in intervals],
        "start": np.array([interval.start for interval in intervals], np.float64),
        "end": np.array([interval.end for interval in intervals], np.float64),
    }


def _example(utterance: Utterance) -> dict[str, Any]:
    return vars(utterance) | {
        "audio": utterance.audio.ravel(),
        "ema": np.ascontiguousarray(utterance.ema),
        "channels": list(utterance.channels),
        "absent": list(utterance.absent),
        "phones": _columns(utterance.phones),
        "sentences": _columns(utterance.sentences),
    }


def _digest(utterance: Utterance) -> str:
    digest = hashlib.sha256(utterance.audio.tobytes() + utterance.ema.tobytes())
    labels = utterance.sentence, utterance.phones, utterance.sentences, utterance.absent
    digest.update(json.dumps([utterance.sample_rate, utterance.curated, labels]).encode())
    return digest.hexdigest()[:32]


class AaiCorpus(tfds.core.GeneratorBasedBuilder):  # type: ignore[name-defined]
    """Speech with EMA in mm at 100 Hz, x forward and z up."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS: str | None = "Give the folder of recordings as manual_dir."
    KIND: ClassVar[str] = ""  # The published corpus, if it is one.

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"file_format": "array_record"} | options)  # Parquet loses data.

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(
            builder=self,
            description=f"{AaiCorpus.__doc__} The licence of the recordings still applies.",
            features=_features(),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        corpus = read_corpus(
            dl_manager.manual_dir if self.MANUAL_DOWNLOAD_INSTRUCTIONS else BUNDLED
        )
        if self.KIND and kind_of(corpus) != self.KIND:
            raise InputError(f"{corpus.folder} holds other recordings than {self.KIND}'s alone.")
        return {packed.SPLIT: self._generate_examples(corpus)}

    def _generate_examples(self, corpus: Corpus) -> Iterator[tuple[int, dict[str, Any]]]:
        index: list[tuple[str, ...]] = []
        left_out = list(corpus.left_out)
        for recording in corpus.recordings:
            try:
                utterance = recording.read()
            except UnusableUtteranceError as error:
                left_out.append(LeftOut(recording.name, str(error)))
                continue
            yield len(index), _example(utterance)
            index.append((recording.speaker, recording.name, recording.session, _digest(utterance)))
        self.info.metadata.update(
            format_version=packed.FORMAT_VERSION,
            channels=corpus.channels,
            simulated=corpus.simulated,
            accepted=sorted(corpus.accepted),
            left_out=left_out,
            recordings=index,
        )


class AaiHprc(AaiCorpus):
    KIND = "hprc"


class AaiMochaTimit(AaiCorpus):
    KIND = "mocha-timit"


class AaiMngu0(AaiCorpus):
    KIND = "mngu0"


class AaiUscTimit(AaiCorpus):
    KIND = "usc-timit"


class AaiBundled(AaiCorpus):
    MANUAL_DOWNLOAD_INSTRUCTIONS = None


def kind_of(corpus: Corpus) -> str:
    firsts = [recording.files[0] for recording in corpus.recordings if recording.files]
    kinds = (name for name, reader in PUBLISHED.items() if all(map(reader.owns, firsts)))
    return next(kinds, "") if len(firsts) == len(corpus) else ""


def build(data: str, out: Path) -> Path:
    """Prepares `data` under `out` with the builder that suits it, and gives the new folder."""
    corpus = read_corpus(data)
    builders = {each.KIND: each for each in (*AaiCorpus.__subclasses__(), AaiCorpus)}
    builder = (AaiBundled if data == BUNDLED else builders[kind_of(corpus)])(data_dir=out)
    if builder.is_prepared():  # TFDS would keep it, whatever the recordings are now.
        raise InputError(f"{builder.data_dir} exists. Remove it, or give another --out.")
    config = tfds.download.DownloadConfig(manual_dir=corpus.folder, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    return Path(builder.data_dir)
