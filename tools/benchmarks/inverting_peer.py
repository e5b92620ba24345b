"""Inverting in PyTorch: `python -m tools.benchmarks.inverting_peer MODEL AUDIO OUT`.

It borrows our way of cutting at pauses, so that both sides run the network on the same frames.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import torch
import torchaudio

from aai_jax.config import Config
from aai_jax.features import front_end, pauses
from aai_jax.features.cepstra import HOP, SAMPLE_RATE
from aai_jax.protocol.channels import CHANNELS, FRAME_RATE
from tools.benchmarks import peer

BATCH = 8  # Pieces of like length.


class Inverter:
    def __init__(self, model: Path) -> None:
        weights: dict[str, Any] = {}
        for name, array in np.load(model / "all-speakers.npz").items():
            *parents, leaf = name.split("/")
            branch = weights
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[leaf] = array
        config, content = Config(), weights["acoustic_encoder"]["content"]
        heads = content["mean"], content["log_variance"]
        content["posterior"] = {k: np.concatenate([h[k] for h in heads], -1) for k in heads[0]}
        self.encoder = peer.Encoder(config.network, config.front_end.coefficients)
        self.path = peer.DualPath(config, len(CHANNELS))
        peer.load(self.encoder, weights["acoustic_encoder"])
        peer.load(self.path, weights | {"decoder": weights["articulatory_decoder"]})
        for module in (self.encoder, self.path):
            module.to(memory_format=torch.channels_last)
        self.scale = torch.tensor(weights["statistics"]["mfcc_scale"])
        bands = {"n_fft": 1024, "win_length": 480, "hop_length": HOP, "f_min": 50, "f_max": 7360}
        self.mfcc = torchaudio.transforms.MFCC(SAMPLE_RATE, 40, melkwargs=bands)

    def features(self, audio: np.ndarray, power: np.ndarray, piece: pauses.Span) -> peer.Tensor:
        around = piece.widened(pauses.REACH, pauses.Span(0, len(power)))
        samples = torch.from_numpy(audio[around.start * HOP : around.end * HOP])
        gain = front_end.SPEECH_RMS / front_end.speech_level(power[around.frames]) ** 0.5
        frames = self.mfcc((samples - samples.mean()) * gain).T / self.scale
        return frames[piece.start - around.start :][: piece.length]

    def predict(self, utterances: list[peer.Tensor]) -> np.ndarray:
        def padded(tensors: list[peer.Tensor]) -> peer.Tensor:
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).mT[:, :, None]

        mask = padded([torch.ones(len(frames), 1) for frames in utterances])
        content, _, speaker = self.encoder(padded(utterances), mask, 0.0)
        inversion, other = self.path.content_inversion, self.path.speaker_inversion
        content = inversion.output(inversion.blocks(content, mask, 0.0, None))
        speaker = other.output(other.dense(speaker, 0.0))
        return self.path.decoder(content, speaker, mask, 0.0)[:, :, 0].mT.numpy()

    def invert(self, path: Path, out: Path) -> None:
        samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
        audio = soxr.resample(samples[:, 0], rate, SAMPLE_RATE)
        powers = pauses.measure(audio)
        pieces = sorted(pauses.cut(pauses.find_speech(powers), powers), key=lambda p: p.length)
        table = np.zeros((len(powers.plain), len(CHANNELS) + 2))
        table[:, 0] = np.arange(len(table)) / FRAME_RATE
        for first in range(0, len(pieces), BATCH):
            batch = pieces[first : first + BATCH]
            predicted = self.predict([self.features(audio, powers.plain, p) for p in batch])
            for piece, positions in zip(batch, predicted, strict=True):
                table[piece.frames, 1:-1], table[piece.frames, -1] = positions[: piece.length], 1
        header = ",".join(["time", *CHANNELS, "valid"])
        np.savetxt(out / f"{path.stem}.csv", table, "%.3f", ",", header=header, comments="")


def main(model: Path, audio: Path, out: Path) -> None:
    out.mkdir(exist_ok=True)
    inverter = Inverter(model)
    with torch.inference_mode():
        for path in sorted(audio.glob("*.wav")) if audio.is_dir() else [audio]:
            inverter.invert(path, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
