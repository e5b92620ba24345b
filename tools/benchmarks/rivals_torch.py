"""The rivals in PyTorch's built-in layers, at the published sizes. Each gives its losses.

They mask and pack nothing, so padding leaks into their outputs. That only makes them quicker.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from aai_jax.config import Network
from tools.benchmarks.cases import CHANNELS, COEFFICIENTS

SIZES = Network()
EMBEDDINGS, PHONES, TONGUE = 2 * SIZES.decomposition.width, 61, 6


def _along_time(layer: nn.Module, x: Tensor) -> Tensor:
    return layer(x.transpose(1, 2)).transpose(1, 2)


def _lstm(inputs: int, size: int, layers: int = 1) -> nn.Module:
    return nn.LSTM(inputs, size, layers, batch_first=True, bidirectional=True)


def _two_dense(inputs: int, hidden: int, size: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, size))


def _lips_only(x: Tensor) -> Tensor:
    return functional.pad(x[..., TONGUE:], (TONGUE, 0))


def _joined_error(tongue: Tensor, lips: Tensor, ema: Tensor) -> Tensor:
    return functional.mse_loss(torch.cat([tongue[..., :TONGUE], lips[..., TONGUE:]], -1), ema)


class Head(nn.Module):
    def __init__(self, inputs: int, size: int, layers: int) -> None:
        super().__init__()
        self.lstm, self.output = (
            _lstm(inputs, size, layers),
            _two_dense(2 * size, 2 * size, CHANNELS),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.lstm(x)[0])


class BiLstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        width = SIZES.bilstm.width
        self.first = nn.Conv1d(COEFFICIENTS, width, SIZES.bilstm.taps, padding="same")
        self.second, self.output = nn.Linear(width, width), nn.Linear(2 * width, CHANNELS)
        self.lstms = nn.ModuleList([_lstm(width, width), _lstm(2 * width, width)])
        taps = torch.sinc(0.2 * torch.arange(-25, 26)) * torch.hann_window(51, periodic=False)
        self.register_buffer("taps", (taps / taps.sum()).repeat(CHANNELS, 1, 1))

    def forward(self, speech: Tensor, ema: Tensor, *_: Tensor) -> list[Tensor]:
        x = self.second(_along_time(self.first, speech).relu()).relu()
        for lstm in self.lstms:
            x = lstm(x)[0].relu()
        x = functional.conv1d(self.output(x).mT, self.taps, padding=25, groups=CHANNELS).mT.float()
        r = functional.cosine_similarity(x - x.mean(1, True), ema - ema.mean(1, True))
        return [(0.1 * ((x - ema) ** 2).sum() - 900 * r.sum()) / len(x)]


class Safn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        own = SIZES.safn
        self.features = nn.Linear(EMBEDDINGS, own.features)
        self.lips = Head(own.features, own.lips_width, own.layers)
        self.from_features = _two_dense(own.features, own.features, own.branch_width)
        self.from_lips = _two_dense(CHANNELS, own.features, own.branch_width)
        self.tongue = Head(2 * own.branch_width, own.tongue_width, own.layers)

    def forward(self, speech: Tensor, ema: Tensor, embeddings: Tensor, *_: Tensor) -> list[Tensor]:
        features = self.features(embeddings).relu()
        lips = _lips_only(self.lips(features))
        tongue = self.tongue(torch.cat([self.from_features(features), self.from_lips(lips)], -1))
        return [_joined_error(tongue, lips, ema)]


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.heads, inner = heads, heads * head_size
        self.inputs, self.output = nn.Linear(width, 3 * inner), nn.Linear(inner, width)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        query, key, value = self.inputs(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        bias = None if bias is None else bias.to(query.dtype)
        y = functional.scaled_dot_product_attention(query, key, value, bias)
        return self.output(y.transpose(1, 2).flatten(2))


class Spn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        own, taps = SIZES.spn, (1, 3, 5, 7, 9)
        self.cascade = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(
                    own.cascade_width if k > 1 else COEFFICIENTS, own.cascade_width, k, 1, k // 2
                ),
                nn.LeakyReLU(),
                nn.MaxPool1d(k, 1, k // 2),
            )
            for k in taps
        )
        layers = range(own.attention_layers)
        self.attention = nn.ModuleList(
            Attention(COEFFICIENTS, own.heads, own.head_size) for _ in layers
        )
        self.norms = nn.ModuleList(nn.LayerNorm(COEFFICIENTS) for _ in layers)
        self.decomposed = nn.Linear(EMBEDDINGS, own.decomposed_width)
        joined = len(taps) * own.cascade_width + COEFFICIENTS + PHONES + own.decomposed_width
        self.fusion = nn.Linear(joined + CHANNELS, 2 * own.width)
        self.phones, self.lips, self.tongue = (
            Head(inputs, own.width, own.layers)
            for inputs in (PHONES, 2 * own.width, 2 * own.width + CHANNELS)
        )

    def forward(
        self, speech: Tensor, ema: Tensor, embeddings: Tensor, phones: Tensor
    ) -> list[Tensor]:
        from_phones, x, parts = self.phones(phones), speech.mT, []
        for layer in self.cascade:
            parts.append((x := layer(x)).mT)
        for attention, norm in zip(self.attention, self.norms, strict=True):
            speech = norm(speech + functional.dropout(attention(speech), 0.1))
        joined = torch.cat([*parts, speech, phones, self.decomposed(embeddings), from_phones], -1)
        fused = functional.leaky_relu(self.fusion(joined))
        lips = _lips_only(self.lips(fused))
        tongue = self.tongue(torch.cat([fused, lips], -1))
        return [2 * _joined_error(tongue, lips, ema) + functional.mse_loss(from_phones, ema)]


class Block(nn.Module):
    def __init__(self, width: int, heads: int, snake: float) -> None:
        super().__init__()
        self.rates = (snake, 0.2) if snake else ()
        self.first, self.second = (
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.SiLU(),
                nn.Dropout(0.1),
                nn.Linear(4 * width, width),
                nn.Dropout(0.1),
            )
            for _ in range(2)
        )
        self.attention_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.gates, self.gain = nn.Linear(width // heads, 2), nn.Parameter(torch.ones(heads, 1, 1))
        self.attention = Attention(width, heads, width // heads)
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        self.depthwise = nn.ModuleList(
            nn.Conv1d(width, width, 5, padding=2, groups=width) for _ in self.rates or [0]
        )
        self.pointwise = nn.ModuleList(nn.Linear(width, width) for _ in self.rates)
        self.project = nn.Sequential(
            nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width), nn.Dropout(0.1)
        )

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        x = x + self.first(x) / 2
        y = self.attention_norm(x)
        a, b = self.gates(y.unflatten(2, (len(bias), -1)).transpose(1, 2)).sigmoid().chunk(2, -1)
        x = x + functional.dropout(self.attention(y, (a * (b * self.gain - 1) + 2) * bias), 0.1)
        y = self.expand(x)
        branches = [_along_time(layer, y) for layer in self.depthwise]
        for index, (rate, layer) in enumerate(zip(self.rates, self.pointwise, strict=True)):
            y = layer(functional.silu(branches[index]))
            branches[index] = y + torch.sin(rate * y) ** 2 / rate
        x = x + self.project(sum(branches[1:], branches[0]))
        return self.norm(x + self.second(x) / 2)


class Conformer(nn.Module):
    """With the masking that comes before it."""

    def __init__(self, width: int, heads: int, snakes: list[float]) -> None:
        super().__init__()
        self.vector, self.positions = nn.Parameter(torch.rand(width)), nn.Embedding(320, heads)
        self.blocks = nn.ModuleList(Block(width, heads, snake) for snake in snakes)

    def forward(self, x: Tensor) -> list[Tensor]:
        centres = (torch.rand(len(x), 1, x.shape[1], device=x.device) < 0.032).float()
        outputs = [torch.where(functional.max_pool1d(centres, 5, 1, 2).mT > 0, self.vector, x)]
        time = torch.arange(x.shape[1], device=x.device)
        offsets = time - time[:, None]
        far = (80 + torch.log(offsets.abs().clamp(1) / 80) / math.log(10) * 80).long().clamp(0, 159)
        buckets = (offsets > 0) * 160 + torch.where(offsets.abs() < 80, offsets.abs(), far)
        bias = self.positions.weight.T.index_select(1, buckets.flatten()).unflatten(
            1, buckets.shape
        )
        for block in self.blocks:
            outputs.append(block(outputs[-1], bias))
        return outputs[1:]


class Judge(nn.Module):
    def __init__(self, duration: int) -> None:
        super().__init__()
        self.marks = nn.Parameter(torch.randn(CHANNELS // 2, 1, 90))
        self.blocks = Conformer(duration, 1, [0.0] * SIZES.mcad.judge_blocks)
        self.duration, self.output = duration, nn.Conv1d(duration, 1, 3, padding=1)

    def forward(self, both: Tensor) -> tuple[Tensor, Tensor]:
        rows = [both.mT.unflatten(1, (-1, 2)), self.marks.expand(len(both), -1, -1, -1)]
        features = self.blocks(torch.cat(rows, 2).reshape(len(both), -1, self.duration))
        measured, predicted = self.output(features[-1].mT).float().chunk(2)
        matching = sum(functional.l1_loss(*own.chunk(2)) for own in features)
        fooling = ((predicted - 1) ** 2).mean() + 2 * matching
        return fooling, ((measured - 1) ** 2 + predicted**2).mean()


class Mcad(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        own = SIZES.mcad
        self.input = nn.Sequential(nn.LayerNorm(COEFFICIENTS), nn.Linear(COEFFICIENTS, own.width))
        self.blocks = Conformer(own.width, own.heads, [5, 7, 11, 13, 0, 0, 0, 0])
        self.output = nn.Linear(own.width, CHANNELS)
        self.judges = nn.ModuleList(map(Judge, own.durations))

    def forward(self, speech: Tensor, ema: Tensor, *_: Tensor) -> list[Tensor]:
        predicted = self.output(self.blocks(self.input(speech))[-1]).float()
        both = torch.cat([ema, predicted])
        fooling, judging = zip(*(judge(both) for judge in self.judges), strict=True)
        return [functional.mse_loss(predicted, ema) + sum(fooling), sum(judging)]


class Gru(nn.Module):
    """examples/gru.py."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.first = nn.Conv1d(COEFFICIENTS, width, 5, padding=2)
        self.gru = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.norm, self.attention = nn.LayerNorm(2 * width), Attention(2 * width, 2, width)
        self.output = nn.Linear(2 * width, CHANNELS)

    def forward(self, speech: Tensor, ema: Tensor, *_: Tensor) -> list[Tensor]:
        x = self.gru(functional.dropout(_along_time(self.first, speech).relu(), 0.1))[0]
        return [functional.mse_loss(self.output(x + self.attention(self.norm(x))), ema)]


MODELS: dict[str, type[nn.Module]] = {
    "BiLSTM": BiLstm,
    "SAFN": Safn,
    "SPN": Spn,
    "MCAD": Mcad,
    "GRU": Gru,
}


def parameters(model: nn.Module) -> int:
    """Without the second bias that PyTorch gives a gate, which only adds to the first."""
    total = sum(weight.numel() for weight in model.parameters())
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            doubled = 4 if isinstance(layer, nn.LSTM) else 2
            total -= 2 * layer.num_layers * doubled * layer.hidden_size
    return total
