"""The processes of a run: several under `torchrun`, and otherwise one."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

import torch
from torch import distributed, nn

from matcher.runtime.errors import DeviceError
from matcher.training.hardware.bfloat16 import has_native_bfloat16


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def distribute(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        # The hybrid's sequential matching takes part in only some steps.
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def broadcast(self, value: float) -> float:
        """The main process's value, so that all take the same decision from a clock or a score."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.double, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def mixed_precision(self) -> torch.autocast:
        """bf16 where the hardware multiplies it natively. It has fp32's range, so it needs no loss scaling."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=has_native_bfloat16(self.device))


@contextmanager
def join_processes(device: str) -> Iterator[Processes]:
    size, chosen = int(os.environ.get("WORLD_SIZE", "1")), _choose(device)
    if size == 1:
        yield Processes(chosen)
        return
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    # Imported later, as DDP would, it would keep the group in its default arguments, and so alive.
    import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield Processes(chosen, distributed.get_rank(), size)
        distributed.barrier()
    finally:
        # The group's threads must end with it. One that is still at work when Python exits aborts the process, and
        # torchrun then stops the one that is exporting.
        gc.collect()
        distributed.destroy_process_group()


def _choose(device: str) -> torch.device:
    kind, _, number = device.partition(":")
    if kind not in ("auto", "cpu", "cuda") or (number and not number.isdecimal()):
        raise DeviceError(f"cannot train on {device!r}; choose auto, cpu, cuda or cuda:N")
    if kind == "cpu" or (kind == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise DeviceError(
            f"PyTorch {torch.__version__} sees {torch.cuda.device_count()} CUDA devices, so {device!r} is not there; "
            "install a CUDA build and a driver, or train with --device cpu"
        )
    return torch.device("cuda", index)
