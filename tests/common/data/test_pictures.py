import logging
import struct
import tracemalloc
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from common.data import stored
from common.errors import UserError
from tests.helpers import in_order, pictures, read, write_pictures

GREY = pictures(shape=(6, 9, 1))


def as_ink(image, colour):
    alpha = image if colour else 255 - image
    return Image.fromarray(np.dstack([np.full_like(image, colour)] * 3 + [alpha]))


def turned(orientation, suffix):
    undo = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90}[orientation]
    exif = Image.Exif()
    exif[0x0112] = orientation
    return lambda x: Image.fromarray(x).transpose(undo), suffix, {"exif": exif, "lossless": True}


SAVINGS = {
    "bmp": (Image.fromarray, "BMP", {}),
    "tiff": (Image.fromarray, "tif", {}),
    "webp": (Image.fromarray, "webp", {"lossless": True}),
    "gif": (Image.fromarray, "gif", {}),
    "a gif named jpg": (Image.fromarray, "jpg", {"format": "GIF"}),
    "no suffix": (Image.fromarray, "001", {"format": "PNG"}),
    "pgm": (Image.fromarray, "pgm", {}),
    "16-bit pgm": (lambda x: Image.fromarray(x * np.uint16(257)), "pgm", {}),
    "jpeg 2000": (Image.fromarray, "jp2", {}),
    "damaged exif": (Image.fromarray, "png", {"exif": b"Exif\0\0nonsense"}),
    "rgb": (lambda x: Image.fromarray(x).convert("RGB"), "png", {}),
    "palette": (lambda x: Image.fromarray(x).convert("P"), "png", {}),
    "opaque": (lambda x: Image.fromarray(x).convert("LA"), "png", {}),
    "black ink": (lambda x: as_ink(x, 0), "png", {}),
    "white ink": (lambda x: as_ink(x, 255), "png", {}),
    "16-bit png": (lambda x: Image.fromarray(x * np.uint16(257)), "png", {}),
    "16-bit tiff": (lambda x: Image.fromarray((x * np.uint16(257)).astype(">u2")), "tif", {}),
    "32-bit": (lambda x: Image.fromarray(x.astype("i4")), "tif", {}),
    "floats to 1": (lambda x: Image.fromarray(x / np.float32(255)), "tif", {}),
    "floats to 255": (lambda x: Image.fromarray(x.astype("f4")), "tif", {}),
    **{f"exif {o} {s}": turned(o, s) for o in (3, 6) for s in ("png", "tif", "webp")},
}


@pytest.mark.parametrize("size", [None, (4, 5)])
@pytest.mark.parametrize("saving", SAVINGS)
def test_the_same_pictures_give_the_same_data(tmp_path, saving, size):
    convert, suffix, options = SAVINGS[saving]
    for index, image in enumerate(GREY):
        convert(image[..., 0]).save(tmp_path / f"{index}.{suffix}", **options)
    found = read(tmp_path, image_size=size)
    assert found.digest == read(write_pictures(tmp_path / "clean", GREY), image_size=size).digest
    assert size or np.array_equal(in_order(found.train), GREY)


def test_a_jpeg_is_turned_upright(tmp_path):
    image = np.zeros((16, 32), np.uint8)
    image[:8, :8] = 255
    convert, _, options = turned(6, "jpg")
    convert(image).save(tmp_path / "photo.JPG", exif=options["exif"])
    np.testing.assert_allclose(read(tmp_path).train.pixels[0, ..., 0], image, atol=3)


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    body = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )


def test_16_bit_colour_is_on_the_scale_of_its_file(tmp_path):
    image = pictures(1, (4, 4, 3)) // 2
    rows = (image[0] * np.uint16(257)).astype(">u2")
    (tmp_path / "a.png").write_bytes(png(4, 4, 16, 2, map(np.ndarray.tobytes, rows)))
    np.testing.assert_array_equal(read(tmp_path).train.pixels, image)
    np.testing.assert_array_equal(read(tmp_path, pixel_max=65535 / 2).train.pixels, 2 * image)


