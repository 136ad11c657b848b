"""People delete files by these answers."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_sample_images

from grouping.duplicates import search

PHOTOGRAPHS = [Image.fromarray(image) for image in load_sample_images().images]


def saved(picture, quality):
    picture.save(file := io.BytesIO(), "jpeg", quality=quality)
    return Image.open(file).convert("RGB")


def find(pictures, is_link=None):
    signatures = np.array(list(map(search.signature, pictures)))
    sizes = np.array([(*picture.size, -row) for row, picture in enumerate(pictures)])
    keys = [str(hash(picture.tobytes())) for picture in pictures]
    links = np.zeros(len(keys), bool) if is_link is None else np.array(is_link)
    described = search.Pictures(keys, signatures, sizes, links, pictures.__getitem__)
    return search.find(described, signatures.reshape(len(keys), -1) / 255, {})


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
def test_a_copy_is_found_named_and_set_behind_its_original(kind):
    result = find([*PHOTOGRAPHS, *(saved(CHANGES[kind](each), 85) for each in PHOTOGRAPHS)])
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
