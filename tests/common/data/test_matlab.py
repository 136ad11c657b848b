import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from common.data import stored
from common.errors import UserError
from tests.helpers import SHARED, in_order, pictures, read

GREY, COLOUR = pictures(6, (5, 5, 1)), pictures(6, (5, 7, 3))
ROWS = np.array([image.ravel(order="F") for image in GREY])
LABELS = np.array([[1], [2], [2], [1], [2], [1]], float)
WORDS = np.where(LABELS == 1, "cat", "horse")


def save_v73(path, variables):
    """As MATLAB does: HDF5 after a block of 512 bytes, with every array transposed."""

    def write(name, array):
        kind = {"float64": "double", "bool": "logical"}.get(array.dtype.name, array.dtype.name)
        if array.dtype.hasobject:
            cells = [write(f"#refs#/{i}", np.array([cell])) for i, cell in enumerate(array.flat)]
            array, kind = np.array(cells, h5py.ref_dtype)[:, None], "cell"
        elif array.dtype.kind == "U":
            padded = np.strings.ljust(array, max(map(len, array)))
            array, kind = np.array([list(map(ord, text)) for text in padded], "u2"), "char"
        file[name] = array.T.astype("u1") if kind == "logical" else array.T
        file[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            write(name, array)


@pytest.fixture(params=[scipy.io.savemat, save_v73], ids=["v5", "v7.3"])
def saved(request, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "BLOCK_VALUES", 100)

    def save(**variables):
        request.param(tmp_path / "set.mat", variables)
        return tmp_path / "set.mat"

    return save


@pytest.mark.parametrize(
    "variables",
    [
        {"X": ROWS, "Y": LABELS},
        {"fea": ROWS / 255, "gnd": LABELS.T, "k": np.ones((1, 1))},
        {"data": ROWS.T.astype(float), "labels": np.eye(2)[LABELS.astype(int).ravel() - 1].T},
        {"scans": GREY[..., 0].transpose(1, 2, 0), "y": WORDS.astype(object)},
        {"images": GREY.transpose(1, 2, 3, 0), "label": WORDS.ravel()},
        {"x": GREY[..., 0], "y": LABELS},
        {"Xtr": ROWS, "Ytr": LABELS, "Xte": ROWS, "Yte": LABELS},
    ],
)
def test_images_come_upright_with_their_labels(saved, variables):
    found = read(saved(**variables))
    assert found.held_out == ("Xte" in variables)
    assert found.class_names in (("0", "1"), ("1", "2"), ("cat", "horse"))
    rows = [int(source[-1]) for source in found.train.sources]
    np.testing.assert_array_equal(found.train.pixels, GREY[rows])
    np.testing.assert_array_equal(found.train.labels, LABELS[rows, 0] - 1)


def test_colour_as_a_stack_or_as_rows(saved):
    found = read(saved(X=COLOUR.transpose(1, 2, 3, 0)))
    np.testing.assert_array_equal(in_order(found.train), COLOUR)
    rows = np.array([image.ravel(order="F") for image in COLOUR])
    found = read(saved(X=rows.T), image_shape=(5, 7, 3))
    np.testing.assert_array_equal(in_order(found.train), COLOUR)


def test_a_logical_or_sparse_matrix(saved, tmp_path):
    np.testing.assert_array_equal(in_order(read(saved(X=ROWS > 99)).train), 255 * (GREY > 99))
    scipy.io.savemat(tmp_path / "sparse.mat", {"fea": scipy.sparse.csc_array(ROWS / 255)})
    np.testing.assert_array_equal(in_order(read(tmp_path / "sparse.mat").train), GREY)


def test_where_rows_and_columns_could_both_be_images_the_shape_settles_it(saved):
    path = saved(faces=ROWS[:4].T)
    with pytest.raises(UserError, match=r"image_shape must be given.*25×4"):
        read(path)
    np.testing.assert_array_equal(in_order(read(path, image_shape=(5, 5)).train), GREY[:4])


def test_labels_of_another_count_are_refused(saved):
    with pytest.raises(UserError, match=r"set.mat.*6 images, and Y has"):
        read(saved(X=ROWS, Y=LABELS[1:]))


@pytest.mark.parametrize("keep", [0, 20, 130, 200, -20])
def test_a_cut_file_is_named(saved, keep):
    path = saved(X=ROWS)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(UserError, match=r"cannot read .*set.mat"):
        read(path)


def test_a_struct_is_refused_by_its_class(tmp_path):
    scipy.io.savemat(tmp_path / "set.mat", {"dataset": {"images": ROWS}})
    with pytest.raises(UserError, match=r"dataset \(struct\), and no matrix"):
        read(tmp_path / "set.mat")


@pytest.mark.parametrize(("name", "count", "classes"), [("ORL", 400, 40), ("COIL20", 1440, 20)])
def test_published_sets_are_upright(name, count, classes):
    if not (path := SHARED / "mat" / f"{name}.mat").exists():
        pytest.skip(f"{name}.mat is not beside this checkout")
    found = read(path)
    assert (found.train.pixels.shape, len(found.class_names)) == ((count, 32, 32, 1), classes)
    stored_rows = scipy.io.loadmat(path)["X"]
    image = in_order(found.train)[0, ..., 0]
    assert np.corrcoef(image[:, 9], stored_rows[0, 9 * 32 : 10 * 32])[0, 1] > 0.9999
