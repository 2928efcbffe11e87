"""What a lattice's cells hold: their shapes, their padding, and the scores of reading and of writing."""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def check_lengths(**lengths: Tensor) -> None:
    """Check shapes and types only: looking at the values would make the host wait for a GPU."""
    for name, tensor in lengths.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(tensor).__name__}")
        if tensor.ndim != 1 or tensor.is_floating_point():
            raise ValueError(f"{name} must be [batch] integers, not {tensor.dtype} of shape {list(tensor.shape)}")
    sizes = [tensor.shape[0] for tensor in lengths.values()]
    if any(size != sizes[0] for size in sizes):
        raise ValueError(f"{' and '.join(lengths)} must have the same batch size, not {sizes}")


def check_lattices(batch: int, **lattices: Tensor | None) -> None:
    shapes = {name: list(tensor.shape) for name, tensor in lattices.items() if tensor is not None}
    first = next(iter(shapes))
    if len(shapes[first]) != 3 or shapes[first][0] != batch or 0 in shapes[first][1:]:
        raise ValueError(f"{first} must be [batch, target, source] with a batch of {batch}, not {shapes[first]}")
    for name, shape in shapes.items():
        if shape != shapes[first]:
            raise ValueError(f"{name} must have the shape of {first}, {shapes[first]}, not {shape}")


def sentence_cells(source_lengths: Tensor, target_lengths: Tensor, n: int, m: int) -> Tensor:
    """Return [batch, n, m], true in the cells that are not padding."""
    rows = torch.arange(n, device=target_lengths.device) < target_lengths[:, None]
    columns = torch.arange(m, device=source_lengths.device) < source_lengths[:, None]
    return rows[:, :, None] & columns[:, None, :]


def action_log_probs(write_logits: Tensor, source_lengths: Tensor, target_lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return log a and log(1 - a), with a = 1 at the last source word and in the padding."""
    _, n, m = write_logits.shape
    can_read = sentence_cells(source_lengths - 1, target_lengths, n, m)
    logits = torch.where(can_read, write_logits.to(torch.promote_types(write_logits.dtype, torch.float32)), torch.inf)
    return logsigmoid(logits), logsigmoid(-logits)


def switch_log_probs(write_logits: Tensor, source_lengths: Tensor, target_lengths: Tensor) -> Tensor:
    """Return the switch distribution, [batch, target, previous source position, source position].

    It is the log-probability that the policy writes a piece at one position, given where it wrote the piece before;
    -inf in the padding. It is for inspection: the likelihood never builds this tensor.
    """
    check_lengths(source_lengths=source_lengths, target_lengths=target_lengths)
    check_lattices(source_lengths.shape[0], write_logits=write_logits)
    _, n, m = write_logits.shape
    lengths = source_lengths.to(write_logits.device), target_lengths.to(write_logits.device)
    write, read = action_log_probs(write_logits, *lengths)
    columns = torch.arange(m, device=write.device)
    ahead = columns - columns[:, None]
    # One running sum per starting position: differences of a single sum cancel badly.
    reads = torch.where(ahead > 0, read.roll(1, 2)[:, :, None], 0).cumsum(3)
    possible = sentence_cells(*lengths, n, m)[:, :, None] & (ahead >= 0)
    return torch.where(possible, reads + write[:, :, None], -torch.inf)
