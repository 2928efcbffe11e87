"""The `mmsimt` command. Commands import what they need themselves, so that help and config errors come at once."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from mmsimt.commands import options as shared
from mmsimt_common.errors import UserError
from mmsimt_features import cli as features_cli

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


@app.command()
def run(
    config: shared.Config,
    out: shared.Out,
    overrides: shared.Overrides = None,
    system: Annotated[list[str] | None, typer.Option(help="Only this one, and those it needs. Repeatable.")] = None,
    dry_run: shared.DryRun = False,
    plugin: shared.Plugins = None,
    device: shared.Device = None,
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
    config: shared.Config,
    out: shared.Out,
    overrides: shared.Overrides = None,
    system: Annotated[str | None, typer.Option(help="By default, the first of the config.")] = None,
    dry_run: shared.DryRun = False,
    plugin: shared.Plugins = None,
    device: shared.Device = None,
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
    out: shared.Out,
    lag: Annotated[float, typer.Option(min=0.5, max=20, help="The wanted average lagging, in words.")] = 3.5,
    sentences: Annotated[int, typer.Option(min=1, help="The most that the policy learns from.")] = 700,
    device: shared.Device = None,
) -> None:
    """Learn GSiMT's policy for a pretrained translator, from source text alone. Resumes."""
    from mmsimt.experiment.adapting import adapt

    print(adapt(model, pair, text, out, lag, sentences, device))


@app.command()
def translate(
    model: shared.ModelName,
    source: Annotated[Path | None, typer.Option("--input", help="By default, standard input.")] = None,
    policy: shared.PolicySpec = None,
    form: Annotated[
        Literal["text", "jsonl", "srt", "vtt"],
        typer.Option("--format", help="jsonl is SimulEval's log. srt and vtt are subtitles for --audio."),
    ] = "text",
    batch_size: shared.BatchSize = None,
    features: shared.Features = None,
    image_list: shared.ImageList = None,
    image: shared.Picture = None,
    tokenized: shared.Tokenized = False,
    segment: shared.Segment = False,
    pair: shared.Pair = None,
    then: shared.Then = None,
    then_pair: shared.ThenPair = None,
    then_policy: shared.ThenPolicy = None,
    audio: Annotated[Path | None, typer.Option(help="Translate this recording; - is standard input.")] = None,
    recognizer: shared.Recognizer = None,
    recognizer_policy: shared.RecognizerPolicy = None,
    speak: Annotated[Path | None, typer.Option(metavar="OUT.wav", help="Also speak the translation.")] = None,
    voice: Annotated[str | None, typer.Option(help="A Piper voice or its .onnx file, or as in espeak:de.")] = None,
    text_in: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Translate the text in a picture.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="PICTURE", help="Draw those translations in place.")] = None,
    plugin: shared.Plugins = None,
    precision: shared.Precision = None,
    device: shared.Device = None,
) -> None:
    """Translate text, speech or the text in a picture. For text, N lines in give N lines out."""
    of_text: dict[str, object] = {"--input": source, "--features": features, "--image-list": image_list}
    of_text |= {"--tokenized": tokenized, "--segment": segment}
    of_speech = {"--recognizer": recognizer, "--recognizer-policy": recognizer_policy}
    shared.only_with("--audio", audio, of_speech | {f"--format {form}": form in ("srt", "vtt")})
    shared.only_with("--speak", speak, {"--voice": voice})
    shared.only_with("--text-in", text_in, {"--out": out})
    shared.not_with("--audio", audio, of_text)
    shared.not_with("--text-in", text_in, of_text | {"--audio": audio, "--image": image, "--speak": speak})
    from mmsimt.commands.loading import Loader, links

    loader = Loader(device, plugin or (), precision)
    chain = links(model, pair, then or (), then_pair or (), then_policy or ())
    if audio:
        from mmsimt.commands.listen import SpeechSystem, check_recording, translate_recording

        check_recording(audio, speak)
        system = SpeechSystem(loader, chain, recognizer, recognizer_policy, image)
        translate_recording(system, audio, policy, form, speak, voice)
    elif text_in:
        from mmsimt.commands.signs import translate_picture

        translate_picture(loader.translator(chain), text_in, out, policy, form == "jsonl")
    else:
        translator = loader.translator(chain)
        from mmsimt.commands.images import load_images
        from mmsimt.commands.translate import translate_lines
        from mmsimt.stages.speaker import reading_aloud

        images = load_images(translator, features, image_list, image)
        speaking = reading_aloud(speak, voice, translator.models[-1].direction.target) if speak else None
        translate_lines(translator, source, policy, images, tokenized, form == "jsonl", batch_size, segment, speaking)


