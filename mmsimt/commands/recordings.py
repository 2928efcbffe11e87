"""`mmsimt evaluate` on a list of recordings."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmsimt.commands.evaluate import Filing, swept
from mmsimt.commands.listen import SpeechSystem
from mmsimt.evaluation.logs import Instance, write_log
from mmsimt.evaluation.metrics import Metrics
from mmsimt.evaluation.origin import Origin, fingerprint
from mmsimt.evaluation.recordings import read_segments, score_talks, speech_instance
from mmsimt.evaluation.results import check_curves, file_name, save_point
from mmsimt.evaluation.scores import score
from mmsimt.evaluation.statistics import bleu_interval
from mmsimt.evaluation.testset import TestSet
from mmsimt.stages.base import joined
from mmsimt_common.errors import UserError
from mmsimt_common.files import digest
from mmsimt_common.lines import read_lines, read_raw_lines
from mmsimt_common.progress import progress_bar


class Recordings:
    """Each is one reference's sentence or, with `segments`, a whole talk."""

    def __init__(self, listing: Path, reference: Path, segments: Path | None, bleu_tokenizer: str | None) -> None:
        self.names = [line.strip() for line in read_raw_lines(listing) if line.strip()]
        self.paths = [_locate(name, listing) for name in self.names]
        self.references = list(read_lines(reference))
        while self.references and not self.references[-1]:
            self.references.pop()
        self.talks = read_segments(segments, self.paths, self.references) if segments else None
        if not self.names or (not self.talks and len(self.references) != len(self.names)):
            raise UserError(
                f"{listing} has {len(self.names):,} recordings, but {reference} has {len(self.references):,} lines. "
                "For whole talks, add --segments."
            )
        self.bleu_tokenizer = TestSet([], self.references).scored_with(bleu_tokenizer).bleu_tokenizer

    def translate(self, system: SpeechSystem, policy: str | None) -> list[Instance]:
        log = []
        with progress_bar() as bar:
            for index in bar.track(range(len(self.names)), description="Translating recordings"):
                cascade = system.cascade(policy)
                whole = joined(cascade.translate(self.paths[index]))
                instance = speech_instance(index, self.names[index], cascade.clock.received, whole, cascade.separator)
                reference = None if self.talks else self.references[index]
                length = len(reference) if reference and not cascade.separator else None
                log.append(
                    replace(instance, reference=reference, reference_length=length, bleu_tokenizer=self.bleu_tokenizer)
                )
        return log


def evaluate_recordings(
    system: SpeechSystem, recordings: Recordings, specs: Sequence[str], filing: Filing | None, metrics: Metrics
) -> list[dict[str, Any]]:
    chosen = swept(specs)
    if recordings.talks and not system.separator:
        raise UserError("Whole talks can be scored only in a script with spaces")
    for policy in chosen:
        system.cascade(policy)
    models = [system.recognizer.model, *(system.translator.models if system.translator else ())]
    sentences = fingerprint(zip(recordings.names, recordings.references, strict=False))
    origin = Origin(sentences=sentences, model=digest([each.digest() for each in models]), settings=system.settings)
    names = [policy or system.default_policy for policy in chosen]
    points = [filing.point(name, "-".join(system.pair), system.has_image) for name in names] if filing else []
    if filing:
        check_curves(filing.out, dict.fromkeys(points, origin))
    rows = []
    for place, policy in enumerate(chosen):
        start = time.perf_counter()
        log = recordings.translate(system, policy)
        real_time = 1000 * (time.perf_counter() - start) / sum(instance.source_length for instance in log)
        if recordings.talks:
            if filing:
                write_log(filing.out / f"talks-{file_name(points[place].system, names[place])}.log", log)
            scores = score_talks(log, recordings.talks, metrics)
        else:
            scores = save_point(filing.out, points[place], log, origin, metrics) if filing else score(log, metrics)
            scores = scores | {"BLEU_interval": bleu_interval(log)}
        rows.append({"policy": names[place]} | scores | {"real_time": real_time})
    return rows


def _locate(name: str, listing: Path) -> Path:
    """Beside the list or else, as SimulEval has it, from the working folder."""
    for path in (listing.parent / name, Path(name).expanduser()):
        if path.is_file():
            return path
    raise UserError(f"{listing} names {name}, and there is no such file")
