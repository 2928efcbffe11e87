"""The model that training begins with: new, or the one that `init` names."""

import itertools

import numpy as np

from mmsimt.config.card import Card, Direction
from mmsimt.config.schema import DataConfig
from mmsimt.config.trees import differences
from mmsimt.data.casing import learn_casing
from mmsimt.data.corpus import Corpus, Vocabularies
from mmsimt.data.language import Language, known_words
from mmsimt.data.subwords import END
from mmsimt.decoding.model import Model
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.build import weight_shapes
from mmsimt_features.devices import host_memory
from mmsimt_features.errors import UserError
from mmsimt_features.lines import read_lines
from mmsimt_features.record import DetectorRecord

BYTES_PER_PARAMETER = 16  # the weight, its gradient and the optimiser's two moments
LEAST_STAND_INS = 200  # in the training text; from fewer, a translator does not learn to copy them
LINES_LEARNED_FROM = 500_000  # for known words and capitals

# Fine-tuning may change these, and nothing else of the architecture.
_TUNABLE = {"dropout", "word_dropout", "image_dropout", "action_head", "fusion"}


def check_start(inputs: Inputs, start: Model) -> None:
    system = inputs.system
    old, new = (each.model_dump(exclude=_TUNABLE) for each in (start.card.model, system.model))
    if changes := differences(old, new, "model"):
        raise UserError(f"init: {system.init} has another architecture: {'; '.join(changes)}")
    if system.model.fusion == "prior" and start.card.model.fusion != "prior" and not system.fits_prior:
        raise UserError("model.fusion: prior needs pictures and objective: lattice, with the translator frozen")
    targets = {data.target for data in inputs.pairs}
    if len(targets) > 1 and (untagged := targets - start.vocabularies.target.tags.keys()):
        raise UserError(f"init: {system.init} has no tag for {min(untagged)}, so it cannot learn these pairs together")
    if inputs.features and system.model.fusion != "none" and not system.fits_prior:
        start.check_detector(inputs.features.detector, inputs.features.path)


def create_model(
    inputs: Inputs, corpus: Corpus, parts: dict[str, range], vocabularies: Vocabularies, start: Model | None
) -> Model:
    """With random weights, or with those of `start` wherever it has them. `parts` are each pair's of the corpus."""
    system, config = inputs.system, inputs.system.model
    keeps_action = start is not None and start.card.model.action_head == config.action_head
    card = Card(
        pairs=tuple(_direction(data, corpus, parts[data.pair], start) for data in inputs.pairs),
        tokenized=inputs.data.tokenized,
        unit=inputs.data.unit,
        model=config,
        heads=tuple(head for head in (start.card.heads if start else ()) if head != "action" or keeps_action),
        stand_ins=_copies(corpus, vocabularies, inputs, start),
        detector=_detector(inputs, start),
    )
    _check_size(card, vocabularies)
    model = Model.create(card, vocabularies, _languages(inputs, corpus, parts, vocabularies, start))
    if start:
        own = model.network.state_dict()
        inherited = {name: weight for name, weight in start.network.state_dict().items() if name in own}
        if system.fits_prior:
            inherited = {name: weight for name, weight in inherited.items() if not name.startswith("fusion.")}
        model.network.load_state_dict(own | inherited)
    return model


def _direction(data: DataConfig, corpus: Corpus, parts: range, start: Model | None) -> Direction:
    span = corpus.span(parts)
    if not span:
        raise UserError(f"{data.pair}: no training pair is left after cleaning. Dropped: {corpus.summary['dropped']}")
    words = sum(corpus.summary["parts"][part]["source_words"] for part in parts)
    units = words if data.unit == "word" else len(corpus.source.of(span)) - len(span)
    policies = {each.pair: each.policy for each in (start.card.pairs if start else ())}
    policy, ratio = policies.get(data.pair, "consecutive"), units / len(corpus.target.of(span))
    return Direction(source=data.source, target=data.target, policy=policy, length_ratio=ratio)


def _copies(corpus: Corpus, vocabularies: Vocabularies, inputs: Inputs, start: Model | None) -> bool:
    """Whether the translator will have learned the stand-ins."""
    if start and (start.card.stand_ins or inputs.system.trains_only_a_head):
        return start.card.stand_ins
    return (
        bool(inputs.system.training.rewrites)
        and int(np.isin(corpus.target.pieces, vocabularies.target.stand_ins).sum()) >= LEAST_STAND_INS
    )


def _detector(inputs: Inputs, start: Model | None) -> DetectorRecord | None:
    if inputs.system.model.fusion == "none":
        return None
    return inputs.features.detector if inputs.features else start and start.card.detector  # type: ignore[return-value]


def _languages(
    inputs: Inputs, corpus: Corpus, parts: dict[str, range], vocabularies: Vocabularies, start: Model | None
) -> dict[str, Language]:
    """What the start knows is kept, and what the training text shows is added."""
    languages = dict(start.languages) if start else {}
    for data in inputs.pairs:
        for code in (data.source, data.target):
            languages.setdefault(code, Language(characters=code in inputs.unspaced))
        source, target = languages[data.source], languages[data.target]
        if not start or source.known:  # a list of only the new text's words would make the old ones look unknown
            files = {corpus.parts[part].files.source for part in parts[data.pair]}
            starts = (itertools.islice(read_lines(path), LINES_LEARNED_FROM) for path in files)
            known = [word for lines in starts for word in known_words(lines, data.source, source.characters)]
            languages[data.source] = source.model_copy(update={"known": tuple(sorted({*known, *source.known}))})
        if data.cased:
            cased = itertools.islice(read_lines(data.path(data.cased)), LINES_LEARNED_FROM)
            target = target.model_copy(update={"casing": learn_casing(cased, data.target)})
        if data.target in vocabularies.target.tags:
            used = np.flatnonzero(np.bincount(corpus.target.of(corpus.span(parts[data.pair])))).tolist()
            target = target.model_copy(
                update={"pieces": tuple(sorted({*range(END + 1), *used, *(target.pieces or ())}))}
            )
        languages[data.target] = target
    return languages


def _check_size(card: Card, vocabularies: Vocabularies) -> None:
    parameters = sum(shape.numel() for shape in weight_shapes(card, vocabularies).values())
    if parameters * BYTES_PER_PARAMETER > (memory := host_memory()):
        raise UserError(
            f"model: these sizes make {parameters:,} parameters, and training them would take more than the "
            f"{memory / 1e9:,.0f} GB that this machine has"
        )
