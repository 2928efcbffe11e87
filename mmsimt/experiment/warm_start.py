"""The model that training begins with: new, or the one that `init` names."""

import itertools
from pathlib import Path

import numpy as np
from torch import Tensor

from mmsimt.config.card import Card, Direction
from mmsimt.config.schema import DataConfig, SystemConfig
from mmsimt.config.trees import differences
from mmsimt.data.casing import learn_casing
from mmsimt.data.corpus import Corpus
from mmsimt.data.language import Language, known_words
from mmsimt.data.tokenizer import Vocabularies
from mmsimt.experiment.inputs import Inputs
from mmsimt.models.build import weight_shapes
from mmsimt.models.model import Model
from mmsimt_common.devices import host_memory
from mmsimt_common.errors import UserError
from mmsimt_common.lines import read_lines
from mmsimt_features.record import DetectorRecord

BYTES_PER_PARAMETER = 16  # the weight, its gradient and the optimiser's two moments
LEAST_STAND_INS = 200  # in the training text; from fewer, a translator does not learn to copy them
LINES_LEARNED_FROM = 500_000  # for known words and capitals

# Fine-tuning may change these, and no size. Under another design, the weights must learn their new places.
_TUNABLE = {"dropout", "word_dropout", "image_dropout", "action_head", "fusion", "fusion_options"}
_DESIGN = {"architecture", "options"}


def load_start(inputs: Inputs, parents: dict[str, Path]) -> Model | None:
    """The model that `init` names, with its translator's weights averaged with those of `mix`."""
    system = inputs.system
    if system.init is None:
        return None
    start = Model.load(parents[system.init], inputs.plugins, inputs.pairs[0].pair)
    _check_start(inputs, start)
    if not system.mix:
        return start
    mixed = _translator_weights(start)
    own = {name: weight.clone() for name, weight in mixed.items()}
    for name, share in system.mix.items():
        other = Model.load(parents[name], inputs.plugins, inputs.pairs[0].pair)
        theirs = _translator_weights(other)
        same_pieces = [each.stored for each in other.vocabularies] == [each.stored for each in start.vocabularies]
        if not own or not same_pieces or _shapes(theirs) != _shapes(own):
            raise UserError(f"mix: {name} and {system.init} must be stages of one translator, trained by mmsimt")
        for key, weight in mixed.items():
            weight += share * (theirs[key] - own[key])
    return start


def _translator_weights(model: Model) -> dict[str, Tensor]:
    """Without the heads, and without a fusion that was added later."""
    added = ("heads.", "fusion.") if model.network.fusion.added_later else "heads."
    weights = model.network.named_parameters()
    return {name: weight.detach() for name, weight in weights if not name.startswith(added)}


def _shapes(weights: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(weight.shape) for name, weight in weights.items()}


def _check_start(inputs: Inputs, start: Model) -> None:
    system = inputs.system
    old, new = (each.model_dump(exclude=_TUNABLE | _DESIGN) for each in (start.card.model, system.model))
    if start.card.pretrained and inputs.pairs[0].pair != start.direction.pair:
        raise UserError(f"init: {system.init} translates {start.direction.pair}, not {inputs.pairs[0].pair}")
    if not start.card.pretrained and (changes := differences(old, new, "model")):
        raise UserError(f"init: {system.init} has another architecture: {'; '.join(changes)}")
    if _redesigns(system, start) and system.freezes_translator:
        raise UserError(f"init: {system.init} has another architecture or other options, so it cannot stay frozen")
    fusion = system.model.fusion_class
    if fusion.added_later and not system.fits_fusion and not _keeps_fusion(system, start):
        reranking = "adapt" if start.card.pretrained else "lattice, with the translator frozen"
        objective = reranking if fusion.candidates else "anticipation"
        raise UserError(f"model.fusion: {system.model.fusion} needs pictures and objective: {objective}")
    untagged = {data.target for data in inputs.pairs} - start.vocabularies.target.tags.keys()
    if len(untagged) > 1:  # one can start from the end piece
        raise UserError(f"init: {system.init} has no tag for {min(untagged)}, so it cannot learn these pairs together")
    if inputs.features and system.model.fusion != "none" and not system.fits_fusion:
        start.check_detector(inputs.features.detector, inputs.features.path)


