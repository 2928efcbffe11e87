"""`simuleval --agent-class mmsimt.serving.simuleval_agent.Agent --model MODEL`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from simuleval.agents import TextToTextAgent
from simuleval.agents.actions import Action, ReadAction, WriteAction

from mmsimt.decoding.translator import Translator
from mmsimt_common.errors import UserError


class Agent(TextToTextAgent):
    def __init__(self, args: Namespace) -> None:
        try:
            translator = Translator.load(args.model, args.device, args.pair, args.plugin)
            self.stream = translator.stream(args.policy, args.image, args.tokenized, args.segment)
        except UserError as error:
            raise SystemExit(f"Error: {error}") from None
        super().__init__(args)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        parser.add_argument("--model", required=True, help="A run folder, a model folder or a shipped name.")
        parser.add_argument("--pair", help="As in en-fr, for a model with several pairs.")
        parser.add_argument("--plugin", action="append", default=[], help="A module that the model may use.")
        parser.add_argument("--policy", help="As in wait-k:k=3. By default, the model's own.")
        parser.add_argument("--image", type=Path, help="One picture for all the sentences.")
        parser.add_argument("--tokenized", action="store_true", help="Text is lower-cased and Moses-tokenised.")
        parser.add_argument("--segment", action="store_true", help="Find sentence ends within each line.")

    def reset(self) -> None:
        super().reset()
        self.stream.push("", final=True)  # ends a sentence that was broken off
        self.pushed = 0

    def policy(self) -> Action:
        """SimulEval sends a source word after every action, so one action must hold all that can be written."""
        finished = self.states.source_finished
        words = self.stream.push(" ".join(self.states.source[self.pushed :]), final=finished)
        self.pushed = len(self.states.source)
        return WriteAction(self.stream.separator.join(words), finished=finished) if words or finished else ReadAction()
