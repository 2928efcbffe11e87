"""Every config key, with its type and default."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator
from pydantic import NonNegativeFloat as NonNegative
from pydantic import PositiveFloat as Positive

from mmsimt.config.options import Options, few_values
from mmsimt.config.parts import ARCHITECTURES, FUSIONS, OBJECTIVES
from mmsimt_common.errors import UserError, unknown

MAX_PIECES = 1024  # per sentence, in training and in translation
PRETRAINED = "pretrained"  # the architecture of a model whose translator is one of transformers'

Size = Annotated[int, Field(gt=0, le=1_000_000_000)]
Count = Annotated[int, Field(ge=0, le=1_000_000_000)]
Width = Annotated[int, Field(ge=1, le=65_536)]
Layers = Annotated[int, Field(ge=1, le=256)]
Share = Annotated[float, Field(ge=0, lt=1)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]  # safe as a file name
Strings = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Unit = Literal["word", "piece"]
Precision = Literal["float32", "bfloat16", "int8"]  # of decoding
OwnOptions = Annotated[dict[str, Any], BeforeValidator(few_values)]  # of a part; its class gives their types

_LANGUAGE = r"[A-Za-z]\w*(?:-[A-Z0-9][A-Za-z0-9]+)*"  # as in en, zh-CN or sr-Latn


def parse_pair(pair: str) -> tuple[str, str]:
    """The two languages of `en-de` or `zh-CN-en`."""
    if not (match := re.fullmatch(f"({_LANGUAGE})-({_LANGUAGE})", pair, re.ASCII)):
        raise UserError(f"{pair!r} is not a pair of languages, such as en-de or en-zh-CN")
    return match[1], match[2]


def _for_pair[Value: (str, float)](setting: Value | dict[str, Value] | None, pair: str) -> Value | None:
    """Of a key that takes one value for all language pairs, or one for each."""
    return setting.get(pair) if isinstance(setting, dict) else setting


class Split(Options):
    """Files under `data.root`, in step with each other. `{source}` and `{target}` stand for the languages."""

    source: Strings
    target: Strings
    images: Strings = ()

    @model_validator(mode="after")
    def _files_pair_up(self) -> Self:
        if not self.source or len(self.target) != len(self.source) or len(self.images) not in (0, len(self.source)):
            raise ValueError("source, target and images must name the same number of files")
        return self


class FurtherSplit(Split):
    """A test set beside `data.test`."""

    pairs: Strings = ()  # the language pairs that it has; by default, all
    pictures: Path | None = None  # a folder or a feature file, where they are not among the others


class DataConfig(Options):
    corpus: Literal["multi30k", "wmt15", "shapes"] | None = None  # fetched or drawn when `root` is not given
    root: Path | None = None
    source: Name
    target: Name
    pairs: Strings = ()  # several directions for one model, in place of `source` and `target`
    train: Split
    valid: Split
    test: Split | None = None
    test_sets: dict[Name, FurtherSplit] = {}
    tokenized: bool = False  # the files are lower-cased and Moses-tokenised, and the model does the same to raw input
    cased: str | None = None  # ordinary target text, from which a tokenized model learns to restore capitals
    bleu_tokenizer: str | None = None  # sacrebleu's; by default, the one that fits the references
    vocabulary: Annotated[int, Field(ge=32, le=1_000_000)] = 6000
    joint_vocabulary: bool = True
    unit: Unit = "word"
    max_pieces: Annotated[int, Field(ge=1, le=MAX_PIECES)] = 256  # longer training pairs are dropped
    max_ratio: Annotated[float, Field(ge=1)] = 9.0  # so are those whose word counts differ by more than this
    only_with_images: bool = False  # keep, in every split, only the sentences whose image is in the feature file
    mask_words: Strings = ()  # hidden from the model, to probe what the image adds
    mask_last: Count = 0  # so are this many words at the end of each source sentence

    @model_validator(mode="before")
    @classmethod
    def _languages_of_first_pair(cls, values: Any) -> Any:
        if (
            not isinstance(values, dict)
            or not isinstance(pairs := values.get("pairs"), str | list | tuple)
            or not pairs
        ):
            return values
        languages = [parse_pair(str(pair)) for pair in ([pairs] if isinstance(pairs, str) else pairs)]
        if len(set(languages)) < len(languages):
            raise ValueError("pairs names a pair twice")
        return values | {"source": languages[0][0], "target": languages[0][1]}

    @field_validator("test_sets", mode="before")
    @classmethod
    def _test_sets_have_own_names(cls, sets: Any) -> Any:
        if not isinstance(sets, dict):
            return {} if sets is None else sets
        if taken := sets.keys() & {"train", "valid", "test"}:
            raise ValueError(f"{min(taken)!r} is the name of another split")
        return {str(name): files for name, files in sets.items() if files is not None}

    @property
    def pair(self) -> str:
        return f"{self.source}-{self.target}"

    @property
    def splits(self) -> dict[str, Split]:
        """By name, the training text first."""
        named = {"train": self.train, "valid": self.valid, "test": self.test, **self.test_sets}
        return {name: split for name, split in named.items() if split}

    def pairs_of(self, split: Split) -> list[Self]:
        """This data as each pair that the split has sees it."""
        own = split.pairs if isinstance(split, FurtherSplit) else ()
        return [each for each in self.each_pair() if not own or each.pair in own]

    def each_pair(self) -> list[Self]:
        """This data as each of its pairs sees it."""
        languages = map(parse_pair, self.pairs)
        return [self.model_copy(update={"source": a, "target": b, "pairs": ()}) for a, b in languages] or [self]

    def path(self, name: str) -> Path:
        return (self.root or Path()).expanduser() / self.relative(name)

    def relative(self, name: str) -> str:
        return name.replace("{source}", self.source).replace("{target}", self.target)


class FeaturesConfig(Options):
    file: Path | None = None  # a finished feature file, or else
    images: Path | None = None  # a folder of pictures to extract from
    detector: str | None = None
    size: Size | None = None
    regions: Size = 36


class ModelConfig(Options):
    architecture: str = "transformer"
    options: OwnOptions = {}
    width: Width = 192
    feed_forward: Width = 384
    heads: Width = 4
    encoder_layers: Layers = 3
    target_layers: Layers = 2
    joiner_layers: Layers = 3
    embedding: Width = 200  # GRU only
    dropout: Share = 0.2
    word_dropout: Share = 0.0
    fusion: str = "none"
    fusion_options: OwnOptions = {}
    image_dropout: Share = 0.0  # above 0, the image is optional
    action_head: Literal["confidence", "linear"] = "confidence"

    @model_validator(mode="after")
    def _width_fits(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("width must be even and a multiple of heads")
        return self

    @property
    def network_class(self) -> Any:
        return ARCHITECTURES.find(self.architecture)

    @property
    def fusion_class(self) -> Any:
        return self.network_class.find_fusion(self)

    @property
    def needs_image(self) -> bool:
        return FUSIONS.find(self.fusion).needs_image(self)


class LatticeConfig(Options):
    prior: Literal["poisson", "none"] = "poisson"
    rate: Positive = 3.0
    zeta: float = 3.0
    lag_cost: NonNegative = 0.0  # nats per source word above the diagonal
    score: Literal["likelihood", "agreement"] = "likelihood"  # of a cell: the reference's, or the whole sentence's view
    top_k: Size | None = None
    band: Size | None = 8  # cells scored per row; None scores all
    band_lead: float | None = None  # where they start, in words from the diagonal; None lets the posterior place them
    frozen: bool = True
    noisy: bool = False  # score a frozen backbone with dropout on, which makes training text look unseen
    gradient: Literal["sampled", "exact"] = "sampled"  # for the backbone, when it is not frozen
    rehearsal: Share = 0.25  # of sentences, which give the sampled gradient a multi-path instead

    @model_validator(mode="after")
    def _agreement_trains_no_translator(self) -> Self:
        if self.score == "agreement" and not self.frozen:
            raise ValueError("score: agreement trains only the action head, so it needs frozen: true")
        return self


class PriorConfig(Options):
    """How a fusion that is added to a finished translator gets its pictures."""

    held_out: Annotated[float, Field(gt=0, lt=1)] = 0.25  # of the pictures, for the action head
    mismatched: Share = 0.15  # of the sentences, which get another's picture so that doubt is learned
    captions: Count = 30_000  # source sentences that stand in for pictures, where the encoder has a text tower
    epochs: Size = 8  # of the predictor


class RewardConfig(Options):
    """Gu et al. (2017)."""

    alpha: NonNegative = 0.025
    beta: NonNegative = 1.0
    target_wait: Count = 2
    target_proportion: Share = 0.3
    samples: Annotated[int, Field(ge=2, le=1000)] = 5
    entropy: NonNegative = 0.001


class BackTranslation(Options):
    model: str  # a system of this config, or any MODEL
    text: Strings  # target-language files under `data.root`


class TrainingConfig(Options):
    objective: str = "multi-path"
    options: OwnOptions = {}
    head_options: OwnOptions = {}
    k: Size = 3
    max_k: Size = 7
    full_share: Share = 0.25  # of multi-path sentences, read whole
    lattice: LatticeConfig = LatticeConfig()
    prior: PriorConfig = PriorConfig()
    reward: RewardConfig = RewardConfig()
    teacher: str | dict[str, str] | None = None  # translates the training text, or each pair's
    # The teacher's best joins the reference; or that, or the closest of its beam, replaces it.
    distillation: Literal["added", "best", "closest"] = "added"
    teacher_beam: Annotated[int, Field(ge=1, le=100)] | None = None  # by default 4, or 8 for `closest`
    back_translation: BackTranslation | None = None
    rewrites: str | None = None  # `everyday`, or a file of rules that make further pairs from the training text
    pairs: Size | None = None  # train on a random sample of this size
    temperature: Annotated[float, Field(ge=1, le=100)] = 1.5  # above 1, small language pairs are drawn more often
    pair_weights: dict[str, Annotated[float, Field(ge=0.001, le=1000)]] = {}  # multiply the language pairs' shares
    epochs: Size = 20
    batch_tokens: Size = 2000
    batch_sentences: Size | None = None
    accumulate: Size = 1  # batches per update and process
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: Positive = 4e-3
    weight_decay: NonNegative = 0.1
    warmup: Count = 150
    schedule: Literal["linear", "inverse-sqrt", "plateau", "constant"] = "linear"
    clip: Positive = 1.0
    label_smoothing: Share = 0.1
    consistency: NonNegative = 0.0  # R-Drop: how hard two passes with different dropout are pulled together
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False  # the Transformer's layers, with torch.compile
    validate_every: Size = 1  # epochs
    max_lag: Positive | None = None  # a checkpoint that lags more is worse than any that does not
    keep: Literal["best", "last"] = "best"
    patience: Size | None = None  # stop after this many validations without a better one
    average: Size = 1  # validate and keep the mean of the weights at the last N validations
    checkpoint_minutes: NonNegative = 5.0
    tensorboard: bool = False

    @property
    def objective_class(self) -> Any:
        return OBJECTIVES.find(self.objective)

    def teacher_of(self, pair: str) -> str | None:
        return _for_pair(self.teacher, pair)


class SystemConfig(Options):
    """One trained model and the curves that are scored with it."""

    data: DataConfig
    features: FeaturesConfig = FeaturesConfig()
    model: ModelConfig = ModelConfig()
    training: TrainingConfig = TrainingConfig()
    init: str | None = None  # start from another system of this config, or from any MODEL
    mix: dict[str, Annotated[float, Field(gt=0, lt=1)]] = {}  # relatives of `init`, and their shares of its weights
    policy: str | dict[str, str] | None = None  # the model's default, or each pair's; None follows the objective
    lag: Positive | dict[str, Positive] | None = None  # or this, for which validation chooses the gsimt threshold
    curves: dict[str, Strings] | None = None  # label -> policy specs; None scores the default policy
    image_ablation: bool = False  # also score with shuffled images, and with none where the model allows

    @field_validator("curves", mode="before")
    @classmethod
    def _null_removes_a_curve(cls, curves: Any) -> Any:
        return {label: own for label, own in curves.items() if own is not None} if isinstance(curves, dict) else curves

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        """It imports no part, since a run folder's record is read with it too. `checks.py` asks the parts."""
        if self.training.distillation != "added" and self.training.teacher is None:
            raise ValueError("training.distillation needs training.teacher")
        if self.mix and (self.init is None or sum(self.mix.values()) >= 1):
            raise ValueError("mix needs init, and shares that leave some of the weights to it")
        pairs = [data.pair for data in self.data.each_pair()]
        for key, by_pair in (
            ("policy", self.policy),
            ("lag", self.lag),
            ("training.pair_weights", self.training.pair_weights),
            ("training.teacher", self.training.teacher),
        ):
            if isinstance(by_pair, dict) and (strangers := by_pair.keys() - pairs):
                raise unknown(f"pair under {key}", min(strangers), pairs)
        if any(self.lag_of(pair) and self.policy_of(pair) for pair in pairs):
            raise ValueError("lag chooses the default policy, so give either policy or lag")
        splits = (self.data.train, self.data.valid, self.data.test)
        if self.uses_features and not all(split.images for split in splits if split):
            raise ValueError("needs an image list for every split: set data.train.images and its siblings")
        return self

    def labels(self, name: str) -> list[str]:
        """Of its curves. `name` is its key in the config."""
        return [name] if self.curves is None else list(self.curves)

    def curves_and_pairs(self, name: str) -> list[tuple[str, str]]:
        """Two systems may share a label, as long as they do not share a language pair."""
        return [(label, data.pair) for label in self.labels(name) for data in self.data.each_pair()]

    def lag_of(self, pair: str) -> float | None:
        return _for_pair(self.lag, pair)

    def policy_of(self, pair: str) -> str | None:
        return _for_pair(self.policy, pair)

    @property
    def freezes_translator(self) -> bool:
        return self.training.objective_class.freezes_translator(self.training)

    @property
    def wants_pictures(self) -> bool:
        return self.model.fusion != "none" or self.data.only_with_images

    @property
    def uses_features(self) -> bool:
        return self.wants_pictures and bool(self.features.file or self.features.images or self.data.corpus == "shapes")

    @property
    def fits_fusion(self) -> bool:
        """Whether this is the stage that adds its fusion to a finished translator."""
        fusion = self.model.fusion_class
        return fusion.added_later and self.uses_features and self.training.objective_class.fits(fusion, self.training)

    @property
    def trains_with_pictures(self) -> bool:
        fusion = self.model.fusion_class
        wanted = not fusion.added_later or self.training.objective_class.uses(fusion, self.training)
        return self.model.fusion != "none" and self.uses_features and wanted

    @property
    def parents(self) -> list[str]:
        """The models that must exist before this one is trained."""
        reverse = self.training.back_translation
        teachers = (self.training.teacher_of(data.pair) for data in self.data.each_pair())
        named = (self.init, *self.mix, *teachers, reverse.model if reverse else None)
        return list(dict.fromkeys(name for name in named if name))


