"""The `mmsimt` command. Commands import what they need themselves, so that help and config errors come at once."""

import json
import logging
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mmsimt_common.errors import UserError, missing_extra
from mmsimt_features import cli as features_cli

if TYPE_CHECKING:
    from mmsimt.decoding.translator import Translator

app = typer.Typer(
    help="Multimodal simultaneous machine translation.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
data_app = typer.Typer(help="Download a corpus, or split your own.", no_args_is_help=True)
app.add_typer(data_app, name="data")
app.add_typer(features_cli.app, name="features")

Config = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped one: configs/demo.yaml.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in training.epochs=5.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, a model folder, a shipped name or hf:NAME.")
]
Out = Annotated[Path, typer.Option(help="The folder to write to.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default, a GPU if there is one.")]
PolicySpec = Annotated[str | None, typer.Option(help="As in wait-k:k=3. By default, the model's own.")]
Tokenized = Annotated[bool, typer.Option("--tokenized", help="Text in and out is lower-cased and Moses-tokenised.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Sentences decoded together. It does not change the result.")]
Features = Annotated[Path | None, typer.Option(help="A feature file; needs --image-list.")]
ImageList = Annotated[Path | None, typer.Option(help="One image name per sentence.")]
Picture = Annotated[Path | None, typer.Option(help="One picture for all the sentences.")]
Segment = Annotated[bool, typer.Option("--segment", help="Find sentence ends, as in a speech recogniser's output.")]
Pair = Annotated[str | None, typer.Option(help="As in en-fr, for hf:NAME or a model with several pairs.")]
BleuTokenizer = Annotated[str | None, typer.Option(help="sacrebleu's. By default, the one that fits the references.")]
Unfinished = Annotated[bool, typer.Option("--unfinished", help="Take a model whose training has not ended.")]
Plugins = Annotated[list[str] | None, typer.Option(metavar="MODULE", help="Allow a model this plug-in. Repeatable.")]
Metrics = Annotated[list[str] | None, typer.Option(help="A further one: ter, chrf++ or a plug-in. Repeatable.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan, and stop.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def run(
    config: Config,
    out: Out,
    overrides: Overrides = None,
    system: Annotated[list[str] | None, typer.Option(help="Only this one, and those it needs. Repeatable.")] = None,
    dry_run: DryRun = False,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Run a whole experiment: data, features, every system, scores and the report. Resumes."""
    from mmsimt.config.loading import load_experiment

    experiment = load_experiment(config, overrides or (), system or (), plugin or ())
    from mmsimt.experiment import run as running

    if dry_run:
        print(running.dry_run(experiment, out))
    elif table := running.run(experiment, out, device).table:
        print(table)
        logging.getLogger("mmsimt").info("Tables, plots and report.html are in %s", out / "report")


@app.command()
def train(
    config: Config,
    out: Out,
    overrides: Overrides = None,
    system: Annotated[str | None, typer.Option(help="By default, the first of the config.")] = None,
    dry_run: DryRun = False,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Train one system of a config, after any that it starts from. Resumes."""
    from mmsimt.config.loading import load_experiment

    experiment = load_experiment(config, overrides or (), [system] if system else (), plugin or ())
    from mmsimt.experiment import run as running

    name = system or next(iter(experiment.systems))
    print(running.dry_run(experiment, out, name) if dry_run else running.train(experiment, out, name, device))


@app.command()
def adapt(
    model: Annotated[
        str, typer.Argument(metavar="hf:NAME", help="A translator on the Hugging Face hub or in a folder.")
    ],
    pair: Annotated[str, typer.Option(help="As in en-de.")],
    text: Annotated[Path, typer.Option(help="Source text like that to be translated, one sentence a line.")],
    out: Out,
    lag: Annotated[float, typer.Option(min=0.5, max=20, help="The wanted average lagging, in words.")] = 3.5,
    sentences: Annotated[int, typer.Option(min=1, help="The most that the policy learns from.")] = 700,
    device: Device = None,
) -> None:
    """Learn GSiMT's policy for a pretrained translator, from source text alone. Resumes."""
    from mmsimt.experiment.adapting import adapt

    print(adapt(model, pair, text, out, lag, sentences, device))


@app.command()
def translate(
    model: ModelName,
    source: Annotated[Path | None, typer.Option("--input", help="By default, standard input.")] = None,
    policy: PolicySpec = None,
    form: Annotated[Literal["text", "jsonl"], typer.Option("--format", help="jsonl is SimulEval's log.")] = "text",
    batch_size: BatchSize = 128,
    features: Features = None,
    image_list: ImageList = None,
    image: Picture = None,
    tokenized: Tokenized = False,
    segment: Segment = False,
    pair: Pair = None,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Translate a file, a pipe or what you type. N lines in give N lines out."""
    translator = _load(model, device, pair, plugin)
    from mmsimt.commands.images import load_images
    from mmsimt.commands.translate import translate_lines

    images = load_images(translator, features, image_list, image)
    translate_lines(translator, source, policy, images, tokenized, form == "jsonl", batch_size, segment)


@app.command()
def evaluate(
    model: ModelName,
    source: Annotated[Path, typer.Option()],
    reference: Annotated[Path, typer.Option()],
    policy: Annotated[list[str] | None, typer.Option(help="Repeat it, or sweep: wait-k:k=1/3/5.")] = None,
    as_json: Json = False,
    out: Annotated[Path | None, typer.Option(help="Keep the logs here, for `mmsimt report`.")] = None,
    split: Annotated[str | None, typer.Option(help="What to file them under, such as valid or test.")] = None,
    label: Annotated[str | None, typer.Option(help="Their curve's name. By default, the policy's.")] = None,
    batch_size: BatchSize = 128,
    features: Features = None,
    image_list: ImageList = None,
    image: Picture = None,
    tokenized: Tokenized = False,
    bleu_tokenizer: BleuTokenizer = None,
    metric: Metrics = None,
    segment: Segment = False,
    unfinished: Unfinished = False,
    pair: Pair = None,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Score quality and lag on a test set, under one policy or many."""
    if segment and (out or features):
        raise UserError("--segment scores one stream, so it takes neither --out nor --features")
    unfinished = _check_finished(model, unfinished)
    translator = _load(model, device, pair, plugin)
    from mmsimt.commands.evaluate import Filing, evaluate, read_test_set
    from mmsimt.commands.images import load_images
    from mmsimt.evaluation.metrics import parse_metrics

    metrics = parse_metrics(metric or ())
    images = load_images(translator, features, image_list, image)
    test_set = read_test_set(translator, source, reference, images, tokenized).scored_with(bleu_tokenizer)
    filing = Filing(out, split or source.name, label, unfinished) if out else None
    _print_scores(
        evaluate(translator, test_set, source, policy or (), batch_size, filing, segment, metrics), metrics, as_json
    )


@app.command()
def score(
    log: Annotated[Path, typer.Argument(metavar="INSTANCES.log")],
    as_json: Json = False,
    tokenized: Tokenized = False,
    bleu_tokenizer: BleuTokenizer = None,
    metric: Metrics = None,
    out: Annotated[Path | None, typer.Option(help="File the log here, for `mmsimt report`; needs --label.")] = None,
    label: Annotated[str, typer.Option(help="The name of its curve.")] = "",
    setting: Annotated[str, typer.Option(help="The name of this point. By default, the log's folder and name.")] = "",
    split: Annotated[str, typer.Option(help="What to file it under, such as valid or test.")] = "",
    pair: Annotated[str, typer.Option(help="Its languages, as in en-de.")] = "",
) -> None:
    """Score any system's SimulEval log."""
    if bool(out) != bool(label):
        raise UserError("Give --out together with --label, which names the log's curve")
    from mmsimt.commands.score import read_as_told, score_log
    from mmsimt.evaluation.metrics import parse_metrics
    from mmsimt.evaluation.results import Point

    metrics = parse_metrics(metric or ())
    point = Point(label, setting, split, 0, "none", pair)
    _print_scores([score_log(log, read_as_told(log, tokenized, bleu_tokenizer), out, point, metrics)], metrics, as_json)


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...")],
    out: Out,
    baseline: Annotated[str | None, typer.Option(help="The curve that the others are tested against.")] = None,
    lag: Annotated[float | None, typer.Option(help="The most lag that an operating point may have.")] = None,
    published: Annotated[str | None, typer.Option(help="Add published figures: multi30k or wmt15.")] = None,
) -> None:
    """Write an HTML page, tables and plots that compare runs."""
    from mmsimt.evaluation.report.writing import write_report

    print(write_report(runs, out, baseline=baseline, lag=lag, published=published))


@app.command()
def inspect(
    model: ModelName,
    source: Annotated[str, typer.Option(help="A sentence.")],
    out: Annotated[Path, typer.Option(help="A .png or .pdf file.")],
    target: Annotated[str | None, typer.Option(help="By default, the model's own translation.")] = None,
    policy: PolicySpec = None,
    zeta: Annotated[float, typer.Option(help="Of the Poisson prior.")] = 3.0,
    image: Picture = None,
    tokenized: Tokenized = False,
    pair: Pair = None,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Draw a sentence's lattice."""
    translator = _load(model, device, pair, plugin)
    from mmsimt.commands.inspect import draw_lattice

    draw_lattice(translator, source, target, out, policy, zeta, image, tokenized)


@app.command()
def serve(
    model: ModelName,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(help="A further name that clients may call it by.")] = None,
    pair: Pair = None,
    plugin: Plugins = None,
    device: Device = None,
) -> None:
    """Serve live translation: a page to watch it on, a WebSocket and a POST."""
    translator = _load(model, device, pair, plugin)
    try:
        from mmsimt.serving.server import serve
    except ModuleNotFoundError as error:
        raise missing_extra(f"Serving, which uses {error.name},", "serve") from None

    serve(translator, host, port, allow_host or ())


@app.command()
def export(
    model: ModelName, out: Out, unfinished: Unfinished = False, pair: Pair = None, plugin: Plugins = None
) -> None:
    """Copy a model to a folder of its own, with float16 weights, for sharing."""
    _check_finished(model, unfinished)
    import torch

    from mmsimt.config.folders import CARD
    from mmsimt.models.model import Model
    from mmsimt_common.files import filling

    loaded = Model.load(model, plugin or (), pair)
    loaded = loaded.for_pair(pair) if pair else loaded
    if loaded.pair:  # the name or the option chose it
        loaded.card = loaded.card.model_copy(update={"pairs": (loaded.direction,)})
    with filling(out, last=CARD) as staging:
        loaded.save(staging, torch.float16)


@data_app.command()
def fetch(
    corpus: Annotated[str, typer.Argument(metavar="multi30k|wmt15")],
    out: Annotated[Path | None, typer.Option(help="By default, the user's cache folder.")] = None,
) -> None:
    """Download a corpus, check it, and print its folder."""
    from mmsimt.data.downloads import fetch

    print(fetch(corpus, out))


@data_app.command()
def split(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="One sentence a line, or a whole corpus in one file.")],
    pair: Annotated[str, typer.Option(help="The two languages, as in en-nl.")],
    out: Out,
    target: Annotated[Path | None, typer.Argument(metavar="[TRANSLATIONS]", help="Those of FILE's lines.")] = None,
    columns: Annotated[
        str | None, typer.Option(help="In one file: SOURCE,TARGET[,PICTURE], by name or by number from 1.")
    ] = None,
    image_list: ImageList = None,
    images: Annotated[
        Path | None, typer.Option(help="The folder of the pictures that the list or column names.")
    ] = None,
) -> None:
    """Hold validation and test sets out of your own text, and write a config that trains on the rest.

    A corpus in one file may be TSV, CSV, JSON Lines, Parquet or TMX.
    """
    from mmsimt.data.split import open_corpus, split_corpus

    sizes = split_corpus(open_corpus(source, target, pair, columns, image_list, images), pair, images, out)
    logging.getLogger("mmsimt").info(", ".join(f"{name}: {size:,} pairs" for name, size in sizes.items()))
    print(out / "config.yaml")


