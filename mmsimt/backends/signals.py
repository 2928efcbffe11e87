"""What the action head sees of a pretrained translator, the same in training and in decoding."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from mmsimt.backends.prediction import Prediction
from mmsimt.models.hub.network import NEWEST_WORDS, WATCHED_LAYERS

LEADERS = 4


class Leaders(NamedTuple):
    """Of a prediction: the piece that would be written, and then the likeliest few."""

    pieces: Tensor  # [batch, 1 + LEADERS]
    log_probs: Tensor
    states: Tensor

    @classmethod
    def of(cls, prediction: Prediction) -> "Leaders":
        log_probs, pieces = prediction.top(LEADERS)
        own = torch.cat([prediction.pieces[:, None], pieces], 1), torch.cat([prediction.best[:, :1], log_probs], 1)
        return cls(*own, prediction.states)

    def probability(self, pieces: Tensor) -> Tensor:
        """Of one piece for each row; 0 where it is not among them."""
        return ((self.pieces == pieces[:, None]) * self.log_probs.exp()).amax(1)


def changes(now: Leaders, earlier: Leaders, known: Tensor) -> Tensor:
    """[batch, CHANGES]: what the newest source word did to the prediction, in the rows where that is `known`."""
    best, former = now.log_probs[:, 0].exp(), earlier.log_probs[:, 0].exp()
    best_earlier, former_now = earlier.probability(now.pieces[:, 0]), now.probability(earlier.pieces[:, 0])
    moved = 1 - F.cosine_similarity(now.states.float(), earlier.states.float())
    numbers = [known, now.pieces[:, 0] == earlier.pieces[:, 0], former, best_earlier, former_now]
    numbers += [best - best_earlier, former - former_now, 1 + moved.clamp(min=1e-3).log() / 4]
    return torch.stack(numbers, dim=1).float() * known[:, None]


def signals(prediction: Prediction, ages: Tensor, read: Tensor, written: Tensor, word_end: int) -> Tensor:
    """[batch, SIGNALS]. `ages` [batch, source pieces] counts the words that were read after each piece's."""
    best, attention = prediction.best.clamp(min=-20), prediction.extras["attention"]
    layers = attention.shape[1]
    last = layers if layers <= 8 else 3 * layers // 4  # a deep model's last layers no longer look at the source
    watched = attention[:, [max(0, last - back) for back in range(WATCHED_LAYERS, 0, -1)]]
    total = watched.sum(2, keepdim=True).clamp(min=1e-6)
    shares, newest = watched / total, torch.arange(NEWEST_WORDS, device=ages.device)
    peak, place = shares.max(2, keepdim=True)
    of_layers = [
        total,
        peak,
        (shares * ages[:, None].clamp(max=12)).sum(2, keepdim=True) / 6,
        shares @ (ages[..., None] == newest).float(),
        ages.gather(1, place[..., 0])[..., None] <= newest,
    ]
    numbers = [
        best[:, 0].exp(),
        best[:, 1].exp(),
        (best[:, 0] - best[:, 1]).clamp(-10, 10) / 5,
        prediction.extras["ending"].clamp(min=-20) / 10,
        (read - written).clamp(-4, 12) / 4,
        (read / written.clamp(min=1)).log(),
        read.log() / 3,
        prediction.pieces == word_end,
        written == 0,
    ]
    return torch.cat([torch.stack(numbers, dim=1), torch.cat(of_layers, dim=2).flatten(1)], dim=1).float()