def test_a_dim_picture_is_not_stretched_unless_white_is_given(tmp_path, caplog):
    twelve_bits = GREY.astype(np.uint16) * 16
    write_pictures(tmp_path, twelve_bits)
    np.testing.assert_array_equal(in_order(read(tmp_path).train), twelve_bits)
    assert "set pixel_max" in caplog.text
    np.testing.assert_array_equal(in_order(read(tmp_path, pixel_max=4080).train), GREY)


def test_grey_among_colour_becomes_colour(tmp_path):
    colour = pictures(1, (6, 9, 3))[0]
    found = read(write_pictures(tmp_path, [colour, GREY[0]]))
    np.testing.assert_array_equal(in_order(found.train), [colour, GREY[0].repeat(3, axis=2)])


def test_subfolders_give_labels_and_splits_and_the_rest_is_counted(tmp_path, caplog):
    names = ["train/10/a", "train/9/deep/b", "train/cat/c", "Test/cat/d", "Test/9/e", "val/9/f"]
    write_pictures(tmp_path, GREY, [f"{name}.png" for name in names])
    for junk in ("train/9/._b.png", "train/Thumbs.db", ".DS_Store"):
        (tmp_path / junk).write_bytes(b"junk")
    (tmp_path / "train" / "loop").symlink_to(tmp_path)
    with caplog.at_level(logging.INFO):
        found = read(tmp_path)
    assert found.class_names == ("9", "10", "cat")
    labels = [dict(zip(x.sources, x.labels, strict=True)) for x in (found.train, found.test)]
    assert labels == [
        {"train/10/a.png": 1, "train/9/deep/b.png": 0, "train/cat/c.png": 2},
        {"Test/cat/d.png": 2, "Test/9/e.png": 0},
    ]
    for note in (
        "4 hidden or non-image files",
        "1 images outside the train and test splits: val/9",
        "255 is white",
    ):
        assert note in caplog.text


@pytest.mark.parametrize("names", [["a", "b"], ["all/a", "all/b"], ["a", "x/b", "y/c"]])
def test_without_a_class_for_each_image_there_are_no_labels(tmp_path, names, caplog):
    with caplog.at_level(logging.INFO):
        found = read(write_pictures(tmp_path, GREY[: len(names)], [f"{n}.png" for n in names]))
    assert (found.test.labels, found.held_out, len(found.test)) == (None, False, len(names))
    assert "scores are on the training images" in caplog.text


def test_mixed_sizes_name_two_files_and_the_flag(tmp_path):
    write_pictures(tmp_path, [GREY[0], GREY[1], GREY[2, :4]])
    with pytest.raises(UserError, match=r"image_size .*000.png is 6×9 and .*002.png is 4×9"):
        read(tmp_path)
    assert read(tmp_path, image_size=5).train.shape == (5, 5, 1)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda whole: whole[:70], "truncated"),
        (lambda whole: b"", "not a PNG"),
        (lambda whole: b"<html>", "not a PNG"),
        (lambda whole: png(9000, 9000, 8, 0, []), "limit"),
        (lambda whole: png(90000, 90000, 8, 0, []), "limit"),
    ],
)
def test_a_damaged_or_huge_picture_is_named(tmp_path, damage, cause):
    path = write_pictures(tmp_path, GREY) / "003.png"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=f"003.png.*{cause}"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["HEIC", "avif"])
def test_a_phones_picture_is_read_upright(tmp_path, suffix):
    image = np.zeros((64, 96), np.uint8)
    image[:32, :32] = 255
    convert, _, options = turned(6, suffix)
    picture, options = convert(image).convert("RGB"), {"exif": options["exif"].tobytes()}
    encoder = pillow_heif.from_pillow(picture) if suffix == "HEIC" else picture
    encoder.save(tmp_path / f"a.{suffix}", quality=100, **options)
    np.testing.assert_allclose(read(tmp_path).train.pixels[0, ..., 0], image, atol=8)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(("kind", "top"), [("u1", 255), ("<u2", 65535), (">u2", 65535), ("f4", 1)])
def test_white_is_zero_is_no_negative(tmp_path, kind, top, compression):
    negative = ((255 - GREY[0, ..., 0]) * (top / 255)).astype(kind)
    tifffile.imwrite(
        tmp_path / "a.tif", negative, photometric="miniswhite", compression=compression
    )
    np.testing.assert_array_equal(read(tmp_path).train.pixels, GREY[:1])