def _check_finished(model: str, allowed: bool) -> bool:
    """Whether the model is unfinished, which is refused unless that is `allowed`."""
    from mmsimt.config.folders import unfinished

    if (folder := unfinished(model)) and not allowed:
        raise UserError(f"The training of {folder} has not ended. Let it finish, or add --unfinished.")
    return folder is not None


def _load(model: str, device: str | None, pair: str | None, plugins: list[str] | None) -> "Translator":
    from mmsimt.config.folders import find_model, unfinished

    if folder := unfinished(model):  # a mistyped name, too, is reported before torch is imported
        found, _ = find_model(model)
        logging.getLogger("mmsimt").warning("The training of %s has not ended. This is %s as it stands.", folder, found)
    from mmsimt.decoding.translator import Translator

    return Translator.load(model, device, pair, plugins or ())


def _print_scores(rows: list[dict], metrics: Iterable[str], as_json: bool) -> None:
    if as_json:
        print(*map(json.dumps, rows), sep="\n")
        return
    from tabulate import tabulate

    shown = (
        "policy",
        "BLEU",
        "BLEU_interval",
        "chrF",
        *metrics,
        "AL",
        "AL_hyp",
        "LAAL",
        "DAL",
        "AP",
        "ATD",
        "YAAL",
        "CW",
    )
    table = [
        {
            key: "{:.2f} to {:.2f}".format(*row[key]) if key == "BLEU_interval" else row[key]
            for key in (*shown, *(key for key in row if key.endswith("_CA")), "length_ratio", "empty", "pictures")
            if key in row
        }
        for row in rows
    ]
    print(tabulate(table, "keys", floatfmt=".2f", missingval="-"))
    unit = "millisecond" if rows[0]["unit"] == "ms" else rows[0]["unit"]
    print(f"Lag is in {unit}s. {rows[0]['signature'] or ''}")


def main() -> None:
    from mmsimt_common.progress import StandardError

    logger = logging.getLogger("mmsimt")
    logger.handlers, logger.propagate = [StandardError()], False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)  # torchrun's first speaks
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    features_cli.run(app)
