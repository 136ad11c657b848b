import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import huggingface_hub.constants
import numpy as np
import pytest
from PIL import Image, ImageCms
from safetensors.numpy import load_file, save_file

from common.errors import ConfigError, UserError
from grouping.pictures import backbone, cache, embedding
from tests import photos
from tests.helpers import close

EXPECTED = json.loads(Path(__file__).with_name("transformers.json").read_text())


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return backbone.loaded(str(photos.write_backbone(tmp_path_factory.mktemp("backbone"))))


def embeddings(paths, network, folder, mapper=map):
    with cache.EmbeddingCache.opened(folder) as opened:
        result = opened.embeddings(paths, network, mapper)
        opened.forget_others()
    return result


@pytest.fixture
def paths(tmp_path):
    for index in range(3):
        photos.scene(0, index).save(tmp_path / f"secret{index}.png")
    return sorted(map(str, tmp_path.glob("*.png")))


@pytest.mark.parametrize(("is_rounded", "tolerance"), [(False, 1e-4), (True, 3e-2)])
def test_a_tiny_model_gives_what_transformers_does(tiny, is_rounded, tolerance):
    vector = backbone.Backbone(tiny.name, rounded=is_rounded)(photos.waves())[0]
    close(vector, EXPECTED["tiny"] / np.linalg.norm(EXPECTED["tiny"]), tolerance)


@pytest.mark.slow
def test_the_real_model_gives_what_transformers_does():
    real = backbone.Backbone("dinov2-small")
    try:
        assert real.folder.is_dir()
    except ConfigError as error:  # Only a failed download skips. A broken loader fails below.
        pytest.skip(str(error))
    found = real(photos.waves())[0]
    assert found @ EXPECTED["dinov2-small"] / np.linalg.norm(EXPECTED["dinov2-small"]) > 0.99999


def test_offline_and_without_weights_one_message_says_what_to_fetch(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ConfigError, match=rf"model.safetensors .*{backbone.REVISION}"):
        embeddings([], backbone.Backbone("dinov2-small"), None)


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
    first, *others = embedding.of_files(
        list(map(str, tmp_path.iterdir())), tiny.name, tiny.size, False, tiny.digest
    )
    for other in others:
        close(other.vector, first.vector)


def test_only_what_is_new_is_embedded_and_a_stop_loses_one_chunk(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CHUNK", 2)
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
        embeddings(paths, tiny, tmp_path, lambda *both: counting(*both, 1))
    first = embeddings(paths, tiny, tmp_path, counting)
    assert embedded == [f"{index}.png" for index in range(5)]

    embedded.clear()
    paths[0] = shutil.move(paths[0], str(tmp_path / "renamed.png"))
    photos.scene(1, 0).save(paths[1])
    second = embeddings(paths, tiny, tmp_path, counting)
    assert embedded == ["1.png"]
    assert (first.vectors == second.vectors).all(axis=1).tolist() == [1, 0, 1, 1, 1]


def test_a_fine_tuned_model_loads_and_another_kind_is_refused_by_name(tiny, tmp_path):
    weights = load_file(photos.write_backbone(tmp_path) / "model.safetensors")
    tuned = {f"dinov2.{name}": array for name, array in weights.items()}
    save_file(tuned | {"classifier.bias": np.zeros(2, "f")}, tmp_path / "model.safetensors")
    close(backbone.Backbone(str(tmp_path))(photos.waves()), tiny(photos.waves()))
    (tmp_path / "config.json").write_text(json.dumps(photos.CONFIG | {"model_type": "vit"}))
    with pytest.raises(ConfigError, match="it is vit"):
        backbone.Backbone(str(tmp_path))(photos.waves())


def test_another_picture_size_has_vectors_of_its_own(tiny, paths, tmp_path):
    usual, small = (embeddings(paths, backbone.loaded(tiny.name, n), tmp_path) for n in (224, 96))
    assert not np.allclose(usual.vectors, small.vectors)
    with pytest.raises(ConfigError, match="picture_size must be a multiple of 32"):
        embeddings(paths, backbone.loaded(tiny.name, 100), tmp_path)


def test_the_cache_holds_no_path_and_forgets_a_picture_that_is_gone(tiny, paths, tmp_path):
    first = embeddings(paths, tiny, tmp_path)
    assert first.vectors[0].tobytes() in (tmp_path / cache.DATABASE).read_bytes()
    embeddings(paths[1:], tiny, tmp_path)
    stored = (tmp_path / cache.DATABASE).read_bytes()
    for gone in (b"secret", first.digests[0].encode(), first.vectors[0].tobytes()):
        assert gone not in stored
    assert {path.stem for path in tmp_path.glob("thumbnails/*/*")} == set(first.digests[1:])


@pytest.mark.parametrize("damage", [lambda x: b"junk" * 99, lambda x: x[: len(x) // 2]])
def test_a_damaged_cache_is_rebuilt(tiny, paths, tmp_path, damage):
    first, database = embeddings(paths, tiny, tmp_path), tmp_path / cache.DATABASE
    database.write_bytes(damage(database.read_bytes()))
    close(embeddings(paths, tiny, tmp_path).vectors, first.vectors)


def test_a_worker_that_lacks_a_picture_or_has_other_weights_is_an_error(tiny, paths, tmp_path):
    def blind(function, chunks):
        return (function([f"{path}.absent" for path in chunk]) for chunk in chunks)

    def other_weights(function, chunks):
        return (function(chunk, name=str(photos.write_backbone(tmp_path, 1))) for chunk in chunks)

    for mapper, words in ((blind, "a worker cannot read"), (other_weights, "other weights")):
        with pytest.raises(UserError, match=words):
            embeddings(paths, tiny, None, mapper)


def test_an_old_cache_embeds_again_only_the_pictures_whose_colours_it_misread(tiny, tmp_path):
    plain = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profiles = None, plain, photos.swapped_profile("swap"), photos.swapped_profile("sRGB")
    paths, embedded = [str(tmp_path / f"{i}.png") for i in range(4)], []
    for index, profile in enumerate(profiles):
        photos.scene(0, index).save(paths[index], icc_profile=profile)
    digests = embeddings(paths, tiny, tmp_path).digests
    with contextlib.closing(sqlite3.connect(tmp_path / cache.DATABASE)) as database:
        database.executescript(f"""
            DROP TABLE unchecked;
            PRAGMA user_version = 0;
            INSERT INTO comparisons VALUES ('{digests[0]} {digests[1]}', 'resized');
        """)

    def counting(function, chunks):
        embedded.extend(path for chunk in chunks for path in chunk)
        return map(function, chunks)

    for _ in range(2):
        embeddings(paths, tiny, tmp_path, counting)
    assert embedded == paths[3:]
    with cache.EmbeddingCache.opened(tmp_path) as opened:
        assert not opened.comparisons
