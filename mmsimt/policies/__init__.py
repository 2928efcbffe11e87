"""Read/write policies, and the specs that name them."""

import itertools
import pkgutil
import sys
from pathlib import Path

from mmsimt.config.schema import validate
from mmsimt.policies.base import Policy, Prediction, Step
from mmsimt.policies.learned import Gsimt, MeaningfulUnit, Reinforced
from mmsimt.policies.rules import AdaptiveWaitK, Consecutive, WaitIfDiff, WaitIfWorse, WaitK
from mmsimt_features.errors import UserError, unknown

__all__ = ["POLICIES", "Policy", "Prediction", "Step", "expand", "parse_policy"]

POLICIES: dict[str, type[Policy]] = {
    "gsimt": Gsimt,
    "wait-k": WaitK,
    "adaptive-wait-k": AdaptiveWaitK,
    "rl": Reinforced,
    "meaningful-unit": MeaningfulUnit,
    "wait-if-diff": WaitIfDiff,
    "wait-if-worse": WaitIfWorse,
    "consecutive": Consecutive,
}
MAX_SWEEP = 1000


def parse_policy(spec: str, trusted: bool = True) -> Policy:
    """`name` or `name:key=value,...`. A name with a dot is an import path, which only a trusted spec may use."""
    name, settings = _split(spec)
    if name in POLICIES:
        kind = POLICIES[name]
    elif "." in name and trusted:
        kind = _import_policy(name)
    else:
        raise unknown("policy", name, POLICIES)
    return validate(kind, settings, f"Policy {name}")


def expand(spec: str) -> list[str]:
    """The specs of a sweep: `wait-k:k=1/3` gives `wait-k:k=1` and `wait-k:k=3`."""
    name, settings = _split(spec)
    choices = [[f"{key}={value.strip()}" for value in values.split("/")] for key, values in settings.items()]
    combinations = list(itertools.islice(itertools.product(*choices), MAX_SWEEP + 1))
    if len(combinations) > MAX_SWEEP:
        raise UserError(f"Policy {name}: the sweep has more than the limit of {MAX_SWEEP:,} settings")
    return [f"{name}:{','.join(chosen)}" if chosen else name for chosen in combinations]


def _split(spec: str) -> tuple[str, dict[str, str]]:
    name, _, listed = spec.partition(":")
    settings: dict[str, str] = {}
    for setting in filter(str.strip, listed.split(",")):
        key, equals, value = map(str.strip, setting.partition("="))
        if not equals or key in settings:
            raise UserError(f"Policy {spec!r}: give each setting once, as key=value, as in wait-k:k=3")
        settings[key] = value
    return name.strip(), settings


def _import_policy(path: str) -> type[Policy]:
    if (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)  # an installed command does not look in the working folder by itself
    try:
        kind = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the policy {path!r}: {error}. Built in: {', '.join(POLICIES)}") from None
    if not (isinstance(kind, type) and issubclass(kind, Policy)):
        raise UserError(f"{path} is not a subclass of mmsimt.policies.Policy")
    return kind
