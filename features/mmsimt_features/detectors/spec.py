"""The text after `--detector`: `KIND[:MODEL][,key=value...]`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from mmsimt_common.errors import UserError, unknown
from mmsimt_common.lines import read_lines
from mmsimt_common.plugins import Registry
from mmsimt_features.record import DetectorRecord


@dataclass(frozen=True)
class Kind:
    """What is known of a built-in detector before it is imported."""

    default_model: str = ""
    width: int = 0  # of the default model's features
    keys: tuple[str, ...] = ()
    whole_first: bool = False  # its first region stands for the whole picture
    reads_text: bool = False  # it can embed captions


DEFAULT_DETECTOR = "detr"
DETECTORS = Registry(
    "detector",
    "mmsimt.detectors",
    "mmsimt_features.detectors.Detector",
    {
        "detr": "mmsimt_features.detectors.detr.Detr",
        "detectron2": "mmsimt_features.detectors.detectron.Detectron2",
        "faster-rcnn": "mmsimt_features.detectors.faster_rcnn.FasterRcnn",
        "resnet": "mmsimt_features.detectors.resnet.ResnetGrid",
        "siglip": "mmsimt_features.detectors.encoders.Siglip",
        "clip": "mmsimt_features.detectors.encoders.Clip",
        "dinov2": "mmsimt_features.detectors.encoders.Dinov2",
        "tiny": "mmsimt_features.detectors.tiny.Tiny",
    },
)
KINDS = {
    "detr": Kind("facebook/detr-resnet-50", 256),
    "detectron2": Kind(
        "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml", 1024, ("weights", "proposals", "classes", "published")
    ),
    "faster-rcnn": Kind("fasterrcnn_resnet50_fpn", 1024, ("weights", "proposals", "classes")),
    "resnet": Kind("microsoft/resnet-50", 2048),
    "siglip": Kind("google/siglip-base-patch16-224", 768, whole_first=True, reads_text=True),
    "clip": Kind("openai/clip-vit-base-patch32", 512, whole_first=True, reads_text=True),
    "dinov2": Kind("facebook/dinov2-small", 384, whole_first=True),
    "tiny": Kind(width=116),
}
FILE_KEYS = ("weights", "classes")


@dataclass(frozen=True)
class Spec:
    kind: str
    model: str
    values: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> "Spec":
        if ":" not in text and "/detr" in text:  # a DETR model's name on the hub
            text = f"detr:{text}"
        kind, *parts = (part.strip() for part in text.replace(":", ",", 1).split(","))
        DETECTORS.path_of(kind)
        model = parts.pop(0) if parts and "=" not in parts[0] else ""
        values = {}
        for key, _, value in (part.partition("=") for part in parts):
            if kind in KINDS and key not in KINDS[kind].keys:  # a plug-in checks its own
                raise unknown(f"{kind} option", key, KINDS[kind].keys)
            if key in FILE_KEYS and not Path(value).expanduser().is_file():
                raise UserError(f"The detector's {key}={value}: there is no such file")
            if key == "proposals" and not (value.isdecimal() and int(value) > 0):
                raise UserError(f"The detector's proposals={value}: expected a whole number above 0")
            if key == "published" and value not in ("true", "false"):
                raise UserError(f"The detector's published={value}: expected true or false")
            values[key] = _absolute(value) if key in FILE_KEYS else value
        model = _absolute(model) if model else KINDS.get(kind, Kind()).default_model
        return cls(kind, model, dict(sorted(values.items())))

    @property
    def traits(self) -> Kind:
        return KINDS.get(self.kind, Kind())

    def __str__(self) -> str:
        options = "".join(f",{key}={value}" for key, value in self.values.items())
        return f"{self.kind}:{self.model}{options}" if self.model else f"{self.kind}{options}"

    def without(self, key: str) -> "Spec":
        return replace(self, values={name: value for name, value in self.values.items() if name != key})

    def class_names(self) -> list[str]:
        """From `classes=FILE`: a name a line. Visual Genome's list gives synonyms after commas."""
        lines = read_lines(Path(self.values["classes"])) if "classes" in self.values else iter(())
        return [line.partition(",")[0] for line in lines if line]

    def local_files(self) -> list[Path]:
        paths = [Path(value) for value in (self.model, *self.values.values()) if Path(value).is_absolute()]
        return [file for path in paths for file in [path, *sorted(path.glob("*"))] if file.is_file()]


def kind_of(record: DetectorRecord) -> Kind:
    """Imported features, and a plug-in's, are of no known kind."""
    return KINDS.get(record.name.partition(":")[0], Kind())


def check_allowed(record: DetectorRecord, plugins: Collection[str], owner: object) -> None:
    """A stored record may be anyone's, and must not make us import code."""
    DETECTORS.check_allowed(Spec.parse(record.name).kind, plugins, owner)


def _absolute(name: str) -> str:
    """A local path must still load from another working folder. Any other name stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else name
