"""The paper's CNN, trained with PyTorch and exported to ONNX."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from torch import nn

from upcall_train.study.baseline_features import IMAGE_COLUMNS, IMAGE_ROWS, Rows

_EPOCHS = 10
_BATCH_SIZE = 32
_CALLS_PER_BATCH = 8
_MAX_SHIFT = 2  # Augmentation shifts each image by up to this many rows and columns.
_FOREGROUND_LEVEL = 0.4  # Noise rarely exceeds this level.
_CROPPED_COLUMNS = IMAGE_COLUMNS - 2 * _MAX_SHIFT


def build_network() -> nn.Sequential:
    """Build three convolution and max-pooling layers, then two dense layers with dropout."""
    layers: list[nn.Module] = []
    for in_channels, out_channels in [(1, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(in_channels, out_channels, 3, padding=1), nn.MaxPool2d(2), nn.ReLU()]
    feature_count = 64 * (IMAGE_ROWS // 8) * (_CROPPED_COLUMNS // 8)
    layers += [
        nn.Flatten(),
        nn.Linear(feature_count, 128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, 1),
    ]
    return nn.Sequential(*layers)


def fit_network(
    images: Rows, truth: NDArray[np.bool_], seed: int, rate: float, batches: int
) -> bytes:
    """Train with Adam for ten epochs of `batches` batches, each with a fixed fraction of calls."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = build_network().to(memory_format=torch.channels_last)
    step_count = _EPOCHS * batches
    optimiser = torch.optim.Adam(network.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=step_count)
    positives, negatives = np.flatnonzero(truth), np.flatnonzero(~truth)
    # Hard-negative mining: sample negatives in proportion to their last predicted probability.
    sampling_weights = np.full(len(negatives), 0.1)
    for _ in range(step_count):
        negative_indices = rng.choice(
            len(negatives),
            _BATCH_SIZE - _CALLS_PER_BATCH,
            p=sampling_weights / sampling_weights.sum(),
        )
        batch_indices = np.concatenate(
            [rng.choice(positives, _CALLS_PER_BATCH), negatives[negative_indices]]
        )
        shifts = rng.integers(-_MAX_SHIFT, _MAX_SHIFT + 1, (_BATCH_SIZE, 2)).tolist()
        shifted = [
            np.roll(images[i], shift, (0, 1))
            for i, shift in zip(batch_indices, shifts, strict=True)
        ]
        batch = np.stack(shifted)
        # Mix the foreground of every second image, of either class, into another background.
        foreground = np.where(batch[::2] > _FOREGROUND_LEVEL, batch[::2], -1)
        foreground *= rng.uniform(0.5, 1, (len(foreground), 1, 1))
        batch[::2] = np.maximum(foreground, images[rng.choice(negatives, len(foreground))])
        logits = network(torch.from_numpy(batch[:, None, :, _MAX_SHIFT:-_MAX_SHIFT]))[:, 0]
        targets = torch.from_numpy(truth[batch_indices]).float()
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.binary_cross_entropy_with_logits(logits, targets))
        optimiser.step()
        schedule.step()
        sampling_weights[negative_indices] = (
            0.02 + logits.detach().sigmoid().numpy()[_CALLS_PER_BATCH:]
        )
    return export_onnx(network)


def export_onnx(network: nn.Sequential) -> bytes:
    """Export a graph from uncropped images to log-odds, without PyTorch's extra dependency."""
    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def add_node(operator: str, *arrays: NDArray[np.generic], **attributes: Any) -> None:
        n = len(nodes)
        node_constants = [
            numpy_helper.from_array(array, f"c{n}_{i}") for i, array in enumerate(arrays)
        ]
        constants.extend(node_constants)
        inputs = [f"x{n}", *(constant.name for constant in node_constants)]
        nodes.append(helper.make_node(operator, inputs, [f"x{n + 1}"], **attributes))

    add_node("Slice", np.array([_MAX_SHIFT]), np.array([-_MAX_SHIFT]), np.array([2]))
    add_node("Unsqueeze", np.array([1]))
    for layer in network:
        weights = [parameter.detach().numpy() for parameter in layer.parameters()]
        match layer:
            case nn.Conv2d():
                add_node("Conv", *weights, pads=[1] * 4)
            case nn.MaxPool2d():
                add_node("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
            case nn.ReLU():
                add_node("Relu")
            case nn.Flatten():
                add_node("Flatten")
            case nn.Linear():
                add_node("Gemm", *weights, transB=1)
    input_info = helper.make_tensor_value_info(
        "x0", TensorProto.FLOAT, [None, IMAGE_ROWS, IMAGE_COLUMNS]
    )
    output_info = helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, [None, 1])
    graph = helper.make_graph(nodes, "cnn", [input_info], [output_info], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())
