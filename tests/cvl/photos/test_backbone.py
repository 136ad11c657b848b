import json
import shutil
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from PIL import Image

from common.errors import ConfigError
from cvl.photos import backbone, embedding, library
from tests import photos
from tests.helpers import close

EXPECTED = json.loads(Path(__file__).with_name("transformers.json").read_text())


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return embedding.loaded(str(photos.write_backbone(tmp_path_factory.mktemp("backbone"))))


def test_a_tiny_model_gives_what_transformers_does(tiny):
    close(tiny(photos.waves())[0], EXPECTED["tiny"] / np.linalg.norm(EXPECTED["tiny"]), 1e-4)


@pytest.mark.slow
def test_the_real_model_gives_what_transformers_does():
    try:
        found = backbone.Backbone("dinov2-small")(photos.waves())[0]
    except ConfigError as error:
        pytest.skip(str(error))
    assert found @ EXPECTED["dinov2-small"] / np.linalg.norm(EXPECTED["dinov2-small"]) > 0.99999


def test_offline_and_without_weights_one_message_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ConfigError, match=rf"model.safetensors .*{backbone.REVISION}"):
        library.shelf([], backbone.Backbone("dinov2-small"))


def test_a_folder_with_something_else_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="or a folder with"):
        backbone.Backbone(str(tmp_path))
    (photos.write_backbone(tmp_path) / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(ConfigError, match="cannot be read"):
        backbone.Backbone(str(tmp_path))(photos.waves())


def test_a_picture_gives_one_vector_however_it_was_saved(tiny, tmp_path):
    grey, exif = photos.scene(0, 0).convert("L"), Image.Exif()
    exif[0x0112] = 6
    grey.convert("RGB").save(tmp_path / "plain.png")
    grey.convert("RGBA").save(tmp_path / "alpha.png")
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.asarray(grey) * np.uint16(257)).save(tmp_path / "deep.tif")
    first, *others = embedding.of_files(list(map(str, tmp_path.iterdir())), tiny.name)
    for other in others:
        close(other.vector, first.vector)


def test_only_what_is_new_is_embedded_and_a_stop_loses_one_chunk(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(library, "CHUNK", 2)
    paths, embedded = [str(tmp_path / f"{i}.png") for i in range(5)], []
    for index, path in enumerate(paths):
        photos.scene(0, index).save(path)

    def counting(function, chunks, most=None):
        for chunk in chunks[:most]:
            embedded.extend(Path(path).name for path in chunk)
            yield function(chunk)
        if most:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.shelf(paths, tiny, tmp_path, lambda *both: counting(*both, 1))
    first = library.shelf(paths, tiny, tmp_path, counting)
    assert embedded == [f"{index}.png" for index in range(5)]

    embedded.clear()
    paths[0] = shutil.move(paths[0], str(tmp_path / "renamed.png"))
    photos.scene(1, 0).save(paths[1])
    second = library.shelf(paths, tiny, tmp_path, counting)
    assert embedded == ["1.png"]
    assert (first.vectors == second.vectors).all(axis=1).tolist() == [1, 0, 1, 1, 1]
