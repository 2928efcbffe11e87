import re
from pathlib import Path


def test_the_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/lattice.md").read_text(), re.S)
    names = {}
    exec(example, names)
    assert names["loss"].isfinite() and names["action"].weight.grad.any()
    assert not names["states"].grad[~names["real"]].any()
