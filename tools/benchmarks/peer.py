"""The peer: the same model in PyTorch, on padded batches of `[utterance, channel, 1, frame]`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from aai_jax.config import Config, Network

Tensor: TypeAlias = torch.Tensor
Arrays = Mapping[str, Any]


def _convolution(inputs: int, outputs: int, taps: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, taps), padding=(0, taps // 2))


def _load_layer(layer: nn.Module, kernel: np.ndarray, bias: np.ndarray) -> None:
    layer.weight.data.copy_(torch.tensor(kernel.T).reshape(layer.weight.shape))
    layer.bias.data.copy_(torch.tensor(bias))


def load(module: nn.Module, arrays: Arrays) -> None:
    """Copies in aai-jax's weights. Modules are named as its arrays are."""
    if isinstance(module, Bank):
        for index, bias in enumerate(np.split(arrays["bias"], len(module))):
            _load_layer(module[index], arrays[f"kernel_{index}"], bias)
    elif isinstance(module, nn.ModuleList):
        kernels, biases = (np.concatenate(arrays[name]) for name in ("kernel", "bias"))
        for layer, kernel, bias in zip(module, kernels, biases, strict=True):
            _load_layer(layer, kernel, bias)
    elif isinstance(module, nn.Conv2d | nn.Linear):
        _load_layer(module, arrays["kernel"], arrays["bias"])
    else:
        for name, child in module.named_children():
            load(child, arrays[name])


def _norm(x: Tensor, mask: Tensor) -> Tensor:
    x, frames = x.float() * mask, mask.sum(-1, keepdim=True)
    mean = x.sum(-1, keepdim=True) / frames
    variance = (x * x).sum(-1, keepdim=True) / frames - mean * mean
    return (x - mean) * torch.rsqrt(variance.clamp_min(0) + 1e-5)


class Bank(nn.ModuleList):
    def __init__(self, sizes: Network, inputs: int) -> None:
        super().__init__(_convolution(inputs, sizes.bank_width, taps) for taps in sizes.bank_taps)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([functional.relu(layer(x)) for layer in self], 1)


class ConvBlocks(nn.ModuleList):
    def __init__(self, width: int, taps: int, blocks: int) -> None:
        super().__init__(_convolution(width, width, taps) for _ in range(2 * blocks))

    def forward(
        self, x: Tensor, mask: Tensor, rate: float, after: Callable[[Tensor, int], Tensor] | None
    ) -> Tensor:
        keep = mask.to(x.dtype)

        def layer(y: Tensor, index: int) -> Tensor:
            y = functional.relu(self[index](y))
            return functional.dropout(after(y, index) if after else y, rate).to(x.dtype) * keep

        x = x * keep
        for index in range(0, len(self), 2):
            x = x + layer(layer(x, index), index + 1)
        return x


class DenseBlocks(nn.ModuleList):
    def __init__(self, width: int, blocks: int) -> None:
        super().__init__(nn.Linear(width, width) for _ in range(2 * blocks))

    def forward(self, x: Tensor, rate: float) -> Tensor:
        for index in range(0, len(self), 2):
            y = functional.dropout(functional.relu(self[index](x)), rate)
            x = x + functional.dropout(functional.relu(self[index + 1](y)), rate)
        return x


class Encoder(nn.Module):
    def __init__(self, sizes: Network, inputs: int) -> None:
        super().__init__()

        def trunk(**heads: nn.Module) -> nn.ModuleDict:
            projection = _convolution(len(sizes.bank_taps) * sizes.bank_width, sizes.width)
            blocks = ConvBlocks(sizes.width, sizes.taps, sizes.blocks)
            return nn.ModuleDict({"input": projection, "blocks": blocks, **heads})

        self.bank = Bank(sizes, inputs)
        self.speaker = trunk(dense=DenseBlocks(sizes.width, sizes.speaker_blocks))
        self.content = trunk(posterior=_convolution(sizes.width, 2 * sizes.content_size))

    def forward(self, x: Tensor, mask: Tensor, rate: float) -> tuple[Tensor, ...]:
        bank, speaker, content = self.bank(x), self.speaker, self.content
        pooled = speaker.blocks(speaker.input(bank), mask, rate, None).sum((2, 3)) / mask.sum(
            (2, 3)
        )
        y = content.blocks(content.input(bank), mask, rate, lambda y, _: _norm(y, mask))
        return *content.posterior(y).float().chunk(2, 1), speaker.dense(pooled, rate)


class Decoder(nn.Module):
    def __init__(self, sizes: Network, outputs: int) -> None:
        super().__init__()
        self.dense = DenseBlocks(sizes.width, sizes.style_blocks)
        self.style = nn.Linear(sizes.width, 4 * sizes.blocks * sizes.width)
        self.input = _convolution(sizes.content_size, sizes.width)
        self.blocks = ConvBlocks(sizes.width, sizes.taps, sizes.blocks)
        self.output = _convolution(sizes.width, outputs)

    def forward(self, content: Tensor, speaker: Tensor, mask: Tensor, rate: float) -> Tensor:
        style = self.style(self.dense(speaker, rate)).view(len(mask), len(self.blocks), 2, -1, 1, 1)

        def adain(y: Tensor, layer: int) -> Tensor:
            return _norm(y, mask) * (1 + style[:, layer, 0]) + style[:, layer, 1]

        return self.output(self.blocks(self.input(content), mask, rate, adain)).float()


def _over_frames(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum()


class Vae(nn.Module):
    def __init__(self, config: Config, features: int) -> None:
        super().__init__()
        self.encoder = Encoder(config.network, features)
        self.decoder = Decoder(config.network, features)
        self.dropout, self.kl_weight = config.vae.dropout, config.vae.kl_weight

    def forward(self, mask: Tensor, x: Tensor) -> Tensor:
        rate = self.dropout * self.training
        mean, log_variance, speaker = self.encoder(x, mask, rate)
        content = (
            mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        )
        error = (self.decoder(content, speaker, mask, rate) - x).abs()
        kl = log_variance.exp() + mean * mean - 1 - log_variance
        return _over_frames(error, mask) + self.kl_weight * _over_frames(kl, mask)


class DualPath(nn.Module):
    """Takes the frozen encoders' outputs ready made, as from a cache."""

    def __init__(self, config: Config, channels: int) -> None:
        super().__init__()
        sizes, self.dropout = config.network, config.dual_path.dropout
        blocks = ConvBlocks(sizes.content_size, sizes.taps, sizes.content_inversion_blocks)
        output = _convolution(sizes.content_size, sizes.content_size)
        self.content_inversion = nn.ModuleDict({"blocks": blocks, "output": output})
        dense = DenseBlocks(sizes.width, sizes.speaker_inversion_blocks)
        linear = nn.Linear(sizes.width, sizes.width)
        self.speaker_inversion = nn.ModuleDict({"dense": dense, "output": linear})
        self.decoder = Decoder(sizes, channels)

    def forward(self, mask: Tensor, ema: Tensor, *encodings: Tensor) -> Tensor:
        content, speaker, true_content, true_speaker = encodings
        rate, inversion = self.dropout * self.training, self.content_inversion
        content = inversion.output(inversion.blocks(content, mask, rate, None))
        speaker = self.speaker_inversion.output(self.speaker_inversion.dense(speaker, rate))
        return (
            _over_frames((content.float() - true_content).abs(), mask)
            + (speaker.float() - true_speaker).abs().sum(1).mean()
            + _over_frames((self.decoder(content, speaker, mask, rate) - ema).abs(), mask)
        )