def create_model(
    inputs: Inputs, corpus: Corpus, parts: dict[str, range], vocabularies: Vocabularies, start: Model | None
) -> Model:
    """With random weights, or with those of `start` wherever it has them. `parts` are each pair's of the corpus."""
    system, config = inputs.system, inputs.system.model
    alike = None if start is None or _redesigns(system, start) else start  # only its heads and policies still fit
    keeps_action = alike is not None and alike.card.model.action_head == config.action_head
    card = Card(
        pairs=tuple(_direction(data, corpus, parts[data.pair], alike) for data in inputs.pairs),
        tokenized=inputs.data.tokenized,
        unit=inputs.data.unit,
        model=config,
        heads=tuple(head for head in (alike.card.heads if alike else ()) if head != "action" or keeps_action),
        head_options=alike.card.head_options if alike else {},
        stand_ins=_copies(corpus, vocabularies, inputs, start),
        detector=_detector(inputs, start),
        pretrained=start.card.pretrained if start else None,
    )
    _check_size(card, vocabularies)
    model = Model.create(card, vocabularies, _languages(inputs, corpus, parts, vocabularies, start))
    model.plugins = inputs.plugins
    if start:
        own = model.network.state_dict()
        if not alike:
            _check_places(system, start, own)
        inherited = {name: weight for name, weight in start.network.state_dict().items() if name in own}
        if system.fits_fusion or not _fusion_fits(inherited, own):
            inherited = {name: weight for name, weight in inherited.items() if not name.startswith("fusion.")}
        model.network.load_state_dict(own | inherited)
    return model


def _redesigns(system: SystemConfig, start: Model) -> bool:
    old, new = (each.model_dump(include=_DESIGN) for each in (start.card.model, system.model))
    return not start.card.pretrained and old != new


def _check_places(system: SystemConfig, start: Model, own: dict[str, Tensor]) -> None:
    places = _shapes(own)
    for name, shape in _shapes(_translator_weights(start)).items():
        if places.get(name) != shape and not name.startswith("fusion."):
            raise UserError(f"init: {system.init} has another architecture, and this one has no place for its {name}")


def _keeps_fusion(system: SystemConfig, start: Model) -> bool:
    old, new = start.card.model, system.model
    return (old.fusion, old.fusion_options) == (new.fusion, new.fusion_options)


def _fusion_fits(inherited: dict[str, Tensor], own: dict[str, Tensor]) -> bool:
    """Another fusion may share weights with the last, as attention does with concatenation."""
    return all(weight.shape == own[name].shape for name, weight in inherited.items() if name.startswith("fusion."))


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
    if start and (start.card.stand_ins or inputs.system.freezes_translator):
        return start.card.stand_ins
    return (
        bool(inputs.system.training.rewrites)
        and int(np.isin(corpus.target.pieces, vocabularies.target.stand_ins).sum()) >= LEAST_STAND_INS
    )


def _detector(inputs: Inputs, start: Model | None) -> DetectorRecord | None:
    if inputs.system.model.fusion == "none":
        return None
    if inputs.features:
        return inputs.features.detector
    return start.card.detector if start else None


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
            pieces = {*vocabularies.target.special, *used, *(target.pieces or ())}
            target = target.model_copy(update={"pieces": tuple(sorted(pieces))})
        languages[data.target] = target
    return languages


def _check_size(card: Card, vocabularies: Vocabularies) -> None:
    parameters = sum(shape.numel() for shape in weight_shapes(card, vocabularies).values())
    if parameters * BYTES_PER_PARAMETER > (memory := host_memory()):
        raise UserError(
            f"model: these sizes make {parameters:,} parameters, and training them would take more than the "
            f"{memory / 1e9:,.0f} GB that this machine has"
        )
