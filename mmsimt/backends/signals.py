"""What the action head sees of a pretrained translator, the same in training and in decoding."""

import torch
from torch import Tensor

from mmsimt.backends.prediction import Prediction
from mmsimt.models.hub.network import NEWEST_WORDS, WATCHED_LAYERS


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
