"""DINOv2 (Oquab et al., 2023) in Keras, from weights as `transformers` stores them.

Sizes: B pictures, T tokens of width F, h heads.
"""

import functools
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from common.backend.xla import Tensor
from common.errors import ConfigError
from grouping.pictures import bfloat16

MEAN, SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # Of ImageNet's channels.
CUBIC = -0.75  # PyTorch's bicubic kernel. TensorFlow's has −0.5, which would move every position.

Weights = Mapping[str, np.ndarray]


def _bicubic(old: int, new: int) -> np.ndarray:
    """Returns the matrix [new, old] that resizes one axis."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t = np.abs(taps - centres[:, None])
    near, far = ((CUBIC + 2) * t - (CUBIC + 3)) * t**2 + 1, CUBIC * (((t - 5) * t + 8) * t - 4)
    return np.einsum("nk,nko->no", np.where(t <= 1, near, far), np.eye(old)[taps.clip(0, old - 1)])


def _positions(stored: np.ndarray, side: int) -> np.ndarray:
    """Returns the position embeddings [1 + side², F], with the stored grid resized to `side`."""
    old = round((len(stored) - 1) ** 0.5)
    grid, resize = stored[1:].reshape(old, old, -1), _bicubic(old, side)
    grid = np.einsum("ya,xb,abf->yxf", resize, resize, grid, optimize=True)
    return np.concatenate([stored[:1], grid.reshape(side**2, -1)], dtype="f")


def _dense(x: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor:
    layer = layers.Dense(len(bias), kernel_initializer="zeros")
    outputs = layer(x)
    layer.set_weights([kernel, bias])
    return outputs


def _linear(x: Tensor, weights: Weights, name: str, scale: Any = 1.0, *, rounded: bool) -> Tensor:
    kernel, bias = weights[f"{name}.weight"].T * scale, weights[f"{name}.bias"] * scale
    return bfloat16.Dense(kernel, bias)(x) if rounded else _dense(x, kernel, bias)


def _norm(x: Tensor, weights: Weights, name: str, epsilon: float) -> Tensor:
    layer = layers.LayerNormalization(epsilon=epsilon)
    outputs = layer(x)
    layer.set_weights([weights[f"{name}.weight"], weights[f"{name}.bias"]])
    return outputs


def _tokens(pictures: Tensor, weights: Weights) -> Tensor:
    """Maps pictures [B, S, S, 3] in [0, 1] to a class token and patch tokens [B, T, F]."""
    kernel = weights["embeddings.patch_embeddings.projection.weight"]  # [F, 3, patch, patch]
    width, patch = len(kernel), kernel.shape[-1]
    side = pictures.shape[1] // patch
    if pictures.shape[1] % patch:
        raise ConfigError("picture_size", f"must be a multiple of {patch}, such as {side * patch}")
    x = (pictures - np.array(MEAN, "f")) / np.array(SPREAD, "f")
    x = ops.transpose(ops.reshape(x, (-1, side, patch, side, patch * 3)), (0, 1, 3, 2, 4))
    x = ops.reshape(x, (-1, side**2, patch * patch * 3))
    bias = weights["embeddings.patch_embeddings.projection.bias"]
    x = _dense(x, kernel.transpose(2, 3, 1, 0).reshape(-1, width), bias)
    added = _positions(weights["embeddings.position_embeddings"][0], side)
    added[0] += weights["embeddings.cls_token"].ravel()
    return ops.pad(x, ((0, 0), (1, 0), (0, 0))) + added[None]


def _block(
    x: Tensor, weights: Weights, config: Mapping[str, Any], kept: int, rounded: bool
) -> Tensor:
    """Applies attention and a perceptron, for the first `kept` of the tokens [B, T, F]."""
    heads, width, epsilon = config["num_attention_heads"], x.shape[-1], config["layer_norm_eps"]
    linear = functools.partial(_linear, rounded=rounded)

    def by_head(tokens: Tensor, name: str, scale: float = 1.0) -> Tensor:
        tokens = linear(tokens, weights, f"attention.attention.{name}", scale)
        tokens = ops.reshape(tokens, (-1, tokens.shape[1], heads, width // heads))
        return ops.transpose(tokens, (0, 2, 1, 3))  # [B, h, T, F/h]

    y = _norm(x, weights, "norm1", epsilon)
    queries = by_head(y[:, :kept], "query", (width // heads) ** -0.5)
    attention = ops.softmax(ops.matmul(queries, ops.swapaxes(by_head(y, "key"), 2, 3)))
    y = ops.transpose(ops.matmul(attention, by_head(y, "value")), (0, 2, 1, 3))
    y = ops.reshape(y, (-1, kept, width))
    x = x[:, :kept] + linear(y, weights, "attention.output.dense", weights["layer_scale1.lambda1"])
    y = linear(_norm(x, weights, "norm2", epsilon), weights, "mlp.fc1")
    y = ops.gelu(y, approximate=False)
    return x + linear(y, weights, "mlp.fc2", weights["layer_scale2.lambda1"])


def model(config: Mapping[str, Any], weights: Weights, size: int, rounded: bool) -> keras.Model:
    """Maps pictures [B, size, size, 3] in [0, 1] to their class tokens [B, F].

    If it is `rounded`, its blocks multiply in bfloat16.
    """
    pictures, count = keras.Input((size, size, 3)), config["num_hidden_layers"]
    x = _tokens(pictures, weights)
    for index in range(count):
        prefix = f"encoder.layer.{index}."
        own = {name.removeprefix(prefix): array for name, array in weights.items()}
        x = _block(x, own, config, x.shape[1] if index < count - 1 else 1, rounded)
    token = _norm(x[:, 0], weights, "layernorm", config["layer_norm_eps"])
    return keras.Model(pictures, token, name="dinov2")