@app.command()
def evaluate(
    model: shared.ModelName,
    source: Annotated[Path, typer.Option("--source", "--audio", help="Sentences, or a list of recordings.")],
    reference: Annotated[Path, typer.Option()],
    policy: Annotated[list[str] | None, typer.Option(help="Repeat it, or sweep: wait-k:k=1/3/5.")] = None,
    as_json: shared.Json = False,
    out: Annotated[Path | None, typer.Option(help="Keep the logs here, for `mmsimt report`.")] = None,
    split: Annotated[str | None, typer.Option(help="What to file them under, such as valid or test.")] = None,
    label: Annotated[str | None, typer.Option(help="Their curve's name. By default, the policy's.")] = None,
    batch_size: shared.BatchSize = None,
    features: shared.Features = None,
    image_list: shared.ImageList = None,
    image: shared.Picture = None,
    tokenized: shared.Tokenized = False,
    bleu_tokenizer: shared.BleuTokenizer = None,
    metric: shared.Metrics = None,
    segment: shared.Segment = False,
    unfinished: shared.Unfinished = False,
    pair: shared.Pair = None,
    then: shared.Then = None,
    then_pair: shared.ThenPair = None,
    then_policy: shared.ThenPolicy = None,
    recognizer: shared.Recognizer = None,
    recognizer_policy: shared.RecognizerPolicy = None,
    segments: Annotated[Path | None, typer.Option(help="For whole talks: when each reference is spoken.")] = None,
    plugin: shared.Plugins = None,
    precision: shared.Precision = None,
    device: shared.Device = None,
) -> None:
    """Score quality and lag on a test set, under one policy or many."""
    if segment and (out or features):
        raise UserError("--segment scores one stream, so it takes neither --out nor --features")
    shared.not_with("--then", then, {"--segment": segment})
    from mmsimt.commands.loading import Loader, check_finished, links

    loader = Loader(device, plugin or (), precision)
    chain = links(model, pair, then or (), then_pair or (), then_policy or ())
    unfinished = max(check_finished(link.name, unfinished) for link in chain)
    from mmsimt.commands.evaluate import Filing, evaluate, lists_recordings, read_test_set
    from mmsimt.commands.images import load_images
    from mmsimt.commands.score import print_scores
    from mmsimt.evaluation.metrics import parse_metrics

    metrics, speech = parse_metrics(metric or ()), lists_recordings(source)
    of_speech = {"--recognizer": recognizer, "--recognizer-policy": recognizer_policy, "--segments": segments}
    shared.only_with("a list of recordings", speech, of_speech)
    of_text = {"--features": features, "--image-list": image_list, "--tokenized": tokenized, "--segment": segment}
    shared.not_with("a list of recordings", speech, of_text)
    filing = Filing(out, split or source.name, label, unfinished) if out else None
    if speech:
        from mmsimt.commands.listen import SpeechSystem
        from mmsimt.commands.recordings import Recordings, evaluate_recordings

        recordings = Recordings(source, reference, segments, bleu_tokenizer)
        system = SpeechSystem(loader, chain, recognizer, recognizer_policy, image)
        rows = evaluate_recordings(system, recordings, policy or (), filing, metrics)
    else:
        translator = loader.translator(chain)
        images = load_images(translator, features, image_list, image)
        test_set = read_test_set(translator, source, reference, images, tokenized).scored_with(bleu_tokenizer)
        rows = evaluate(translator, test_set, source, policy or (), batch_size, filing, segment, metrics)
    print_scores(rows, metrics, as_json)


@app.command()
def score(
    log: Annotated[Path, typer.Argument(metavar="INSTANCES.log")],
    as_json: shared.Json = False,
    tokenized: shared.Tokenized = False,
    bleu_tokenizer: shared.BleuTokenizer = None,
    metric: shared.Metrics = None,
    out: Annotated[Path | None, typer.Option(help="File the log here, for `mmsimt report`; needs --label.")] = None,
    label: Annotated[str, typer.Option(help="The name of its curve.")] = "",
    setting: Annotated[str, typer.Option(help="The name of this point. By default, the log's folder and name.")] = "",
    split: Annotated[str, typer.Option(help="What to file it under, such as valid or test.")] = "",
    pair: Annotated[str, typer.Option(help="Its languages, as in en-de.")] = "",
) -> None:
    """Score any system's SimulEval log."""
    if bool(out) != bool(label):
        raise UserError("Give --out together with --label, which names the log's curve")
    from mmsimt.commands.score import print_scores, read_as_told, score_log
    from mmsimt.evaluation.metrics import parse_metrics
    from mmsimt.evaluation.results import Point

    metrics = parse_metrics(metric or ())
    point = Point(label, setting, split, 0, "none", pair)
    print_scores([score_log(log, read_as_told(log, tokenized, bleu_tokenizer), out, point, metrics)], metrics, as_json)


