"""A tiny DINOv2 with random weights, and pictures that it can tell apart."""

import json

import numpy as np
from PIL import Image, ImageCms
from safetensors.numpy import save_file

WIDTH = 16
CONFIG = {"model_type": "dinov2", "hidden_size": WIDTH, "num_attention_heads": 2, "mlp_ratio": 2}
CONFIG |= {"num_hidden_layers": 2, "patch_size": 32, "image_size": 288, "layer_norm_eps": 1e-6}


def write_backbone(folder, seed=0):
    sizes = {f"attention.attention.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    sizes |= {"attention.output.dense": (WIDTH, WIDTH), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    sizes |= {"mlp.fc1": (2 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 2 * WIDTH)}
    layers = {f"encoder.layer.{i}.{name}": size for i in range(2) for name, size in sizes.items()}
    layers |= {"embeddings.patch_embeddings.projection": (WIDTH, 3, 32, 32), "layernorm": (WIDTH,)}
    random, weights = np.random.default_rng(seed), {}
    for name, shape in layers.items():
        drawn = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights[f"{name}.weight"] = drawn if len(shape) > 1 else 1 + 0.1 * drawn
        weights[f"{name}.bias"] = 0.1 * random.standard_normal(shape[0])
    rest = {f"encoder.layer.{i}.layer_scale{j}.lambda1": (WIDTH,) for i in (0, 1) for j in (1, 2)}
    rest |= {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.mask_token": (1, WIDTH)}
    rest |= {"embeddings.position_embeddings": (1, 82, WIDTH)}
    weights |= {name: random.random(shape) for name, shape in rest.items()}
    folder.mkdir(parents=True, exist_ok=True)
    save_file({k: np.float32(v) for k, v in weights.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def scene(kind, seed, size=(90, 60)):
    """Blotches of any colour on a red, green or blue ground."""
    random = np.random.default_rng([kind, seed])
    pixels = 150 * np.eye(3)[kind] + random.integers(0, 100, (3, 3, 3))
    return Image.fromarray(np.uint8(pixels)).resize(size, Image.Resampling.BICUBIC)


def waves():
    """A crop [1, 224, 224, 3] that needs no file."""
    y, x, c = np.indices((224, 224, 3))
    return np.uint8(127 + 120 * np.sin(x * y / 900 + x / 9 * c))[None]


def swapped_profile(name):
    """An RGB profile whose red and blue have changed places. Its name has four letters."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for old, new in (("rXYZ", "tXYZ"), ("bXYZ", "rXYZ"), ("tXYZ", "bXYZ")):
        profile = profile.replace(old.encode(), new.encode(), 1)
    return profile.replace("sRGB".encode("utf-16-be"), name.encode("utf-16-be"))
