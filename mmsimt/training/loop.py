"""The one training loop."""

import copy
import logging
import math
import signal
import time
import warnings
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.parallel import DistributedDataParallel

from mmsimt.config.folders import CHECKPOINT
from mmsimt.data.batching import Batch, Dataset
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.scores import bleu_and_lag
from mmsimt.evaluation.testset import TestSet
from mmsimt.models.layers import compile_layers
from mmsimt.models.model import Model
from mmsimt.training.checkpoints import Progress, load_checkpoint, save_checkpoint
from mmsimt.training.history import MetricsLog, plot_history
from mmsimt.training.objectives.base import Objective
from mmsimt.training.optimizer import PLATEAU, learning_rate, make_optimizers
from mmsimt.training.signals import deferred_signals
from mmsimt_common.devices import fast_half
from mmsimt_common.errors import UserError
from mmsimt_common.processes import Team
from mmsimt_common.progress import activity, progress_bar

log = logging.getLogger(__name__)

LOG_EVERY = 50  # updates
PREFETCH = 3  # updates
MAX_SKIPPED = 10  # updates in a row with a loss or gradient that is not finite


class Trainer:
    """Every random draw is seeded by the batch that it serves. So a resumed run, or one on more processes with the
    same batches per update, repeats it.
    """

    def __init__(
        self, model: Model, objective: Objective, dataset: Dataset, team: Team, seed: int, plugged: bool = False
    ) -> None:
        """With `plugged`, the model or the objective is a plug-in, in which a batch may leave a parameter unused."""
        self.model, self.objective, self.dataset, self.team, self.seed = model, objective, dataset, team, seed
        self.config = config = objective.config
        self.device = model.network.device
        self.optimizers = make_optimizers(objective, config)
        self.parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        self.half = fast_half(self.device) if config.precision == "auto" else config.precision == "bfloat16"
        if not self.parameters:
            raise UserError(f"The objective {config.objective} has no parameter to train")
        if config.compile:
            compile_layers(model.network)
        self.shared = None
        if team.size > 1:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch 2.10 lacks the new keyword
                self.shared = DistributedDataParallel(
                    objective, broadcast_buffers=False, find_unused_parameters=plugged
                )
        self.progress = Progress()
        self.metrics: MetricsLog | None = None
        self._skipped = 0

    def fit(self, validation: dict[str, TestSet], folder: Path) -> None:
        """Trains, or resumes, and leaves the best model in `folder`."""
        if (folder / CHECKPOINT).exists():
            self.progress = load_checkpoint(folder / CHECKPOINT, self.objective, self.optimizers)
            log.info("Resuming at update %d", self.progress.step)
        progress, config = self.progress, self.config
        if self.team.leads:
            self.metrics = MetricsLog(folder, progress, config.tensorboard)
        self._saved = time.monotonic()
        with deferred_signals() as signals, progress_bar(disable=not self.team.leads) as bar:
            task = bar.add_task(folder.name)
            while progress.epoch < config.epochs and progress.stale < (config.patience or math.inf):
                plan = self.plan(progress.epoch)
                counted = self._counted_epochs()
                if progress.epoch == counted.start:
                    bar.reset(task)
                for _ in self.run_epoch(plan):
                    done = (progress.epoch - counted.start) * len(plan) + progress.batches
                    bar.update(
                        task, description=self._status(folder.name), completed=done, total=len(counted) * len(plan)
                    )
                    late = time.monotonic() - self._saved >= 60 * config.checkpoint_minutes
                    self._checkpoint(folder, signals, late)
                progress.epoch, progress.batches = progress.epoch + 1, 0
                if progress.epoch % config.validate_every == 0 or progress.epoch == config.epochs:
                    with activity(f"Validating {folder.name}", announce=False) if self.team.leads else nullcontext():
                        self._validate(validation, folder)
                    self._checkpoint(folder, signals, due=True)
        if self.team.leads:
            plot_history(progress.history, folder / "training.png")

    def plan(self, epoch: int) -> list[np.ndarray]:
        random = np.random.default_rng([self.seed, 0 if self.objective.fixed_batches else epoch])
        plan = self.dataset.plan(self.config.batch_tokens, self.config.batch_sentences, random)
        return [plan[place] for place in np.random.default_rng([self.seed, epoch, 1]).permutation(len(plan))]

    def run_epoch(self, plan: list[np.ndarray]) -> Iterator[None]:
        """Goes on from where `progress` stands, and yields after each update."""
        progress = self.progress
        self.objective.train()
        stride = self.config.accumulate * self.team.size
        updates = [plan[start : start + stride] for start in range(progress.batches, len(plan), stride)]
        clock = time.monotonic()
        for everyones, own in zip(updates, self._prefetch(updates), strict=True):
            done = (progress.epoch + progress.batches / len(plan)) / self.config.epochs
            rate = learning_rate(self.config, progress.step + 1, done, progress.halvings)
            self.update(
                own, sum(map(self.dataset.target_pieces, everyones)), rate, idle=len(everyones) <= self.team.rank
            )
            progress.step += 1
            progress.batches += len(everyones)
            progress.seconds += time.monotonic() - clock
            clock = time.monotonic()
            if progress.pieces and (progress.step % LOG_EVERY == 0 or progress.batches == len(plan)):
                self._record(loss=progress.loss / progress.pieces, learning_rate=rate)
                progress.loss = progress.pieces = 0
            yield

    def update(self, batches: list[Batch], pieces: int, rate: float, idle: bool = False) -> None:
        """`pieces` counts the target pieces of all processes. An idle process has a batch only to keep in step."""
        losses = []
        for batch in batches:
            torch.manual_seed(hash((*self._epoch_seed, batch.pairs[0])))
            with self.shared.no_sync() if self.shared and batch is not batches[-1] else nullcontext():
                with torch.autocast(self.device.type, torch.bfloat16, self.half):
                    loss = (self.objective if self.shared is None else self.shared)(batch)
                if not isinstance(loss, torch.Tensor) or loss.ndim or not loss.requires_grad:
                    raise UserError(f"The objective {self.config.objective} must give one number that has a gradient")
                loss = 0 * loss if idle else loss
                (loss * (self.team.size / pieces)).backward()  # DDP takes the mean of the processes' gradients
            losses.append(loss.detach())
        norm = torch.nn.utils.get_total_norm([p.grad for p in self.parameters if p.grad is not None], foreach=True)
        total, size = self.team.total(torch.stack([torch.stack(losses).sum(), norm]))
        if math.isfinite(total + size):
            self._skipped = 0
            self.progress.loss += total
            self.progress.pieces += pieces
            torch.nn.utils.clip_grads_with_norm_(self.parameters, self.config.clip, norm, foreach=True)
            for optimizer in self.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = rate
                optimizer.step()
        else:
            self._report_skipped(batches)
        self.objective.zero_grad()

    def _counted_epochs(self) -> range:
        """Those that the bar covers. Where work is kept, the first epoch says nothing of the others' time."""
        if not self.objective.fixed_batches:
            return range(self.config.epochs)
        return range(1, self.config.epochs) if self.progress.epoch else range(1)

    def _status(self, name: str) -> str:
        progress = self.progress
        return f"{name}, epoch {progress.epoch + 1} of {self.config.epochs}, loss {progress.recent_loss:.3f}"

    @property
    def _epoch_seed(self) -> tuple[int, int]:
        return self.seed, 0 if self.objective.fixed_batches else self.progress.epoch

    def _prefetch(self, updates: list[list[np.ndarray]]) -> Iterator[list[Batch]]:
        seed = self._epoch_seed

        def load(everyones: list[np.ndarray]) -> list[Batch]:
            own = everyones[self.team.rank :: self.team.size] or everyones[:1]
            return [self.dataset.batch(pairs, seed).to(self.device) for pairs in own]

        with ThreadPoolExecutor(1) as loader:
            loading = deque(loader.submit(load, update) for update in updates[:PREFETCH])
            for update in updates[PREFETCH:]:
                loading.append(loader.submit(load, update))
                yield loading.popleft().result()
            yield from (future.result() for future in loading)

    def _validate(self, validation: dict[str, TestSet], folder: Path) -> None:
        progress, config, team = self.progress, self.config, self.team
        judged = replace(self.model, network=copy.deepcopy(self.model.network).eval())
        if config.average > 1:
            weights = {name: tensor.cpu().clone() for name, tensor in self.model.network.state_dict().items()}
            progress.recent = [*progress.recent, weights][-config.average :]
            mean = {name: torch.stack([each[name] for each in progress.recent]).mean(0) for name in weights}
            judged.network.load_state_dict(mean)
        scores = {pair: self._score(judged.for_pair(pair), sentences) for pair, sentences in validation.items()}
        bleu, lag = np.mean(list(scores.values()), axis=0).tolist()
        each = scores if len(scores) > 1 else {}
        self._record(BLEU=bleu, AL_hyp=lag, **{f"BLEU {pair}": own[0] for pair, own in each.items()})
        details = "".join(f"; {pair} {own[0]:.2f} at {own[1]:.2f}" for pair, own in each.items())
        log.info("%s, epoch %d: validation BLEU %.2f at lag %.2f%s", folder.name, progress.epoch, bleu, lag, details)
        merit = (-max(0.0, lag - (config.max_lag or math.inf)), bleu)
        if progress.best is None or merit > progress.best:
            progress.stale = 0
        else:
            progress.stale += 1
            if progress.stale % PLATEAU == 0:
                progress.halvings += 1
        if progress.stale == 0 or merit == progress.best or config.keep == "last":  # of equals, the later
            progress.best = max(merit, progress.best or merit)
            if team.leads:
                judged.save(folder)

    def _score(self, model: Model, validation: TestSet) -> tuple[float, float]:
        """BLEU and lag. Each process translates its share."""
        share = math.ceil(len(validation.sources) / self.team.size)
        own = validation[self.team.rank * share : (self.team.rank + 1) * share].decode(Translator(model), [None])[0]
        bleu, lag = bleu_and_lag(self.team.gather(own))
        return bleu, lag if math.isfinite(lag) else 0.0

    def _checkpoint(self, folder: Path, signals: list[int], due: bool) -> None:
        """Saves if it is due or any process has had a signal, and then stops for the signal."""
        stop, save = self.team.total(torch.tensor([len(signals), due]))
        if stop or save:
            if self.team.leads:
                save_checkpoint(folder / CHECKPOINT, self.progress, self.objective, self.optimizers)
            self._saved = time.monotonic()
        if stop:
            log.info("Stopped at update %d. The same command resumes.", self.progress.step)
            raise SystemExit(128 + (signals[0] if signals else signal.SIGTERM))

    def _record(self, **values: float) -> None:
        progress = self.progress
        progress.history.append({"step": progress.step, "seconds": round(progress.seconds, 1), **values})
        if self.metrics:
            self.metrics.add(progress.history[-1])

    def _report_skipped(self, batches: list[Batch]) -> None:
        source, target = self.dataset.vocabularies
        sentences = [
            f"  {source.decode(left)} -> {target.decode(right)}"
            for batch in batches
            for left, right in zip(batch.source.tolist(), batch.target.tolist(), strict=True)
        ]
        step = self.progress.step + 1
        log.warning("Skipped update %d: its loss or gradient is not finite. Sentences:\n%s", step, "\n".join(sentences))
        self._skipped += 1
        if self._skipped >= MAX_SKIPPED:
            raise UserError(f"{MAX_SKIPPED} updates in a row were not finite. Try a lower training.learning_rate.")
