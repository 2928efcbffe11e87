"""The text after `--detector`: `KIND[:MODEL][,key=value...]`."""

from dataclasses import dataclass
from pathlib import Path

from mmsimt_features.errors import UserError, unknown
from mmsimt_features.lines import read_lines
from mmsimt_features.record import DetectorRecord


@dataclass(frozen=True)
class Kind:
    implementation: str
    default_model: str = ""
    keys: tuple[str, ...] = ()
    whole_first: bool = False  # its first region stands for the whole picture
    reads_text: bool = False  # it can embed captions


DEFAULT_DETECTOR = "detr"
DETECTORS = {
    "detr": Kind("detr.Detr", "facebook/detr-resnet-50"),
    "detectron2": Kind(
        "detectron.Detectron2", "COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml", ("weights", "proposals", "classes")
    ),
    "faster-rcnn": Kind("faster_rcnn.FasterRcnn", "fasterrcnn_resnet50_fpn", ("weights", "proposals", "classes")),
    "resnet": Kind("resnet.ResnetGrid", "microsoft/resnet-50"),
    "siglip": Kind("encoders.Siglip", "google/siglip-base-patch16-224", whole_first=True, reads_text=True),
    "clip": Kind("encoders.Clip", "openai/clip-vit-base-patch32", whole_first=True, reads_text=True),
    "dinov2": Kind("encoders.Dinov2", "facebook/dinov2-small", whole_first=True),
    "tiny": Kind("tiny.Tiny"),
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
        if kind not in DETECTORS:
            raise unknown("detector", kind, DETECTORS)
        model = parts.pop(0) if parts and "=" not in parts[0] else ""
        values = {}
        for key, _, value in (part.partition("=") for part in parts):
            if key not in DETECTORS[kind].keys:
                raise unknown(f"{kind} option", key, DETECTORS[kind].keys)
            if key in FILE_KEYS and not Path(value).expanduser().is_file():
                raise UserError(f"The detector's {key}={value}: there is no such file")
            if key == "proposals" and not (value.isdecimal() and int(value) > 0):
                raise UserError(f"The detector's proposals={value}: expected a whole number above 0")
            values[key] = _absolute(value) if key in FILE_KEYS else value
        return cls(kind, _absolute(model) if model else DETECTORS[kind].default_model, dict(sorted(values.items())))

    def __str__(self) -> str:
        options = "".join(f",{key}={value}" for key, value in self.values.items())
        return f"{self.kind}:{self.model}{options}" if self.model else self.kind

    def class_names(self) -> list[str]:
        """From `classes=FILE`: a name a line. Visual Genome's list gives synonyms after commas."""
        lines = read_lines(Path(self.values["classes"])) if "classes" in self.values else iter(())
        return [line.partition(",")[0] for line in lines if line]

    def local_files(self) -> list[Path]:
        paths = [Path(value) for value in (self.model, *self.values.values()) if Path(value).is_absolute()]
        return [file for path in paths for file in [path, *sorted(path.glob("*"))] if file.is_file()]


def kind_of(record: DetectorRecord) -> Kind:
    """Imported features are of no known kind."""
    return DETECTORS.get(record.name.partition(":")[0], Kind(""))


def _absolute(name: str) -> str:
    """A local path must still load from another working folder. Any other name stays as it is."""
    path = Path(name).expanduser()
    return str(path.absolute()) if path.exists() else name
