"""Asks a system's parts whether they fit together. This imports them, so it comes after all else is checked."""

from typing import Any

from mmsimt.config.folders import HUB
from mmsimt.config.options import spec_name, validate
from mmsimt.config.parts import ARCHITECTURES, FUSIONS, OBJECTIVES
from mmsimt.config.schema import PRETRAINED, ModelConfig, SystemConfig, TrainingConfig
from mmsimt_common.errors import UserError
from mmsimt_common.plugins import import_path, modules_named

_PART_KEYS = (("training", "objective"), ("model", "architecture"), ("model", "fusion"), ("features", "detector"))


def check_names(model: ModelConfig, training: TrainingConfig) -> None:
    """Finds a mistyped name without importing anything."""
    named = (
        ("model.architecture", ARCHITECTURES, model.architecture),
        ("model.fusion", FUSIONS, model.fusion),
        ("training.objective", OBJECTIVES, training.objective),
    )
    for key, registry, name in named:
        try:
            registry.path_of(name)
        except UserError as error:
            raise UserError(f"{key}: {error}") from None


def settle_parts(system: SystemConfig, inherited_fusion: str | None) -> SystemConfig:
    """Gives the system with every option of its parts written out, so that a later default changes no model.

    `inherited_fusion` is that of the model outside the config that it starts from.
    """
    model, training = system.model, system.training
    network, fusion, objective = model.network_class, model.fusion_class, training.objective_class
    if model.architecture == PRETRAINED:
        _check_pretrained(system)
    elif "own" not in objective.translators:
        raise UserError(f"the {training.objective} objective is for a pretrained translator: give init: {HUB}NAME")
    if objective.needs_architecture and not issubclass(network, ARCHITECTURES.find(objective.needs_architecture)):
        raise UserError(f"the {training.objective} objective needs model.architecture: {objective.needs_architecture}")
    if network.needs_objective and not issubclass(objective, OBJECTIVES.find(network.needs_objective)):
        raise UserError(f"model.architecture: {model.architecture} needs training.objective: {network.needs_objective}")
    if objective.needs_any_cell and not network.scores_any_cell:
        raise UserError(f"the {training.objective} objective needs model.architecture: transformer, or one like it")
    if system.freezes_translator and system.init is None:
        raise UserError(f"the {training.objective} objective leaves the translator as it is, so it needs init")
    if fusion.added_later and system.init is None:
        raise UserError(f"the fusion {model.fusion} is added to a trained translator: set it on a system with init")
    if objective.needs_added_fusion and not system.fits_fusion:
        raise UserError(f"the {training.objective} objective needs pictures, and a model.fusion such as adapter")
    # A model whose picture is optional can go on learning from text alone.
    optional = model.fusion == inherited_fusion and not model.needs_image and not system.data.only_with_images
    if system.wants_pictures and not system.uses_features and not optional:
        raise UserError("needs images: set features.images=FOLDER or features.file=FILE.h5")
    head = _head_class(system)
    if training.head_options and head is None:
        raise UserError(f"training.head_options: the {training.objective} objective trains no head")
    model_options = {
        "options": _filled(network, model.options, "model.options"),
        "fusion_options": _filled(fusion, model.fusion_options, "model.fusion_options"),
    }
    training_options = {
        "options": _filled(objective, training.options, "training.options"),
        "head_options": _filled(head, training.head_options, "training.head_options") if head else {},
    }
    settled = {
        "model": model.model_copy(update=model_options),
        "training": training.model_copy(update=training_options),
    }
    return system.model_copy(update=settled)


def plugged_classes(system: SystemConfig) -> dict[str, type]:
    """By import path, the classes that it is trained with and that are not mmsimt's own."""
    model = system.model
    every = [system.training.objective_class, model.network_class, model.fusion_class, _head_class(system)]
    return {import_path(kind): kind for kind in every if kind and not kind.__module__.startswith("mmsimt.")}


def modules_used(system: SystemConfig) -> set[str]:
    """Those of its plug-ins, and of the policy that its objective brings along."""
    policy = system.training.objective_class.default_policy or ""
    return modules_named(
        [*plugged_classes(system), spec_name(policy) if isinstance(policy, str) else import_path(policy)]
    )


def modules_in(tree: Any) -> set[str]:
    """The modules that a config or one of its systems names, before it is validated or after it is dumped."""
    specs = _values(_at(tree, "metrics"))
    for holder in (tree, *_values(_at(tree, "systems"))):
        specs += [_at(_at(holder, section), key) for section, key in _PART_KEYS]
        specs += _values(_at(holder, "policy"))
        specs += [spec for curve in _values(_at(holder, "curves")) for spec in _values(curve)]
    return modules_named([spec_name(spec).partition(",")[0] for spec in specs if isinstance(spec, str)])


def _at(tree: Any, key: str) -> Any:
    return tree.get(key) if isinstance(tree, dict) else None


def _values(tree: Any) -> list[Any]:
    if isinstance(tree, dict):
        return list(tree.values())
    return list(tree) if isinstance(tree, list | tuple) else [tree]


def _check_pretrained(system: SystemConfig) -> None:
    if "pretrained" not in system.training.objective_class.translators:
        raise UserError("a pretrained translator stays as it is: give it training.objective: adapt or segmenter")
    if system.data.pairs[1:] or system.data.tokenized or system.data.unit != "word":
        raise UserError("a pretrained translator takes one pair, and ordinary text in words")
    if system.model.fusion != "none" and not system.model.fusion_class.candidates:
        raise UserError("a picture can only rerank a pretrained translator's words: give it model.fusion: prior")


def _head_class(system: SystemConfig) -> Any:
    head = system.training.objective_class.trains_head
    return head and system.model.network_class.find_head(head)


def _filled(kind: Any, options: dict[str, Any], key: str) -> dict[str, Any]:
    return validate(kind.Options, options, key).model_dump(mode="json")