class ReportConfig(Options):
    baseline: str | None = None
    lag: Positive | None = None
    published: Literal["multi30k", "wmt15"] | None = None
    metric: str | None = None  # one of `metrics`, in the place of BLEU


class Experiment(Options):
    seed: Annotated[int, Field(ge=0, lt=2**63 - 1000)] = 1
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1  # runs with the seeds seed, seed + 1, ...
    systems: dict[Name, SystemConfig]
    metrics: Strings = ()  # specs, beside BLEU, chrF and the lags
    report: ReportConfig = ReportConfig()
    # What the loader saw, by system: the keys that are not defaults, and why one of its own would be ignored.
    _given: dict[str, list[str]] = PrivateAttr(default_factory=dict)
    _ignored: dict[str, str] = PrivateAttr(default_factory=dict)
    _plugins: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="after")
    def _axis_is_scored(self) -> Self:
        if self.report.metric not in (None, "BLEU", *self.metrics):
            raise unknown("report.metric", self.report.metric or "", ["BLEU", *self.metrics])
        return self

    @property
    def plugins(self) -> frozenset[str]:
        """The modules that the user has named, in the config or beside it."""
        return self._plugins

    def in_training_order(self, names: Iterable[str]) -> list[str]:
        """These systems and those that they need, each after its parents."""
        ordered: dict[str, None] = {}

        def visit(name: str, children: tuple[str, ...]) -> None:
            if name in children:
                raise UserError(f"systems.{name} depends on itself: {' -> '.join([*children, name])}")
            if name in self.systems and name not in ordered:
                for parent in self.systems[name].parents:
                    visit(parent, (*children, name))
                ordered[name] = None

        for name in names:
            visit(name, ())
        return list(ordered)

    def given(self, system: str) -> list[str]:
        return self._given.get(system, [])

    def ignored_option(self, system: str) -> str | None:
        return self._ignored.get(system)

    def with_notes(self, given: dict[str, list[str]], ignored: dict[str, str], plugins: Iterable[str] = ()) -> Self:
        noted = self.model_copy()
        noted._given, noted._ignored, noted._plugins = given, ignored, frozenset(plugins)
        return noted
