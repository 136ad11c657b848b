import errno
import gzip
import http.server
import shutil
import threading
from unittest import mock

import numpy as np
import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums, download_manager, extractor

from common import data
from common.config import Config
from common.data.readers import catalog, idx
from common.errors import UserError
from tests.helpers import dataset, idx_bytes, write_idx

IMAGES = "train-images-idx3-ubyte"


@pytest.fixture
def folder(tmp_path):
    write_idx(tmp_path / "mnist", dataset(shape=(28, 28, 1)))
    return tmp_path / "mnist"


def load(folder, **settings):
    return data.load(Config(**settings), str(folder.parent))


def test_idx_files_keep_each_label_with_its_image(folder):
    def pairs(images):
        return sorted(zip(map(bytes, images.pixels), images.labels, strict=True))

    assert pairs(load(folder).train) == pairs(dataset(shape=(28, 28, 1)).train)
    np.testing.assert_array_equal(
        load(folder, train_size=5).train.pixels, load(folder).train.pixels[:5]
    )


@pytest.mark.parametrize("name", [IMAGES, "train-images.idx3-ubyte"])
def test_an_unpacked_file_gives_the_same_data(folder, name):
    packed, before = folder / f"{IMAGES}.gz", load(folder).digest
    (folder / name).write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    assert load(folder).digest == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda packed: packed[: len(packed) // 2],
        lambda packed: b"",
        lambda packed: b"<html>404</html>",
        lambda packed: gzip.compress(gzip.decompress(packed)[:-1]),
        lambda packed: gzip.compress(idx_bytes(np.zeros(24))),
        lambda packed: gzip.compress(idx_bytes(np.zeros((23, 28, 28)))),
    ],
)
def test_a_damaged_file_is_named(folder, damage):
    path = folder / f"{IMAGES}.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=f"{path}.*put a"):
        load(folder)


def test_a_missing_file_is_named(folder):
    (folder / f"{IMAGES}.gz").unlink()
    with pytest.raises(UserError, match=f"put {IMAGES}.gz in {folder}"):
        load(folder)


def test_a_misspelt_name_gets_a_hint(folder):
    with pytest.raises(UserError, match="did you mean fashion_mnist"):
        load(folder, dataset="fashion-mnist")


def test_the_real_tfds_builder_gives_what_the_idx_files_give(folder, tmp_path, monkeypatch):
    from tensorflow_datasets.image_classification import mnist

    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 24)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 24)
    cache = tmp_path / "cache"
    builder = tfds.builder("mnist", data_dir=cache)
    local = {
        url: checksums.compute_url_info(folder / url.rsplit("/")[-1]) for url in builder.url_infos
    }
    monkeypatch.setattr(type(builder), "url_infos", local)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(manual_dir=folder, try_download_gcs=False)
    )
    assert load(cache / "mnist").digest == load(folder).digest

    config = Config()
    by_tfds, by_idx = (
        data.for_model(
            lambda c, sizes, at=at: data.find("mnist", c, sizes, str(at)),
            config,
            config,
            (28, 28, 1),
        )
        for at in (cache, tmp_path)
    )
    np.testing.assert_array_equal(by_tfds.pixels, by_idx.pixels)
    np.testing.assert_array_equal(by_tfds.sources, by_idx.sources)
    for rows in (by_idx.flat(), by_idx.flat()[:24]):
        found = data.load(config, str(cache), features=rows)
        np.testing.assert_array_equal(found.features, found.train.flat())

    next(cache.rglob("*train.tfrecord*")).write_bytes(b"damaged")
    with pytest.raises(UserError, match="is damaged: delete that folder"):
        load(cache / "mnist")


def builder_of(splits, names=False):
    class Counted(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION, url_infos = tfds.core.Version("1.0.0"), None

        def _info(self):
            features = {"image": tfds.features.Image(shape=(2, 2, 1))}
            features |= {"file_name": tfds.features.Text()} if names else {}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {split: self._generate_examples() for split in splits}

        def _generate_examples(self):
            for i in range(80):
                named = {"file_name": f"{i:02}.png"} if names else {}
                yield named.get("file_name", i), {"image": np.full((2, 2, 1), i, np.uint8)} | named

    Counted.name = "counted"
    return Counted


@pytest.mark.parametrize("names", [False, True])
def test_shards_come_in_the_publishers_order_and_an_unused_split_is_named(
    tmp_path, monkeypatch, caplog, names
):
    builder = builder_of(["train", "validation", "test"], names)(data_dir=tmp_path)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=3)
    )
    monkeypatch.setattr(catalog, "_builder", lambda *_: builder)
    found = data.load(Config(dataset="counted"))
    np.testing.assert_array_equal(found.train.pixels[:, 0, 0, 0], found.train.rows)
    np.testing.assert_array_equal(found.test.pixels[:, 0, 0, 0] + 80, found.test.rows)
    assert ("train/07.png" if names else "train/7") == found.train.sources[found.train.rows == 7]
    assert "Left out the 80 images of counted's split validation" in caplog.text


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (
            download_manager.NonMatchingChecksumError("Artifact a.gz\n* Got: 12"),
            "wrong checksum.*a.gz",
        ),
        (extractor.ExtractError("Error while extracting a.gz"), "cannot be unpacked.*a.gz"),
        (gzip.BadGzipFile("Not a gzipped file"), "cannot be unpacked"),
        (tfds.download.DownloadError("HTTP code: 404"), "cannot download"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
        (ValueError("cannot reshape\narray"), "cannot reshape array"),
    ],
)
def test_a_failed_preparation_is_one_line_with_its_cause(tmp_path, monkeypatch, error, cause):
    builder = builder_of(["train"])(data_dir=tmp_path)
    monkeypatch.setattr(builder, "download_and_prepare", mock.Mock(side_effect=error))
    monkeypatch.setattr(catalog, "_builder", lambda *_: builder)
    with pytest.raises(UserError, match=cause) as refusal:
        data.load(Config(dataset="counted"))
    assert "\n" not in str(refusal.value)


def test_a_failed_download_says_what_to_put_where(folder, monkeypatch):
    shutil.rmtree(folder)
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.handle_request).start()
        url = f"http://127.0.0.1:{server.server_port}/file.gz"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(tfds.builder_cls("mnist"), "url_infos", {url: None})
        with pytest.raises(UserError, match=f"{idx.FILES[-1]}.gz in {folder} and pass --data_dir"):
            load(folder)
