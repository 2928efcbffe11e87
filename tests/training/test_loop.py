import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.run import train
from mmsimt.training import loop
from mmsimt.training.loop import Trainer
from mmsimt.training.objectives.paths import PathObjective
from mmsimt_common.errors import UserError

KILLS = int(os.environ.get("MMSIMT_KILLS", 3))


@pytest.fixture
def fit(tiny_config, tmp_path):
    def call(*overrides, out="run", system="only"):
        return train(load_experiment(tiny_config, overrides), tmp_path / out, system, "cpu")

    return call


def weights(folder):
    return load_file(folder / "weights.safetensors")


def metrics(folder, key):
    records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [(record["step"], record[key]) for record in records if key in record]


def assert_same(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    assert metrics(one, "loss") == metrics(other, "loss")


def stop_after(monkeypatch, updates, stop):
    update, count = Trainer.update, iter(range(1, 10**6))

    def counting(self, *arguments, **keywords):
        update(self, *arguments, **keywords)
        if next(count) == updates:
            stop()

    monkeypatch.setattr(Trainer, "update", counting)


@pytest.mark.parametrize(
    ("number", "stage"),
    [
        (signal.SIGTERM, "{training: {average: 2}}"),
        (signal.SIGINT, "{init: only, training: {objective: lattice, lattice: {noisy: true}}}"),
        (signal.SIGTERM, "{init: only, training: {objective: rl, pairs: 40, batch_tokens: 100}}"),
        (signal.SIGTERM, "{training: {objective: examples.focal.Focal}}"),
    ],
    ids=["multi-path", "lattice", "rl", "plug-in"],
)
def test_a_signal_in_mid_epoch_loses_nothing(fit, monkeypatch, number, stage):
    overrides = "training.epochs=3", f"systems.stage={stage}"
    unbroken = fit(*overrides, out="unbroken", system="stage")
    fit(*overrides)
    stop_after(monkeypatch, 11, lambda: signal.raise_signal(number))
    with pytest.raises(SystemExit) as stop:
        fit(*overrides, system="stage")
    assert stop.value.code == 128 + number
    assert_same(fit(*overrides, system="stage"), unbroken)


def test_a_signal_in_the_last_validation_is_not_lost(fit, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "bleu_and_lag", lambda _: signal.raise_signal(signal.SIGTERM) or (1, 1))
        fit()
    assert_same(fit(), fit(out="unbroken"))


def test_kills_at_random_moments_end_in_the_same_weights(fit, tiny_config, tmp_path):
    overrides = [f"training.epochs={KILLS * 3}", "training.checkpoint_minutes=0", "training.validate_every=2"]
    command = [sys.executable, "-m", "mmsimt", "train", tiny_config, *overrides, "--out", tmp_path / "run"]
    checkpoint, moments = tmp_path / "run/models/only/checkpoint.pt", random.Random(0)
    for _ in range(KILLS):
        started = time.time()
        with subprocess.Popen([*command, "--device", "cpu"], stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (checkpoint.exists() and checkpoint.stat().st_mtime > started):
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.15))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert_same(fit(*overrides), fit(*overrides, out="unbroken"))


