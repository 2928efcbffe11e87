"""The arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import typer

from mmsimt_common.errors import UserError

Config = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a shipped one: configs/demo.yaml.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="As in training.epochs=5.")]
ModelName = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, a model folder, a shipped name or hf:NAME.")
]
Out = Annotated[Path, typer.Option(help="The folder to write to.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N. By default, a GPU if there is one.")]
PolicySpec = Annotated[str | None, typer.Option(help="As in wait-k:k=3. By default, the model's own.")]
Tokenized = Annotated[bool, typer.Option("--tokenized", help="Text in and out is lower-cased and Moses-tokenised.")]
BatchSize = Annotated[int | None, typer.Option(min=1, help="Sentences decoded together: 128, or 1,024 on a GPU.")]
Features = Annotated[Path | None, typer.Option(help="A feature file; needs --image-list.")]
ImageList = Annotated[Path | None, typer.Option(help="One image name per sentence.")]
Picture = Annotated[Path | None, typer.Option(help="One picture for all the sentences.")]
Segment = Annotated[bool, typer.Option("--segment", help="Find sentence ends, as in a speech recogniser's output.")]
Pair = Annotated[str | None, typer.Option(help="As in en-fr, for hf:NAME or a model with several pairs.")]
BleuTokenizer = Annotated[str | None, typer.Option(help="sacrebleu's. By default, the one that fits the references.")]
Unfinished = Annotated[bool, typer.Option("--unfinished", help="Take a model whose training has not ended.")]
Plugins = Annotated[list[str] | None, typer.Option(metavar="MODULE", help="Allow a model this plug-in. Repeatable.")]
Metrics = Annotated[list[str] | None, typer.Option(help="meteor, comet, anticipation, hallucination, ter or chrf++.")]
Precision = Annotated[
    Literal["float32", "bfloat16", "int8"] | None,
    typer.Option(help="Faster, and changes a few words: bfloat16 for a pretrained model, int8 for one of mmsimt's."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the plan, and stop.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Then = Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Stream the words into this one. Repeatable.")]
ThenPair = Annotated[list[str] | None, typer.Option(help="The pair of each --then.")]
ThenPolicy = Annotated[list[str] | None, typer.Option(help="The policy of each --then.")]
Recognizer = Annotated[str | None, typer.Option(metavar="hf:NAME", help="By default, hf:openai/whisper-base.")]
RecognizerPolicy = Annotated[str | None, typer.Option(help="As in align-att:f=40, where f counts 20 ms frames.")]


def only_with(name: str, given: object, others: Mapping[str, object]) -> None:
    """Refuses options that would be ignored."""
    if not given and (stray := [option for option, value in others.items() if value]):
        raise UserError(f"{stray[0]} needs {name}")


def not_with(name: str, given: object, others: Mapping[str, object]) -> None:
    if given and (stray := [option for option, value in others.items() if value]):
        raise UserError(f"{stray[0]} does not go with {name}")
