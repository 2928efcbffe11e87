"""Sends a CPU's float32 matrix products to oneDNN.

torch gives linear layers, and 1 x 1 convolutions on one thread, to MKL, which on AMD processors is half as fast.
"""

from functools import partial

from torch import Tensor, nn

from mmsimt_common.torch_private import onednn_convolution


def use_onednn(layers: nn.Module) -> None:
    for layer in layers.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = partial(_linear, layer)  # type: ignore[method-assign]
        # detectron2's convolutions can hold a norm or an activation, which their own forward() applies.
        elif isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) and not list(layer.children()):
            layer.forward = partial(_pointwise, layer)  # type: ignore[method-assign]


def _pointwise(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    return onednn_convolution(maps, layer.weight, layer.bias, layer.stride, layer.groups)


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """The rows are the pixels of a channels-last image, so neither permutation copies."""
    image = inputs.reshape(1, -1, 1, layer.in_features).permute(0, 3, 1, 2)
    outputs = onednn_convolution(image, layer.weight[:, :, None, None], layer.bias, (1, 1), 1)
    return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], layer.out_features)