def test_two_processes_make_the_updates_of_one(fit, tiny_config, tmp_path):
    # Both stages, an optional image, and epochs whose last update leaves the second process without a batch.
    overrides = ["training.epochs=2", "training.batch_sentences=16", "training.pairs=140", "training.optimizer=adamw"]
    overrides += ["model.fusion=concat", "model.image_dropout=0.5", "features.detector=tiny"]
    overrides += [f"features.images={tiny_config.parent / 'shapes/images'}"]
    overrides += ["systems.stage={init: only, training: {objective: lattice, lattice: {frozen: false}}}"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["--nproc-per-node", "2", "-m", "mmsimt", "run", tiny_config, *overrides, "training.accumulate=2"]
    subprocess.run([*torchrun, *command, "--device", "cpu", "--out", tmp_path / "team"], check=True, timeout=300)
    alone, team = fit(*overrides, "training.accumulate=4", system="stage"), tmp_path / "team/models/stage"
    assert [step for step, _ in metrics(alone, "BLEU")] == [3, 6]  # 9 batches an epoch
    assert metrics(team, "BLEU") == metrics(alone, "BLEU")
    torch.testing.assert_close(weights(team), weights(alone), rtol=0, atol=2e-5)
    assert (tmp_path / "team/report/report.html").exists()


def test_a_loss_that_is_not_finite_is_skipped_and_reported(fit, monkeypatch, caplog):
    forward, calls = PathObjective.forward, iter(range(100))
    monkeypatch.setattr(PathObjective, "forward", lambda *each: forward(*each) * (torch.nan if next(calls) == 2 else 1))
    assert all(tensor.isfinite().all() for tensor in weights(fit()).values())
    assert "Skipped update 3" in caplog.text and " . -> die " in caplog.text
    monkeypatch.setattr(PathObjective, "forward", lambda *each: forward(*each) * torch.inf)
    with pytest.raises(UserError, match="in a row were not finite"):
        fit("training.epochs=3", out="hopeless")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_leaves_the_last_checkpoint_whole(fit, monkeypatch, tmp_path):
    stop_after(monkeypatch, 3, lambda: (tmp_path / "run/models/only/.checkpoint.pt.partial").symlink_to("/dev/full"))
    with pytest.raises(UserError, match="disk full"):
        fit("training.checkpoint_minutes=0")
    assert torch.load(tmp_path / "run/models/only/checkpoint.pt")["progress"]["step"] == 2
    assert_same(fit(), fit(out="unbroken"))


def test_the_best_checkpoint_within_the_lag_is_kept_and_patience_ends_training(fit, monkeypatch):
    scores, seen = iter([(10, 2), (30, 2), (50, 9), (20, 1), (99, 1)]), []
    save = loop.Model.save
    monkeypatch.setattr(loop, "bleu_and_lag", lambda _: next(scores))
    monkeypatch.setattr(
        loop.Model, "save", lambda self, folder: seen.append(metrics(folder, "BLEU")[-1][1]) or save(self, folder)
    )
    folder = fit("training.epochs=9", "training.max_lag=3", "training.patience=2")
    assert seen == [10, 30] and len(metrics(folder, "BLEU")) == 4


def test_plateau_halves_the_rate_after_every_two_validations_without_progress(fit, monkeypatch):
    scores = iter([10, 9, 11, 10, 10, 10, 10, 12, 1])
    monkeypatch.setattr(loop, "bleu_and_lag", lambda _: (next(scores), 1))
    settings = "training.schedule=plateau", "training.epochs=9", "training.learning_rate=0.008", "training.pairs=60"
    stop_after(monkeypatch, 13, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        fit(*settings, "training.warmup=0")
    rates = [rate for _, rate in metrics(fit(*settings, "training.warmup=0"), "learning_rate")]
    assert rates == [0.008] * 5 + [0.004] * 2 + [0.002] * 2


def test_averaging_keeps_the_mean_of_the_last_checkpoints(fit):
    same = "training.schedule=constant", "training.keep=last"
    second, third = (weights(fit(*same, f"training.epochs={epochs}", out=str(epochs))) for epochs in (2, 3))
    averaged = weights(fit(*same, "training.epochs=3", "training.average=2"))
    torch.testing.assert_close(averaged, {name: (second[name] + third[name]) / 2 for name in second})


def test_the_folder_records_the_run(fit, shapes):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder = fit("training.tensorboard=true", "seed=5")
    record = json.loads((folder / "record.json").read_text())
    digest = subprocess.run(["sha256sum", shapes / "train.de"], capture_output=True, text=True).stdout.split()[0]
    assert (record["seed"], record["data"]["train.de"], record["versions"]["torch"][0]) == (5, digest, "2")
    (event,) = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("loss")
    assert (event.step, event.value) == pytest.approx(metrics(folder, "loss")[0])
    assert (folder / "training.png").read_bytes().startswith(b"\x89PNG")


def test_compiled_layers_train_as_the_plain_ones_from_a_few_graphs(fit):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    with torch.compiler.set_stance(force_backend=backend):
        compiled = fit("model.dropout=0", "training.compile=true", out="compiled")
    torch.testing.assert_close(weights(compiled), weights(fit("model.dropout=0")), atol=1e-4, rtol=1e-3)
    assert 1 <= len(graphs) <= 4
