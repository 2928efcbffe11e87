"""Detectors by name. Each is imported only when asked for, as their libraries are slow to load or optional."""

from collections.abc import Collection

from mmsimt_common.errors import UserError
from mmsimt_features.detectors.base import Detector, Setup
from mmsimt_features.detectors.spec import DEFAULT_DETECTOR, DETECTORS, Spec, check_allowed
from mmsimt_features.record import IMPORTED, DetectorRecord
from mmsimt_features.store import Regions

__all__ = ["DEFAULT_DETECTOR", "Detector", "Regions", "Setup", "Spec", "load_detector", "load_recorded"]


def load_detector(
    spec: str = DEFAULT_DETECTOR,
    size: int | None = None,
    regions: int = 36,
    precision: str | None = None,
    device: str | None = None,
) -> Detector:
    """With no `size`, the one that the detector was trained at; with no `precision`, the device's fastest."""
    return _load(Spec.parse(spec), Setup(size, regions, precision, device))


def load_recorded(record: DetectorRecord, device: str | None = None, plugins: Collection[str] = ()) -> Detector:
    """The detector that made a file's features, so that a new image gets features of the same kind."""
    if record.name.startswith(IMPORTED):
        raise UserError(
            f"Features from {record} were imported, so they cannot be extracted again from an image. "
            "Give the imported feature file instead."
        )
    check_allowed(record, plugins, "This model")
    settings = record.settings
    setup = Setup(settings["size"], settings["regions"], settings["precision"], device, exact_precision=False)
    spec = Spec.parse(record.name)
    if "published" in spec.traits.keys and "published" not in settings:
        spec.values["published"] = "false"
    detector = _load(spec, setup)
    if detector.record != record:
        raise UserError(f"{record.name} is no longer the recorded detector: {detector.record.differences(record)}")
    return detector


def _load(spec: Spec, setup: Setup) -> Detector:
    try:
        return DETECTORS.find(spec.kind)(spec, setup)
    except (ModuleNotFoundError, UserError) as error:
        missing = error if isinstance(error, ModuleNotFoundError) else error.__cause__
        if not isinstance(missing, ModuleNotFoundError):
            raise
        hint = " environment-detectron2.yml makes an environment that has it." if spec.kind == "detectron2" else ""
        raise UserError(f"The {spec.kind} detector cannot start: {missing}.{hint}") from error