def test_an_animation_gives_its_first_frame_and_a_tiff_its_full_page(tmp_path, caplog):
    first, second = (Image.fromarray(image[..., 0]) for image in GREY[:2])
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    with tifffile.TiffWriter(tmp_path / "b.tif") as tiff:
        tiff.write(GREY[1, ..., 0])
        tiff.write(GREY[1, ::2, ::2, 0], subfiletype=1)
    np.testing.assert_array_equal(in_order(read(tmp_path).train), GREY[:2])
    assert f"first frame of {tmp_path / 'a.gif'}\n" in caplog.text


def test_a_png_with_a_bad_checksum_on_its_text_or_no_end_is_read(tmp_path):
    whole = png(9, 6, 8, 0, map(np.ndarray.tobytes, GREY[0]))
    (tmp_path / "a.png").write_bytes(whole[:33] + b"\0\0\0\3tEXta\0b1234" + whole[33:])
    (tmp_path / "b.png").write_bytes(whole[:-12])
    np.testing.assert_array_equal(read(tmp_path).train.pixels, GREY[[0, 0]])


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_no_end_marker_but_all_its_pixels(tmp_path, progressive):
    Image.fromarray(pictures(1, (48, 48, 3))[0]).save(
        path := tmp_path / "a.jpg", progressive=progressive
    )
    whole, digest = path.read_bytes(), read(tmp_path).digest
    path.write_bytes(whole[:-2])
    assert read(tmp_path).digest == digest
    path.write_bytes(whole[:-200])
    with pytest.raises(UserError, match=r"a.jpg.*truncated"):
        read(tmp_path)


@pytest.mark.parametrize("bad", [("001", "004"), ("001", "002", "004")])
def test_one_message_names_every_bad_file_and_the_flag_that_skips_them(tmp_path, bad, caplog):
    for name in bad:
        path = write_pictures(tmp_path, [GREY[int(name)]], [f"{name}.png"]) / f"{name}.png"
        path.write_bytes(b"<html>" if name == "002" else path.read_bytes()[:70])
    good = [row for row in range(6) if f"{row:03}" not in bad]
    write_pictures(tmp_path, GREY[good], [f"{row:03}.png" for row in good])
    with pytest.raises(UserError, match=f"skip_bad_files would skip the {len(bad)} of 6") as error:
        read(tmp_path)
    found = read(tmp_path, skip_bad_files=True).train
    np.testing.assert_array_equal(found.pixels[found.rows.argsort()], GREY[good])
    assert all(f"{name}.png" in text for name in bad for text in (str(error.value), caplog.text))


def test_a_large_jpeg_is_decoded_at_a_reduced_size(tmp_path):
    image = Image.fromarray(pictures(1, (9, 9, 3))[0]).resize((1100, 1300))
    image.save(tmp_path / "a.jpg")
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.bmp")
    exact = read(tmp_path / "a.bmp", image_size=32)
    assert (
        read(tmp_path / "a.jpg", image_size=32, reader_omits=("reduced_decoding",)).digest
        == exact.digest
    )
    reduced = read(tmp_path / "a.jpg", image_size=32).train.pixels.astype(int)
    assert 0 < np.abs(reduced - exact.train.pixels).max() <= 2


def test_a_huge_picture_is_never_held_as_floats(tmp_path, monkeypatch):
    image = pictures(1, (600, 600, 4))
    settings = {"image_size": 8, "pixel_max": 300}
    digest = read(write_pictures(tmp_path, image), **settings).digest
    monkeypatch.setattr(stored, "BLOCK_VALUES", 10_000)
    tracemalloc.start()
    found, peak = read(tmp_path, **settings), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.digest == digest
    assert peak < 6 * image.size


def test_a_stack_of_pages_is_refused(tmp_path):
    first, *rest = (Image.fromarray(image[..., 0]) for image in GREY)
    first.save(tmp_path / "stack.tif", save_all=True, append_images=rest)
    with pytest.raises(UserError, match=r"stack.tif.*several pages"):
        read(tmp_path)
