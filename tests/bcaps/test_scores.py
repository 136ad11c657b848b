import numpy as np
import pytest
from sklearn.svm import SVC

from bcaps.evaluation import scores
from bcaps.evaluation.svm import SVM
from tests import reference
from tests.helpers import close, read


def test_mse_and_ssim_match_the_loops(random):
    a = random.random((3, 9, 12, 2), np.float32)
    b = np.clip(a + random.normal(0, 0.3, a.shape), 0, 1).astype(np.float32)
    close(scores.mse(a, b), [np.sum((x - y) ** 2) / x.size for x, y in zip(a, b, strict=True)])
    expected = np.zeros((2, 3))
    for r, i, c in np.ndindex(2, 3, 2):
        expected[r, i] += reference.ssim(a[i, ..., c], b[i, ..., c], r + 1) / 2
    close([scores.ssim(a, b, span) for span in (1, 2)], expected)


@pytest.mark.parametrize("side", [1, 4, 28])
def test_an_image_is_perfectly_like_itself(random, side):
    images = random.random((2, side, side, 1), np.float32)
    close(scores.ssim(images, images), [1, 1])


def test_ssim_with_range_2_matches_the_authors_call(reference_vectors):
    a, b = (reference_vectors[f"ssim/{name}"] for name in ("original", "reconstruction"))
    a, b = (x.reshape(-1, 28, 28, 1) for x in (a, b))
    close(scores.ssim(a, b, 2), reference_vectors["ssim/value"].ravel())


@pytest.mark.parametrize("classes", [(3, 8), tuple(range(10))])
def test_a_stored_svm_gives_the_labels_of_svc(tmp_path, random, classes):
    digits = read("digits")
    train, test = digits.train, digits.test
    train = train.take(np.isin(train.labels, classes))
    svc = SVC(C=100, gamma=0.01).fit(train.flat(), train.labels)
    SVM.fit(train.flat(), train.labels, 100, 0.01).write(tmp_path / "svm.npz")
    blends = (test.flat() + random.permutation(test.flat())) / 2  # Near the boundaries.
    np.testing.assert_array_equal(
        SVM.read(tmp_path / "svm.npz").predict(blends), svc.predict(blends)
    )
