"""Options that a system's objective would not look at."""

from mmsimt.config.parts import OBJECTIVES
from mmsimt.config.schema import TrainingConfig


def why_ignored(key: str, training: TrainingConfig) -> str | None:
    """`key` is dotted, below `training`. A plug-in may look at any."""
    if training.objective not in OBJECTIVES.built_in:
        return None
    objective, lattice = training.objective, training.lattice
    on_lattice = objective == "lattice"
    sampled = on_lattice and not lattice.frozen and lattice.gradient == "sampled"
    scores_a_path = sampled or objective in ("multi-path", "wait-k", "consecutive")
    sampling = "or a lattice that is not frozen, with the sampled gradient"
    needs = [
        (("k",), objective == "wait-k", "objective: wait-k"),
        (("max_k", "full_share"), sampled or objective == "multi-path", f"objective: multi-path, {sampling}"),
        (
            ("label_smoothing", "consistency"),
            scores_a_path,
            f"objective: multi-path, wait-k or consecutive, {sampling}",
        ),
        (("reward",), objective == "rl", "objective: rl"),
        (("lattice",), on_lattice, "objective: lattice"),
        (("prior",), objective in ("lattice", "anticipation", "adapt"), "objective: lattice, anticipation or adapt"),
        (("lattice.noisy", "prior"), lattice.frozen, "lattice.frozen: true"),
        (("lattice.gradient", "lattice.rehearsal"), not lattice.frozen, "lattice.frozen: false"),
        (("teacher_beam",), training.teacher is not None, "a teacher"),
    ]
    for names, used, need in needs:
        if not used and any(key == name or key.startswith(f"{name}.") for name in names):
            return f"training.{key} has no effect under the objective {objective}. It needs {need}"
    return None
