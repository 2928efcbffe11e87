"""The log and the plot of a model's training."""

import json
from pathlib import Path

from mmsimt.config.folders import HISTORY
from mmsimt.training.checkpoints import Progress
from mmsimt_common.errors import missing_extra
from mmsimt_common.files import write_text


class MetricsLog:
    """`metrics.jsonl`, and TensorBoard's events if they are asked for."""

    def __init__(self, folder: Path, progress: Progress, tensorboard: bool) -> None:
        self.path = folder / HISTORY
        # Lines written after the checkpoint will be written again.
        write_text(self.path, "".join(json.dumps(record) + "\n" for record in progress.history))
        self.events = None
        if tensorboard:
            try:
                from torch.utils.tensorboard import SummaryWriter
            except ImportError:
                raise missing_extra("training.tensorboard", "tensorboard") from None
            self.events = SummaryWriter(folder / "tensorboard", purge_step=progress.step + 1)

    def add(self, record: dict[str, float]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        if self.events:
            for name in record.keys() - {"step"}:
                self.events.add_scalar(name, record[name], record["step"])
            self.events.flush()


def plot_history(history: list[dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.2), layout="constrained")
    titles = {"loss": "Training loss per piece", "BLEU": "Validation BLEU", "AL_hyp": "Validation lag (AL)"}
    for axes, (key, title) in zip(figure.subplots(1, 3), titles.items(), strict=True):
        records = [record for record in history if key in record]
        axes.plot([record["step"] for record in records], [record[key] for record in records], marker=".")
        axes.set(title=title, xlabel="Update")
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
