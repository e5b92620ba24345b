"""Times the rivals in PyTorch. A batch is ready on the device, padded only to its own longest."""

import functools
import traceback
from collections.abc import Callable, Generator, Sequence

import joblib
import torch

from tools.benchmarks import rivals_torch
from tools.benchmarks.cases import CHANNELS, COEFFICIENTS, Row
from tools.benchmarks.rivals import Rival
from tools.benchmarks.theirs import _as_graph, _time_in_processes
from tools.benchmarks.workers import median_seconds

GPU_STEPS = 4
MCAD_STREAMS = 2  # Each holds gigabytes, and one nearly fills the device's cores.


def _trainer(rival: Rival, device: str) -> Callable[[], None]:
    model, gpu = rivals_torch.MODELS[rival.name]().to(device), device == "cuda"
    groups = [
        [weight for name, weight in model.named_parameters() if name.startswith("judges") == judge]
        for judge in (False, True)
    ]
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True, capturable=gpu)
    batch = [
        torch.randn(rival.settings.batch_size, rival.padded_frames, width, device=device)
        for width in (COEFFICIENTS, CHANNELS, rivals_torch.EMBEDDINGS, rivals_torch.PHONES)
    ]

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=gpu, cache_enabled=False):
            losses = model(*batch)
        for loss, group in zip(losses, groups, strict=False):  # One forward pass, as ours has.
            loss.backward(inputs=group, retain_graph=loss is not losses[-1])
        optimiser.step()

    return step


def _time_on_gpu(steps: Sequence[Callable[[], None]]) -> float:
    def work() -> None:
        for step in [*steps] * GPU_STEPS:
            step()
        torch.cuda.synchronize()

    work()
    return median_seconds(work, gpu=True) / GPU_STEPS / len(steps)


def step(rival: Rival, *, gpu: bool) -> Generator[Row | None, None, None]:
    """On a GPU, the faster of eager steps and of CUDA graphs on a stream for each member."""
    torch.backends.cudnn.benchmark = True
    torch.set_num_threads(1)
    make = functools.partial(_trainer, rival, "cuda" if gpu else "cpu")
    (first := make())()
    if gpu:
        torch.cuda.empty_cache()
    yield None
    if gpu:
        times = {"eager": _time_on_gpu([first])}
        torch.cuda.empty_cache()
        streams = MCAD_STREAMS if rival.name == "MCAD" else rival.members
        try:
            times["CUDA graphs"] = _time_on_gpu([_as_graph(make()) for _ in range(streams)])
        except RuntimeError:  # Not every layer can be captured on every release.
            traceback.print_exc()
    else:
        times = {"eager": _time_in_processes(first, min(rival.members, joblib.cpu_count()))[0]}
    fastest = min(times, key=times.__getitem__)
    yield {
        "peer": f"PyTorch, {fastest}",
        "peer_seconds": times[fastest],
        "peer_times": times,
        "peer_parameters": rivals_torch.parameters(rivals_torch.MODELS[rival.name]()),
    }
