from torch import Tensor

from mmsimt.policies import Policy, Step
from mmsimt.policies.rules import Probability


class Hmt(Policy):
    """Writes when the state that has seen all that was read is confident enough. The paper's threshold is 0.5."""

    needs_architecture = "hmt"

    threshold: Probability = 0.5

    def write(self, step: Step) -> Tensor:
        return step.prediction.states[:, -1] >= self.threshold