@app.command()
def contrast(
    model: shared.ModelName,
    folder: Annotated[Path, typer.Argument(help="With src.en, correct.de, incorrect.de and img.order, as in CoMMuTE.")],
    images: Annotated[Path | None, typer.Option(help="The folder of the pictures that img.order names.")] = None,
    policy: Annotated[str | None, typer.Option(help="By default, each word is given the whole source.")] = None,
    as_json: shared.Json = False,
    tokenized: shared.Tokenized = False,
    pair: shared.Pair = None,
    plugin: shared.Plugins = None,
    device: shared.Device = None,
) -> None:
    """Score how often a model prefers the right translation to a wrong one."""
    from mmsimt.commands.loading import Link, Loader

    translator = Loader(device, plugin or ()).translator([Link(model, pair)])
    from mmsimt.evaluation.contrastive import contrast

    for row in contrast(translator, folder, images, policy, tokenized):
        text = "Picture {image}: {accuracy:.1f}% of {pairs:,} pairs, interval {interval[0]:.1f} to {interval[1]:.1f}"
        print(json.dumps(row) if as_json else text.format(**row))


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN_DIR...")],
    out: shared.Out,
    baseline: Annotated[str | None, typer.Option(help="The curve that the others are tested against.")] = None,
    lag: Annotated[float | None, typer.Option(help="The most lag that an operating point may have.")] = None,
    published: Annotated[str | None, typer.Option(help="Add published figures: multi30k or wmt15.")] = None,
    metric: Annotated[str | None, typer.Option(help="A further one that was scored, in the place of BLEU.")] = None,
) -> None:
    """Write an HTML page, tables and plots that compare runs."""
    from mmsimt.evaluation.report.writing import write_report

    print(write_report(runs, out, baseline=baseline, lag=lag, published=published, metric=metric))


@app.command()
def inspect(
    model: shared.ModelName,
    source: Annotated[str, typer.Option(help="A sentence.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.")],
    target: Annotated[str | None, typer.Option(help="By default, the model's own translation.")] = None,
    policy: shared.PolicySpec = None,
    zeta: Annotated[float, typer.Option(help="Of the Poisson prior.")] = 3.0,
    image: shared.Picture = None,
    tokenized: shared.Tokenized = False,
    pair: shared.Pair = None,
    plugin: shared.Plugins = None,
    device: shared.Device = None,
) -> None:
    """Draw a sentence's lattice."""
    from mmsimt.commands.loading import Link, Loader

    translator = Loader(device, plugin or ()).translator([Link(model, pair)])
    from mmsimt.commands.inspect import draw_lattice

    draw_lattice(translator, source, target, out, policy, zeta, image, tokenized)


@app.command()
def serve(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Visitors can choose among them.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. There is no login.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, typer.Option(help="A further name that clients may call it by.")] = None,
    pair: shared.Pair = None,
    plugin: shared.Plugins = None,
    recognizer: shared.Recognizer = None,
    precision: shared.Precision = None,
    device: shared.Device = None,
) -> None:
    """Serve live translation: a page to watch it on, a WebSocket and a POST."""
    from mmsimt.commands.loading import Loader
    from mmsimt.commands.serve import serve_models

    serve_models(Loader(device, plugin or (), precision), models, pair, recognizer, host, port, allow_host or ())


@app.command()
def export(
    model: shared.ModelName,
    out: shared.Out,
    unfinished: shared.Unfinished = False,
    pair: shared.Pair = None,
    plugin: shared.Plugins = None,
) -> None:
    """Copy a model to a folder of its own, with float16 weights, for sharing."""
    from mmsimt.commands.loading import check_finished

    check_finished(model, unfinished)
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
    out: shared.Out,
    target: Annotated[Path | None, typer.Argument(metavar="[TRANSLATIONS]", help="Those of FILE's lines.")] = None,
    columns: Annotated[
        str | None, typer.Option(help="In one file: SOURCE,TARGET[,PICTURE], by name or by number from 1.")
    ] = None,
    image_list: shared.ImageList = None,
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


def main() -> None:
    from mmsimt_common.progress import StandardError

    logger = logging.getLogger("mmsimt")
    logger.handlers, logger.propagate = [StandardError()], False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.WARNING)  # torchrun's first speaks
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    features_cli.run(app)
