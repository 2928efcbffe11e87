"""COMET (Rei et al. 2020), by its makers' command. Their package needs older libraries, so it lives apart."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from pydantic import model_validator

from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.metrics.base import Metric, Part
from mmsimt_common.errors import UserError
from mmsimt_common.files import write_text
from mmsimt_common.lines import clean

COMMAND = "comet-score"
INSTALL = "pipx install unbabel-comet --preinstall 'setuptools<81'"  # it needs pkg_resources, which later ones lack


class Comet(Metric):
    """The mean over sentences, times 100. Tokenised text is detokenised first, and stays in lower case."""

    model: str = "Unbabel/wmt22-comet-da"  # or the path of a checkpoint

    @model_validator(mode="after")
    def _is_installed(self) -> Self:
        if not shutil.which(COMMAND):
            raise UserError(f"COMET needs the command {COMMAND}. Install it apart from mmsimt: {INSTALL}")
        return self

    def parts(self, instances: Sequence[Instance]) -> list[Part]:
        if instances[0].unit == "ms" or not any(instance.reference for instance in instances):
            return [(0, 0)] * len(instances)
        from sacremoses import MosesDetokenizer  # slow to import

        detokenize = MosesDetokenizer().detokenize
        with tempfile.TemporaryDirectory() as folder:
            scores = Path(folder, "scores.json")
            arguments = [COMMAND, f"--model={self.model}", f"--to_json={scores}", "--quiet"]
            for option, key in (("-s", "source"), ("-t", "prediction"), ("-r", "reference")):
                texts = (clean(getattr(instance, key) or "") for instance in instances)
                lines = (detokenize(text.split()) if instances[0].tokenized else text for text in texts)
                write_text(Path(folder, key), "".join(line + "\n" for line in lines))
                arguments += [option, str(Path(folder, key))]
            arguments += [] if shutil.which("nvidia-smi") else ["--gpus=0"]
            finished = subprocess.run(arguments, capture_output=True, text=True, check=False)
            if finished.returncode:
                raise UserError(f"{COMMAND} failed: {' '.join(finished.stderr.strip().splitlines()[-1:])}")
            (rows,) = json.loads(scores.read_bytes()).values()
        return [(100 * row["COMET"], 1) for row in rows]
