"""The way back from prepared utterances to the recordings that they came from."""

import functools

from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.utterance import Corpus, Recording, Utterance
from aai_jax.features.cutting import utterances_of
from aai_jax.features.examples import labelled_speech
from aai_jax.features.front_end import analyse
from aai_jax.features.prepared import Prepared


class Sources:
    """Ask in the corpus's order: the last recording is kept, as it may hold many utterances."""

    def __init__(self, corpus: Corpus, prepared: Prepared, front_end: FrontEnd, data: Data) -> None:
        self._prepared, self._front_end, self._data = prepared, front_end, data
        self._recordings = {(r.speaker, r.name): r for r in corpus.recordings}
        self.read = functools.lru_cache(maxsize=1)(lambda recording: recording.read())

    def recording(self, index: int) -> Recording:
        speaker, name = str(self._prepared.speakers[index]), str(self._prepared.names[index])
        whole = self._recordings.get((speaker, name))
        return whole or self._recordings[speaker, name.rpartition("@")[0]]

    def utterance(self, index: int, whole: Utterance | None = None) -> tuple[Utterance, slice]:
        """And its frames that were prepared. `whole` stands in for the recording."""
        parts = utterances_of(whole or self.read(self.recording(index)))
        own = next((part for part in parts if part.name == self._prepared.names[index]), parts[0])
        labelled = labelled_speech(own) if self._data.trim == "labels" else None
        start, _ = labelled or analyse(own.audio, own.sample_rate, self._front_end)[1:]
        return own, slice(start, start + int(self._prepared.lengths[index]))
