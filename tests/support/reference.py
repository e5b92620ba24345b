"""The paper's equations in plain float64 NumPy, for one utterance of `[frame, channel]`."""

import numpy as np


def relu(x):
    return np.maximum(x, 0)


def convolve(x, kernel):
    channels = [
        sum(
            np.correlate(np.pad(x[:, i], len(kernel) // 2), kernel[:, i, o], "valid")
            for i in range(kernel.shape[1])
        )
        for o in range(kernel.shape[2])
    ]
    return np.stack(channels, axis=1)


def instance_norm(x, network):  # Eq. 1
    variance = x.var(0) + 1e-5
    return (x - x.mean(0)) / (np.sqrt(variance) if network.sigma == "deviation" else variance)


def linear(x, weights):
    return x @ weights["kernel"] + weights["bias"]


def blocks(x, weights, operation, after=lambda y, block, layer: y, residual=True):
    for block, (kernels, biases) in enumerate(zip(weights["kernel"], weights["bias"], strict=True)):
        y = x
        for layer in range(2):
            y = after(relu(operation(y, kernels[layer]) + biases[layer]), block, layer)
        x = x + y if residual else y
    return x


def encode(x, weights, network):
    kernels = [weights["bank"][f"kernel_{i}"] for i in range(len(network.bank_taps))]
    bank = relu(np.concatenate([convolve(x, k) for k in kernels], 1) + weights["bank"]["bias"])
    own, speaker = weights["content"], None
    content = blocks(
        linear(bank, own["input"]), own["blocks"], convolve, lambda y, *_: instance_norm(y, network)
    )
    if other := weights.get("speaker"):
        pooled = blocks(linear(bank, other["input"]), other["blocks"], convolve).mean(0)
        speaker = blocks(pooled, other["dense"], np.matmul)
    return linear(content, own["mean"]), linear(content, own["log_variance"]), speaker


def decode(content, speaker, weights, network):
    style = linear(blocks(speaker, weights["dense"], np.matmul), weights["style"])
    style = style.reshape(network.blocks, 2, 2, network.width)

    def adain(y, block, layer):  # Eq. 2
        return (1 + style[block, layer, 0]) * instance_norm(y, network) + style[block, layer, 1]

    x = linear(content, weights["input"])
    x = blocks(x, weights["blocks"], convolve, adain, network.decoder_residual)
    return linear(x, weights["output"])


def invert(content, speaker, weights):
    own = weights["content_inversion"]
    content = linear(blocks(content, own["blocks"], convolve), own["output"])
    if other := weights.get("speaker_inversion"):
        speaker = linear(blocks(speaker, other["dense"], np.matmul), other["output"])
    return content, speaker


def distance(a, b, network):  # Eq. 4 and 7-9, before the mean
    return np.linalg.norm(a - b, {"l1": 1, "l2": 2}[network.distance], axis=-1)


def kl(mean, log_variance):  # Eq. 5, before the mean
    variance = np.exp(log_variance)
    return (variance + mean**2 - 1 - np.log(variance)).sum(-1)
