"""Time ConvNet3D-4's training step and inference beside the stock variants, with peak memory.

    python tools/benchmarks/convnet.py [--size 169,208,179] [--batch 1] [--repeats 3] [--device cuda]
                                       [--only training|inference]

Each variant runs in its own process, one after the other, and is stopped once it cannot be the best stock
variant. Run it on an idle machine.
"""

import math
import multiprocessing
import resource
import signal
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import Any

import fire
import torch
from torch.nn import functional as F

from shared_networks import ConvNet3D4

_LONG_STEP = 20  # seconds; such a step is timed once
_COMPILING = 60  # seconds allowed on top of the first step


@dataclass(frozen=True)
class Variant:
    name: str
    fast: bool = False
    dtype: torch.dtype | None = None
    channels_last: bool = False
    compiled: bool = False


def variants(device: torch.device, *, emulated_bf16: bool) -> list[Variant]:
    """Return admri's default first. Where the hardware lacks bf16, emulating it only slows a variant."""
    # Imported here, so that MONAI does not count towards each variant's memory.
    from admri.workflows.precision import reduced_dtype

    native = reduced_dtype(device)
    stock = []
    for dtype in dict.fromkeys([torch.bfloat16 if emulated_bf16 else native, None]):
        name = f"stock {str(dtype or torch.float32).removeprefix('torch.')}, channels-last"
        stock.append(Variant(f"{name}, compiled", dtype=dtype, channels_last=True, compiled=True))
        stock.append(Variant(name, dtype=dtype, channels_last=True))
    plain = [Variant("stock float32"), Variant("stock float32, compiled", compiled=True)]
    return [Variant("admri", fast=True, dtype=native), *(stock + plain if native else plain + stock)]


def measure(
    variant: Variant, training: bool, shape: tuple[int, ...], device: torch.device, repeats: int, limit: float
) -> tuple[float, float]:
    """Return a step's median seconds and the peak GB. The process ends if a step takes over `limit`."""
    torch.manual_seed(0)
    network: Any = ConvNet3D4(input_size=shape[2:], fast=variant.fast).to(device).train(training)
    scans, labels = torch.rand(shape, device=device), torch.zeros(shape[0], dtype=torch.long, device=device)
    if variant.channels_last:
        network = network.to(memory_format=torch.channels_last_3d)
        scans = scans.to(memory_format=torch.channels_last_3d)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    model = torch.compile(network) if variant.compiled else network
    on_gpu = device.type == "cuda"
    torch.backends.cudnn.benchmark = not variant.fast

    def step(allowance: float = 0) -> float:
        signal.alarm(0 if math.isinf(limit) else math.ceil(limit + allowance))
        start = time.perf_counter()
        with torch.set_grad_enabled(training):
            with torch.autocast(device.type, variant.dtype, enabled=variant.dtype is not None):
                logits = model(scans)
            if training:
                optimizer.zero_grad()
                F.cross_entropy(logits.float(), labels).backward()
                optimizer.step()
        if on_gpu:
            torch.cuda.synchronize(device)
        return time.perf_counter() - start

    times = [step(_COMPILING if variant.compiled or on_gpu else 0)]
    if variant.compiled or on_gpu or times[0] < _LONG_STEP:
        for _ in range(20 * on_gpu):
            step(_COMPILING)
        times = [step()]
        times += [step() for _ in range(repeats - 1) if times[0] < _LONG_STEP]
    signal.alarm(0)
    peak = torch.cuda.max_memory_allocated(device) if on_gpu else peak_resident_bytes()
    return statistics.median(times), peak / 1e9


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main(
    size: tuple[int, int, int] = (169, 208, 179),
    batch: int = 1,
    repeats: int = 3,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    emulated_bf16: bool = False,
    only: str | None = None,
) -> None:
    """Print a table for the training step (forward, backward and AdamW) and one for inference."""
    target, shape = torch.device(device), (batch, 1, *size)
    hardware = (
        torch.cuda.get_device_name(target) if target.type == "cuda" else f"{torch.get_num_threads()} threads"
    )
    print(f"ConvNet3D-4 on {shape}, {hardware}, torch {torch.__version__}")
    for training in {None: (True, False), "training": (True,), "inference": (False,)}[only]:
        print(f"\n{'Training step' if training else 'Inference':<44}seconds   peak GB")
        times: list[float] = []
        for variant in variants(target, emulated_bf16=emulated_bf16):
            limit = max(_LONG_STEP, 1.2 * min(times[1:], default=math.inf))
            try:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    seconds, peak = pool.submit(
                        measure, variant, training, shape, target, repeats, limit
                    ).result()
            except BrokenProcessPool:
                print(f"{variant.name:<42}stopped: over {limit:.0f} s, or out of memory", flush=True)
                continue
            times.append(seconds)
            print(f"{variant.name:<42}{seconds:9.3f}{peak:10.2f}", flush=True)
        print(f"admri is {min(times[1:]) / times[0]:.1f}× as fast as the best stock variant")


if __name__ == "__main__":
    fire.Fire(main)
