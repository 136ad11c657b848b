"""People delete files by these answers."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from sklearn.datasets import load_sample_images

from common.data import viewing
from grouping.duplicates import search, traits
from tests import photos

PHOTOGRAPHS = [Image.fromarray(image) for image in load_sample_images().images]


def saved(picture, quality):
    picture.save(file := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(file).convert("RGB")


def find(pictures, is_link=None):
    signatures = np.array(list(map(search.signature, pictures)))
    sizes = np.array([(*picture.size, -row) for row, picture in enumerate(pictures)])
    keys = [str(hash(picture.tobytes())) for picture in pictures]
    links = np.zeros(len(keys), bool) if is_link is None else np.array(is_link)
    described = search.Pictures(keys, signatures, sizes, links, lambda row, _: pictures[row])
    return search.find(described, signatures.reshape(len(keys), -1) / 255, {})


def find_in(folder, entries):
    """Saves pictures, each given as (picture, suffix, options), and searches those files."""
    paths = [folder / f"{row}.{entry[1]}" for row, entry in enumerate(entries)]
    for path, (picture, _, options) in zip(paths, entries, strict=True):
        picture.save(path, **options)

    def read(row, least=9999):
        return viewing.read(str(paths[row]), least)

    signatures = np.array([search.signature(read(row)) for row in range(len(paths))])
    described = search.Pictures(
        list(map(str, range(len(paths)))),
        signatures,
        np.array([(*read(row).size, path.stat().st_size) for row, path in enumerate(paths)]),
        np.zeros(len(paths), bool),
        read,
        lambda row: traits.of_file(str(paths[row])),
    )
    return search.find(described, signatures.reshape(len(paths), -1) / 255, {})


def jpeg(picture, quality=85, **options):
    return picture, "jpg", {"quality": quality, **options}


def cropped(picture, *shares):
    return picture.crop(tuple(np.rint(np.tile(picture.size, 2) * shares)))


CHANGES = {
    "resized": lambda x: x.resize((x.width // 2, x.height // 2)),
    "saved again": lambda x: saved(x, 40),
    "mirrored": lambda x: x.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned": lambda x: x.transpose(Image.Transpose.ROTATE_90),
    "cropped": lambda x: cropped(x, 0.1, 0.1, 0.9, 0.9),
    "cropped and resized": lambda x: cropped(x, 0.02, 0.07, 0.85, 1).resize(x.size),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_copy_is_found_named_and_set_behind_its_original(tmp_path, kind):
    originals = [(each, "bmp", {}) for each in PHOTOGRAPHS]
    result = find_in(tmp_path, [*originals, *(jpeg(CHANGES[kind](each)) for each in PHOTOGRAPHS)])
    assert result.duplicate_of.tolist() == [-1, -1, 0, 1]
    assert result.kinds == ["", "", kind, kind]


def test_the_best_file_is_the_largest_and_a_real_one():
    whole = PHOTOGRAPHS[0]
    result = find([CHANGES["resized"](whole), whole, whole], is_link=[False, True, False])
    assert (result.duplicate_of.tolist(), result.kinds) == ([2, 2, -1], ["resized", "link", ""])


def invoice(total, size):
    page, font = Image.new("RGB", (600, 800), "white"), ImageFont.load_default(size)
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, 600, 70), "navy")
    for line in range(14):
        draw.text((40, 100 + 36 * line), f"Item {line}, delivered as agreed: 1{line}.50", 0, font)
    draw.text((400, 700), f"Total: {total}", 0, font)
    return page


@pytest.mark.parametrize("size", [11, 18])
@pytest.mark.parametrize("quality", [None, 80])
def test_pages_that_differ_in_one_digit_are_never_copies(size, quality):
    pages = [invoice(total, size) for total in (1380, 1880, 1330, 1360)]
    pages = [saved(page, quality) for page in pages] if quality else pages
    result = find([*pages, saved(pages[2], 70)])
    assert result.duplicate_of.tolist() == [-1, -1, -1, -1, 2]


def test_neither_a_slow_pan_nor_another_colour_is_a_copy():
    frames = [PHOTOGRAPHS[0].crop((shift, 0, 400 + shift, 300)) for shift in range(0, 24, 3)]
    red, green, blue = frames[0].split()
    assert set(find([*frames, Image.merge("RGB", (blue, green, red))]).duplicate_of) == {-1}


ORIGINAL = saved(PHOTOGRAPHS[0].resize((320, 214), Image.Resampling.LANCZOS), 85)


@pytest.fixture
def files(tmp_path):
    return lambda *entries: find_in(tmp_path, entries).duplicate_of.tolist()


def test_the_original_stands_for_every_heavier_file_that_was_made_from_it(files):
    source = PHOTOGRAPHS[0].resize(ORIGINAL.size, Image.Resampling.LANCZOS)
    made = [
        jpeg(ORIGINAL.resize((640, 428)), 60),
        (ORIGINAL.resize((960, 642), Image.Resampling.NEAREST), "png", {}),
        (ORIGINAL, "gif", {}),
        (ORIGINAL, "bmp", {}),
        jpeg(ORIGINAL, 98),
        jpeg(ORIGINAL.transpose(Image.Transpose.ROTATE_90), 95),
    ]
    assert files(*made, jpeg(source)) == [6] * 6 + [-1]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_high_quality_does_not_make_up_for_an_earlier_loss(files, suffix):
    source = PHOTOGRAPHS[0].resize(ORIGINAL.size, Image.Resampling.LANCZOS)
    assert files(jpeg(source), (saved(ORIGINAL, 60), suffix, {"quality": 95}))[0] == -1


def test_a_lossless_drawing_stands_for_its_heavier_jpeg(files):
    page = invoice(1380, 18)
    assert files(jpeg(page, 95), (page, "png", {})) == [1, -1]


def test_a_soft_original_is_no_copy_of_its_sharpened_reduction(files):
    soft = ORIGINAL.filter(ImageFilter.GaussianBlur(1))
    small = soft.resize((160, 107), Image.Resampling.LANCZOS).filter(ImageFilter.UnsharpMask(1, 50))
    assert files(jpeg(soft, 92), jpeg(small, 92))[0] == -1


def garment(colour):
    picture = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(picture).polygon([(60, 30), (140, 30), (170, 170), (30, 170)], colour)
    return picture


@pytest.mark.parametrize("colours", [("#181818", "#181824"), ("#f0ead8", "#f4e6dc")])
def test_a_garment_in_a_slightly_different_colour_is_no_copy(files, colours):
    first, second = map(garment, colours)
    assert files(jpeg(first, 90), jpeg(second, 90), jpeg(saved(first, 90), 70)) == [-1, -1, 0]


def marked(opacity):
    ImageDraw.Draw(picture := ORIGINAL.copy(), "RGBA").text(
        (90, 160), "Stock", (255,) * 3 + (opacity,), font_size=20
    )
    return picture


@pytest.mark.parametrize(
    "other",
    [
        ImageOps.expand(ORIGINAL, (0, 0, 0, 30), "black"),
        ImageOps.expand(ORIGINAL, 16, "white"),
        marked(40),
        ORIGINAL.point(lambda level: level * 0.96),
    ],
    ids=["banner", "frame", "faint watermark", "exposure"],
)
def test_an_original_and_its_edit_are_both_kept(files, other):
    assert files(jpeg(ORIGINAL), jpeg(other, 95)) == [-1, -1]


def test_files_that_hold_more_than_is_compared_are_never_copies(files):
    grey = np.asarray(ORIGINAL.convert("L"), np.uint16)
    assert files(*((Image.fromarray(grey * gain), "tif", {}) for gain in (3, 9))) == [-1, -1]
    frames = [{"save_all": True, "append_images": [ORIGINAL.rotate(turn)]} for turn in (10, 20)]
    assert files(*((ORIGINAL, "webp", each) for each in frames), jpeg(ORIGINAL)) == [-1] * 3
    cut_out = garment("navy")
    cut_out.putalpha(cut_out.convert("L").point(lambda level: 255 * (level < 255)))
    assert files((cut_out, "png", {}), (garment("navy"), "bmp", {})) == [-1, -1]


def test_the_time_of_a_shot_is_never_lost(files):
    def taken(time):
        (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
        return jpeg(ORIGINAL, exif=exif)

    first, second = taken("2020:05:01 10:00:00"), taken("2020:05:01 10:00:01")
    assert files(first, second) == [-1, -1]
    assert files(jpeg(ORIGINAL, comment="x" * 999), first) == [1, -1]


def test_a_file_in_a_wide_gamut_stands_for_its_export(files):
    swapped = Image.merge("RGB", ORIGINAL.split()[::-1])
    wide = jpeg(swapped, 90, icc_profile=photos.swapped_profile("sRGB"))
    assert files(jpeg(ORIGINAL, 98), wide) == [1, -1]
