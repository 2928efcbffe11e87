"""Reads weights files without running code from them."""

import pickle
from pathlib import Path
from typing import Any

import torch

from mmsimt_common.errors import UserError

ARRAY_PARTS = {
    ("collections", "OrderedDict"),
    ("_codecs", "encode"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class ArrayUnpickler(pickle.Unpickler):
    """detectron2's zoo is published as pickles of NumPy arrays. This builds those and nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")  # its name before NumPy 2
        if (module, name) not in ARRAY_PARTS:
            raise pickle.UnpicklingError(f"{module}.{name} is not part of an array")
        return super().find_class(module, name)


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    try:
        with path.open("rb") as file:
            if path.suffix == ".pkl":
                saved = ArrayUnpickler(file, encoding="latin1").load()
            else:
                saved = torch.load(file, map_location="cpu", weights_only=True)
        return {
            name.removeprefix("module."): torch.as_tensor(value) for name, value in saved.get("model", saved).items()
        }
    except Exception as error:  # unpickling a damaged file can raise almost any type
        raise UserError(
            f"Cannot read {path} as weights ({type(error).__name__}). It must hold only a dictionary of tensors or "
            "arrays, alone or under 'model': other objects could run code."
        ) from error


def load_weights(network: torch.nn.Module, weights: dict[str, torch.Tensor], path: Path) -> None:
    """Spare weights, such as a mask or attribute head's, are ignored. Missing ones would leave random numbers."""
    needed = {name: value for name, value in network.state_dict().items() if not name.endswith("num_batches_tracked")}
    for name, value in needed.items():
        if name not in weights or weights[name].shape != value.shape:
            raise UserError(f"{path} does not fit this detector: it has no {name} of shape {list(value.shape)}")
    network.load_state_dict({name: weights[name] for name in needed}, strict=False)
