"""The agent of Gu et al. (2017), trained by REINFORCE on roll-outs of the frozen translator."""

import math
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from mmsimt.backends import Source, backend_for
from mmsimt.config.schema import RewardConfig
from mmsimt.data.batching import Batch
from mmsimt.decoding.engine import Engine
from mmsimt.decoding.hypothesis import Hypothesis
from mmsimt.models.layers import prefix_mask
from mmsimt.models.model import Model
from mmsimt.policies import Policy, Step
from mmsimt.policies.learned import Reinforced
from mmsimt.training.objectives.base import Objective


class Action(NamedTuple):
    observed: Tensor
    wrote: bool
    read: int
    position: int


class Exploring(Reinforced):
    """Draws each action, and notes it."""

    def decide(self, step: Step, observed: Tensor, writing: Tensor) -> Tensor:
        writes = torch.rand_like(writing) < writing
        decisions = map(Action, observed, writes.tolist(), step.read.tolist(), step.position.tolist())
        for notes, decision in zip(step.notes, decisions, strict=True):
            notes.setdefault("decisions", []).append(decision)
        return writes


class ReinforceObjective(Objective):
    trains_head = "agent"
    default_policy = "rl"

    def forward(self, batch: Batch) -> Tensor:
        reward, agent = self.config.reward, self.network.heads["agent"]
        references = [
            row[: length - 1] for row, length in zip(batch.target.tolist(), batch.target_lengths, strict=True)
        ]
        observed, actions, returns = [], [], []
        for place, hypothesis in enumerate(roll_out(self.model, batch, Exploring(), reward.samples)):
            whole = len(hypothesis.source.unit_ends)
            if decisions := [each for each in hypothesis.notes.get("decisions", ()) if each.read < whole]:
                observed.append(torch.stack([decision.observed for decision in decisions]))
                actions.append(torch.tensor([float(decision.wrote) for decision in decisions]))
                reference = references[place // reward.samples]
                returns.append(torch.tensor(future_rewards(decisions, hypothesis, reference, reward)))
        if not observed:  # sentences of one word leave nothing to decide
            return sum((parameter.sum() * 0 for parameter in agent.parameters()), batch.target.new_zeros(()))
        device = self.network.device
        with torch.autocast(device.type, enabled=False):
            logits, hidden = agent.train()(pad_sequence(observed, batch_first=True))
            real = prefix_mask(torch.tensor(list(map(len, actions)), device=device), logits.shape[1])
            logits, baseline = logits[real], agent.baseline(hidden[real].detach())[:, 0]
            advantage = torch.cat(returns).to(device) - baseline
            standard = (advantage - advantage.mean()).detach() / (advantage.detach().std(correction=0) + 1e-6)
            surprise = F.binary_cross_entropy_with_logits(logits, torch.cat(actions).to(device), reduction="none")
            entropy = torch.distributions.Bernoulli(logits=logits, validate_args=False).entropy()
            return (standard * surprise + advantage.square() - reward.entropy * entropy).sum() / reward.samples


def roll_out(model: Model, batch: Batch, policy: Policy, samples: int = 1) -> list[Hypothesis]:
    """`samples` translations of each sentence of the batch, one sentence after another."""
    hypotheses = []
    for row, (pieces, ends, units) in enumerate(
        zip(batch.source.tolist(), batch.visible.tolist(), batch.source_lengths.tolist(), strict=True)
    ):
        source = Source(
            end=model.vocabularies.source.end, pieces=pieces[: ends[-1]], unit_ends=ends[:units], final=True
        )
        if batch.regions is not None and batch.region_counts is not None:
            source.regions = batch.regions[row, : batch.region_counts[row]].cpu().numpy()
        hypotheses += [Hypothesis(source, policy) for _ in range(samples)]
    model.network.eval()
    with torch.autocast(model.network.device.type, enabled=False):
        Engine(backend_for(model.for_pair(batch.output.pair))).advance(hypotheses)
    return hypotheses


def future_rewards(
    decisions: list[Action], hypothesis: Hypothesis, reference: list[int], reward: RewardConfig
) -> list[float]:
    """For each decision, all that is earned from it on.

    A write earns its gain in BLEU. A read costs alpha for each read in a row past the target. The end earns the whole
    sentence's BLEU, less beta times the average proportion past its target.
    """
    pieces = hypothesis.pieces
    partial = prefix_bleus(pieces, reference)
    brevity = math.exp(min(0.0, 1 - len(reference) / max(len(pieces), 1)))
    proportion = sum(hypothesis.delays) / (len(hypothesis.source.unit_ends) * len(pieces)) if pieces else 1.0
    end = partial[-1] * brevity - reward.beta * max(proportion - reward.target_proportion, 0)
    costs, reads = [], 1
    for decision in decisions:
        reads = 0 if decision.wrote else reads + 1
        costs.append(reward.alpha * max(reads - reward.target_wait, 0))
    return [end + partial[-1] - partial[each.position] - sum(costs[place:]) for place, each in enumerate(decisions)]


def prefix_bleus(pieces: list[int], reference: list[int]) -> list[float]:
    """Sentence BLEU of each prefix, the empty one first: add-one smoothing above unigrams, no brevity penalty."""
    unused = Counter(
        tuple(reference[start : start + order]) for order in range(1, 5) for start in range(len(reference) - order + 1)
    )
    matches, scores = [0, 1, 1, 1], [0.0]
    for end in range(1, len(pieces) + 1):
        for order in range(1, min(end, 4) + 1):
            gram = tuple(pieces[end - order : end])
            if unused[gram] > 0:
                unused[gram] -= 1
                matches[order - 1] += 1
        totals = end * math.prod(max(end - order + 1, 0) + 1 for order in (2, 3, 4))
        scores.append((math.prod(matches) / totals) ** 0.25)
    return scores
