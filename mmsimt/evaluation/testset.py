"""Sentences to score a model on, with their references and images."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmsimt.data.words import target_words
from mmsimt.decoding.sentence import Translation
from mmsimt.decoding.translator import Translator
from mmsimt.evaluation.logs import Instance
from mmsimt.evaluation.origin import Origin, code_digest, fingerprint
from mmsimt_common.files import digest
from mmsimt_features.store import FeatureStore


@dataclass
class StoredImages(Sequence[Any]):
    """Each sentence's regions, read when they are needed. Row -1 gives None."""

    store: FeatureStore
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return replace(self, rows=self.rows[place])
        if self.rows[place] < 0:  # past the end, this raises the IndexError that ends a loop
            return None
        features, counts = self.store.read([self.rows[place]])
        return features[0, : counts[0]]

    def shuffled(self, seed: int) -> "StoredImages":
        """Every image is replaced by another of the same set."""
        images = np.random.default_rng(seed).permutation(np.unique(self.rows[self.rows >= 0]))
        other = dict(zip(images.tolist(), np.roll(images, 1).tolist(), strict=True))
        return replace(self, rows=np.array([other.get(row, -1) for row in self.rows.tolist()]))


@dataclass
class TestSet:
    __test__ = False  # not a test, whatever pytest makes of the name

    sources: list[str]
    references: list[str] | None = None
    images: Sequence[Any] | None = None
    tokenized: bool = False
    start: int = 0  # the first sentence's index
    bleu_tokenizer: str | None = None  # None fits the references

    def __getitem__(self, part: slice) -> "TestSet":
        references = None if self.references is None else self.references[part]
        images = None if self.images is None else self.images[part]
        start = self.start + (part.start or 0)
        return replace(self, sources=self.sources[part], references=references, images=images, start=start)

    def scored_with(self, bleu_tokenizer: str | None) -> "TestSet":
        """Finds out now, and not after decoding, if that tokeniser is unknown or not installed."""
        from mmsimt.evaluation.metrics import quality  # `translate` should not wait for sacrebleu

        quality.bleu(bleu_tokenizer or quality.default_tokenizer(self.references or (), self.tokenized))
        return replace(self, bleu_tokenizer=bleu_tokenizer)

    def origins(
        self, translator: Translator, policies: Sequence[str | None], weights: str | None = None
    ) -> list[Origin]:
        """What the result of each policy would be made from. `weights` is the model's digest, if it is known."""
        model, pictures, pictured = translator.model, hashlib.sha256(), ""
        for image in self.images or ():
            pictures.update(b"none" if image is None else hashlib.sha256(np.asarray(image).tobytes()).digest())
            pictured += "0" if image is None else "1"
        shared = Origin(
            sentences=fingerprint(zip(self.sources, self.references or (), strict=True)),
            model=weights or model.digest(),
            pictures=pictures.hexdigest()[:12],
            pictured=pictured,
            settings=digest([model.description_digest(), self.tokenized, self.bleu_tokenizer, *translator.onward]),
        )
        parts = model.network, model.network.fusion, *model.network.heads.values()
        chosen = [translator.policy(policy) for policy in policies]
        codes = {kind: code_digest(policy, *parts) for kind, policy in {type(each): each for each in chosen}.items()}
        return [shared.model_copy(update={"code": codes[type(policy)]}) for policy in chosen]

    def decode(
        self, translator: Translator, policies: Sequence[str | None], batch_size: int | None = None
    ) -> list[list[Instance]]:
        """A SimulEval log for each policy."""
        sweep = translator.sweep(self.sources, policies, self.images, self.tokenized, batch_size, self.start + 1)
        return [[self.instance(translator, *numbered) for numbered in enumerate(results)] for results in sweep]

    def instance(self, translator: Translator, place: int, translation: Translation) -> Instance:
        model, last = translator.model, translator.models[-1]
        reference = None if self.references is None else self.references[place]
        unit, length = "character" if model.source_language.characters else "word", None
        if model.card.unit == "piece":
            words = target_words(reference or "", model.target_language.characters)
            unit, length = "piece", len(model.vocabularies.target.encode(words))
        elif last.target_language.characters:
            length = len(reference or "")  # as SimulEval counts characters
        return Instance(
            index=self.start + place,
            source=self.sources[place],
            source_length=translation.source_length,
            prediction=translation.text,
            prediction_length=len(translation.delays),
            delays=translation.delays,
            elapsed=[0] * len(translation.delays),  # as in SimulEval's logs of text
            reference=reference,
            unit=unit,
            reference_length=None if reference is None else length,
            tokenized=self.tokenized,
            bleu_tokenizer=self.bleu_tokenizer,
        )
