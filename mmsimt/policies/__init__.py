"""Read/write policies, and the specs that name them."""

import itertools

from mmsimt.backends import Prediction
from mmsimt.config.options import split_spec, validate
from mmsimt.config.parts import POLICIES
from mmsimt.policies.base import Policy, Step
from mmsimt_common.errors import UserError

__all__ = ["Policy", "Prediction", "Step", "expand", "parse_policy"]

MAX_SWEEP = 1000


def parse_policy(spec: str) -> Policy:
    """`name` or `name:key=value,...`. A name with a dot is an import path, so the spec must be the user's own."""
    name, settings = split_spec(spec, "Policy")
    return validate(POLICIES.find(name), settings, f"Policy {name}")


def expand(spec: str) -> list[str]:
    """The specs of a sweep: `wait-k:k=1/3` gives `wait-k:k=1` and `wait-k:k=3`."""
    name, settings = split_spec(spec, "Policy")
    choices = [[f"{key}={value.strip()}" for value in values.split("/")] for key, values in settings.items()]
    combinations = list(itertools.islice(itertools.product(*choices), MAX_SWEEP + 1))
    if len(combinations) > MAX_SWEEP:
        raise UserError(f"Policy {name}: the sweep has more than the limit of {MAX_SWEEP:,} settings")
    return [f"{name}:{','.join(chosen)}" if chosen else name for chosen in combinations]
