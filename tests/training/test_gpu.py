import pytest
import torch

from mmsimt import Translator
from mmsimt.config.loading import load_experiment
from mmsimt.evaluation.results import load_points
from mmsimt.experiment.run import run

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


def test_every_objective_trains_on_a_gpu_and_the_models_decode_as_on_a_cpu(tmp_path):
    stages = {"whole": "lattice, lattice: {frozen: false}", "agent": "rl", "units": "meaningful-unit"}
    overrides = [
        f"systems.{name}={{init: translator, training: {{epochs: 1, pairs: 300, objective: {objective}}}}}"
        for name, objective in stages.items()
    ]
    run(load_experiment("configs/demo.yaml", overrides), tmp_path, "cuda")
    results = [each for each in load_points(tmp_path) if (each.point.system, each.point.image) == ("GSiMT", "right")]
    assert max(each.scores["BLEU"] for each in results) > 95
    lines = (tmp_path / "shapes/test.en").read_text().splitlines()
    on_gpu, on_cpu = (Translator.load(tmp_path, device).translate(lines, "wait-k:k=4") for device in ("cuda", "cpu"))
    assert sum(one == other for one, other in zip(on_gpu, on_cpu, strict=True)) >= 0.98 * len(lines)
