import pytest

from mmsimt.config.loading import load_experiment
from mmsimt.experiment.run import run


@pytest.fixture
def go(tiny_config, tmp_path):
    def call(*overrides, only=()):
        run(load_experiment(tiny_config, overrides, only), tmp_path / "run", "cpu")
        return tmp_path / "run"

    return call
