"""The training loop: steps, validation, early stopping and checkpoints."""

import copy
import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from matcher.evaluation.progress import Report
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.training.checkpoints.checkpoint import Checkpoint, save_checkpoint
from matcher.training.dataset.sampler import BatchSampler
from matcher.training.hardware.processes import Processes
from matcher.training.hardware.threads import ThreadGovernor
from matcher.training.loop.validation import part_scores, validate
from matcher.training.losses.objectives import OBJECTIVES, StepLoss
from matcher.training.optimizer import Optimizer
from matcher.training.preparation import PreparedRun

logger = logging.getLogger(__name__)


_WARMUP_STEPS = 30
_MIN_DATA_SHARE = 0.5  # a run that sees less of the data gets a warning
_VALIDATION_SHARE, _MIN_VALIDATION_SECONDS = 0.03, 5  # of `minutes`, for one validation


class Trainer:
    """Validation and the result use a moving average of the weights, which is less noisy than the weights."""

    def __init__(self, run: PreparedRun, processes: Processes, path: Path) -> None:
        network, corpus, options, checkpoint = run.network, run.corpus, run.options, run.checkpoint
        self.network = network.to(processes.device)
        self.valid, self.options, self.processes = run.validation, options, processes
        self.checkpoint, self.progress, self.path = checkpoint, checkpoint.progress, path
        self.progress.is_published = False
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.best = _snapshot(self.average)
        self.optimizer = Optimizer(self.network, run.pretrained_embeddings, processes.size == 1)
        self.loss = processes.distribute(StepLoss(network, corpus, options, run.distillation, run.paraphrases))
        keeps_all_examples = options.negatives == "given" and not OBJECTIVES[network.objective].ranks_whole_batch
        examples = np.flatnonzero(keeps_all_examples | (corpus.replies >= 0))
        batch_size = max(options.batch_size or 0, 2 * processes.size)
        self.sampler = BatchSampler(corpus, examples, batch_size, options.balance, options.seed)
        self.batches_per_epoch = self.sampler.batches_per_epoch
        self._validation_seconds = 0.0
        if checkpoint.tensors:
            self._restore(checkpoint)

    def run(self, report: Report) -> Network:
        """Train until the budget or the patience runs out, and return the best network."""
        governor = ThreadGovernor()
        # The number of threads changes the last digits of a sum, which matters only to a run without a time limit.
        adapts = self.options.minutes is not None and self.processes.device.type == "cpu"
        try:
            self._train(report, governor.watching if adapts else nullcontext)
        finally:
            governor.restore()
        self._warn_if_cut_short()
        self.average.load_state_dict(self.best)
        return self.average

    def _train(self, report: Report, around_step: Callable[[], AbstractContextManager[None]]) -> None:
        state = self.progress
        began = time.monotonic() - state.seconds
        checked_step, checked_at = state.step, state.seconds
        batches = self._batches()
        while True:
            with around_step():
                loss = 0.0 if self._finished() else self._step(batches[state.batch])
            if state.batch == len(batches):
                state.epoch, state.batch = state.epoch + 1, 0
                batches = self._batches()
            state.seconds = self.processes.broadcast(time.monotonic() - began)
            report(self._budget_used() or None, f"epoch {state.epoch + 1}, loss {loss:.3f}")
            finished = self._finished()
            if finished or self._validation_due(state.step - checked_step, state.seconds - checked_at):
                self._validate()
                now = self.processes.broadcast(time.monotonic() - began)
                self._validation_seconds, state.seconds = now - state.seconds, now
                checked_step, checked_at = state.step, now
                if finished or state.setbacks >= self.options.patience:
                    return

    def _warn_if_cut_short(self) -> None:
        state = self.progress
        seen = state.batch / self.batches_per_epoch
        if self.options.minutes and state.epoch == 0 and seen < _MIN_DATA_SHARE:
            logger.warning(
                "the time ran out after %d steps, which saw only %.0f%% of the data; "
                "raise --minutes, or train on a machine that is less busy",
                state.step,
                100 * seen,
            )

    def _batches(self) -> list[np.ndarray]:
        """This process's share of each batch of the epoch."""
        batches = self.sampler.batches(self.progress.epoch)
        return [np.array_split(batch, self.processes.size)[self.processes.rank] for batch in batches]

    def _step(self, examples: np.ndarray) -> float:
        state = self.progress
        rng = np.random.default_rng([self.options.seed, state.step, self.processes.rank, 1])
        torch.manual_seed(int(rng.integers(2**62)))
        rate = min(1, (state.step + 1) / _WARMUP_STEPS) * min(state.slowdown, 1.5 * (1 - self._budget_used()))
        self.network.train()
        with self.processes.mixed_precision():
            loss = self.loss(examples, rng, state.step)
        if not torch.isfinite(loss):
            raise InputError(f"training diverged at step {state.step}; lower the learning rate")
        self.network.zero_grad()
        loss.backward()
        self.optimizer.step(self.options.learning_rate * rate)
        state.step, state.batch = state.step + 1, state.batch + 1
        with torch.no_grad():
            for averaged, weight in zip(self.average.parameters(), self.network.parameters(), strict=True):
                if weight.requires_grad:
                    averaged.lerp_(weight, max(0.002, 9 / (state.step + 9)))
        return loss.item()

    def _budget_used(self) -> float:
        """The share of the budget that is used; 0 if there is none."""
        state, options = self.progress, self.options
        by_time = (state.seconds + self._validation_seconds) / (60 * options.minutes) if options.minutes else 0
        by_epochs = (state.epoch + state.batch / self.batches_per_epoch) / options.epochs if options.epochs else 0
        by_steps = state.step / options.steps if options.steps else 0
        return min(1.0, max(by_time, by_epochs, by_steps))

    def _finished(self) -> bool:
        return self._budget_used() >= 1

    def _validation_due(self, steps: int, seconds: float) -> bool:
        if seconds < 6 * self._validation_seconds and self.options.minutes:
            return False
        due_by_time = self.options.minutes is not None and seconds >= min(300, 60 * self.options.minutes / 5)
        return due_by_time or steps >= min(max(self.batches_per_epoch, 20), 1000)

    def _validate(self) -> None:
        state = self.progress
        # The first validation finds how many groups the budget has time for, and the later ones use the same.
        limited = self.options.minutes if state.best_loss is None else None
        with self.processes.mixed_precision():
            seconds = max(_MIN_VALIDATION_SECONDS, 60 * limited * _VALIDATION_SHARE) if limited else math.inf
            parts = part_scores(self.average, self.valid.head(state.validated), seconds)
        scored = int(np.searchsorted(self.valid.starts, len(parts)))
        result = validate(parts, self.valid.head(scored))
        state.validated = int(self.processes.broadcast(scored))
        loss = self.processes.broadcast(result.loss)
        if state.best_loss is None or loss < state.best_loss:
            state.best_loss, state.setbacks, self.best = loss, 0, _snapshot(self.average)
        else:
            state.setbacks, state.slowdown = state.setbacks + 1, state.slowdown * 0.6
        if self.processes.is_main:
            logger.info(
                "step %d, %.0f s: validation loss %.4f, recall@1 %.3f",
                state.step,
                state.seconds,
                loss,
                result.metrics[0],
            )
            self._save()

    def _save(self) -> None:
        sections = {"weights": self.network.state_dict(), "average": self.average.state_dict(), "best": self.best}
        sections["optimizer"] = self.optimizer.state()
        tensors = {f"{name}/{key}": tensor for name, section in sections.items() for key, tensor in section.items()}
        save_checkpoint(self.path, replace(self.checkpoint, progress=self.progress, tensors=tensors))

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.network.load_state_dict(checkpoint.section("weights"))
        self.average.load_state_dict(checkpoint.section("average"))
        self.best = checkpoint.section("best")
        self.optimizer.restore(checkpoint.section("optimizer"))
        if self.progress.batch >= self.batches_per_epoch:  # the batch size has grown
            self.progress.epoch, self.progress.batch = self.progress.epoch + 1, 0


def _snapshot(network: Network) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in network.state_dict().items()}
