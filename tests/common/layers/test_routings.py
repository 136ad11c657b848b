"""`ConvCaps`, and the routings beside dynamic routing."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from sklearn.datasets import load_digits

from common.config import ROUTINGS
from common.layers import (
    AttentionRouting,
    CapsuleLengths,
    ConvCaps,
    DigitCaps,
    EMRouting,
    Length,
    PrimaryCaps,
    VariationalRouting,
    couplings,
    exponential_squash,
    margin_loss,
)
from common.layers.routing.variational import digamma
from cvl import CVL, CVLConfig
from tests import reference
from tests.gradients import check_pull_back, normal, pulled_back
from tests.helpers import TINY_CVL, close


@pytest.mark.parametrize(
    ("routing", "mode", "in_parts"),
    [
        *((routing, mode, False) for routing in ROUTINGS[1:] for mode in ("eager", "xla")),
        ("attention", "xla", True),
        ("em", "xla", True),
        ("variational", "xla", True),
    ],
)
def test_a_routing_and_its_gradients_match_the_loop(random, request, routing, mode, in_parts):
    if in_parts:
        request.getfixturevalue("small_caches")
    inputs, cotangent = 0.4 * normal(random, 5, 10, 3), normal(random, 5, 2, 5)
    layer = DigitCaps(2, 5, routing=routing)
    layer.build(inputs.shape)
    layer.set_weights([0.4 * normal(random, *weight.shape) for weight in layer.weights])

    def loop(inputs, kernel, *own, part=0):
        votes = np.einsum("bni,ndmi->bmnd", np.float64(inputs), kernel)
        pairs = zip(votes, np.linalg.norm(inputs, axis=-1), strict=True)
        return np.array([getattr(reference, routing)(*pair, *own)[part] for pair in pairs])

    values = [inputs, *layer.get_weights()]
    outputs, gradients = pulled_back(mode, layer, [inputs], cotangent, layer.weights)
    close(outputs, loop(*values), 1e-4)
    close(layer(inputs, return_couplings=True)[1], loop(*values, part=1), 1e-4)
    check_pull_back(random, loop, values, gradients, cotangent, 1e-3)


UNITS = {"standardise_votes": False, "relative_activations": False}
PAPERS = {
    EMRouting: UNITS | {"added_variance": 0, "inverse_temperature": (0.05, 0.1, 0.15)},
    VariationalRouting: UNITS
    | {"prior_variance": None}
    | dict.fromkeys(("entropy_from_prior", "relative_cost", "weigh_beta_u"), False),
}


@pytest.mark.parametrize("kind", PAPERS)
def test_each_departure_from_a_paper_can_be_switched_off(random, kind):
    votes, activations = normal(random, 1, 2, 40, 3), random.uniform(0.2, 0.6, (1, 40))
    betas = [0.4 * normal(random, 1, 1, 2, 1) for _ in range(2)]
    loop = reference.em if kind is EMRouting else reference.variational
    ours, _ = loop(votes[0], activations[0], *betas)
    for options in (*({name: value} for name, value in PAPERS[kind].items()), PAPERS[kind]):
        routing = kind.from_config(kind(**options).get_config())
        routing.build(votes.shape)
        routing.set_weights(betas)
        expected, _ = loop(votes[0], activations[0], *betas, **options)
        close(routing(votes, np.float32(activations))[0], expected, 1e-4)
        assert not np.allclose(expected, ours, atol=1e-3), options


@pytest.mark.parametrize("kind", PAPERS)
def test_the_tuned_form_follows_the_papers_settings_a_bias_and_a_mask(random, kind):
    inputs, cotangent = 0.4 * normal(random, 3, 12, 3), normal(random, 3, 2, 4)
    layer, mask = DigitCaps(2, 4, use_bias=True, routing=kind(**PAPERS[kind])), inputs[..., 0] < 0.4
    layer.build(inputs.shape)
    layer.set_weights([0.4 * normal(random, *weight.shape) for weight in layer.weights])
    tuned, plain = (
        pulled_back(mode, lambda x: layer(x, mask=mask), [inputs], cotangent, layer.weights)
        for mode in ("xla", "eager")
    )
    for pair in zip(*map(keras.tree.flatten, (tuned, plain)), strict=True):
        close(*pair, 1e-3)


@pytest.mark.parametrize("routing", ["em", "variational"])
def test_a_mixture_routing_ignores_the_scale_of_its_children(random, routing):
    children, layer = normal(random, 2, 12, 4), DigitCaps(3, 5, routing=routing)
    for scale in (1e-3, 30):
        close(layer(scale * children), layer(children), 2e-3)


@pytest.mark.parametrize(("mode", "pairs"), [("eager", 2), ("xla", 1)])
def test_blank_children_leave_a_stack_of_mixture_routings_finite(random, mode, pairs):
    layers = [DigitCaps(3, 4, routing=name) for name in ("em", "variational") * pairs]
    model = keras.Sequential([keras.Input((5, 4)), *layers])
    children = normal(random, 3, 5, 4) * np.float32([0, 1e-12, 1e-8])[:, None, None]
    cotangent = normal(random, 3, 3, 4)
    outputs, gradients = pulled_back(mode, model, [children], cotangent, model.weights)
    assert not np.any(outputs[0]) and all(np.isfinite(x).all() for x in gradients)


def test_the_exponential_squash_is_that_of_attention_routing(random):
    vectors = normal(random, 4, 3) * np.float32([[0], [0.1], [1], [1e30]])
    lengths = np.linalg.norm(np.float64(vectors), axis=1, keepdims=True)
    close(exponential_squash(vectors), -np.expm1(-lengths) * vectors / (lengths + 1e-30))
    only_votes = vectors[1:3, None, None]  # One child's coupling to one parent is 1.
    close(AttentionRouting()(only_votes)[:, 0], exponential_squash(vectors[1:3]))


def test_digamma_is_scipys():
    x = np.geomspace(1, 1e5, 50, dtype=np.float32)
    np.testing.assert_allclose(digamma(x), special.digamma(x), atol=2e-6)


@pytest.mark.parametrize("routing", ROUTINGS)
def test_a_parent_is_longer_where_its_votes_agree(random, routing):
    transforms = normal(random, 2, 24, 6, 1)
    transforms[0] = transforms[0, 0] / np.linalg.norm(transforms[0, 0]) * 6**0.5
    layer = CapsuleLengths(2, 6, routing=routing)
    layer.set_transforms(0.1 * transforms)
    agreeing, scattered = layer(np.full((1, 24, 1), 0.9, np.float32))[0]
    assert agreeing > scattered + 0.03


@pytest.mark.parametrize(
    ("mode", "size", "strides", "padding"),
    [
        ("xla", (3, 3), (2, 2), "same"),
        ("eager", (2, 3), (1, 2), "valid"),
        ("graph", (1, 2), (3, 1), "same"),
    ],
)
def test_convolutional_capsules_match_the_loop(random, mode, size, strides, padding):
    grid, layer = normal(random, 2, 5, 4, 2, 3), ConvCaps(3, 4, size, strides, padding)
    layer.set_transforms(0.3 * normal(random, 3, 2 * np.prod(size), 4, 3))

    def loop(grid, kernel):
        children = reference.windows(grid, size, strides, padding == "same")
        flat = children.reshape(-1, *children.shape[3:])
        routed = reference.route(flat, kernel.transpose(2, 0, 1, 3), 3)
        return routed.reshape(*children.shape[:3], 3, 4)

    expected = loop(grid, *layer.get_weights())
    cotangent = normal(random, *expected.shape)
    outputs, gradients = pulled_back(mode, layer, [grid], cotangent, layer.weights)
    close(outputs, expected)
    check_pull_back(random, loop, [grid, *layer.get_weights()], gradients, cotangent)
    assert layer.compute_output_shape(grid.shape) == expected.shape
    any_size = [tf.TensorSpec((None, None, None, 2, 3))]
    close(tf.function(layer.call, input_signature=any_size)(grid), expected)


@pytest.mark.usefixtures("small_caches")
@pytest.mark.parametrize("is_frozen", [False, True])
def test_windows_in_slices_give_the_same_values_and_gradients(random, is_frozen):
    grid, layer = normal(random, 1, 3, 3, 1, 3), ConvCaps(2, 4, 2, routings=2)
    layer.set_transforms(0.3 * normal(random, 2, 4, 4, 3))
    layer.trainable = not is_frozen
    cotangent = normal(random, 1, 3, 3, 2, 4)
    sliced, whole = (
        keras.tree.flatten(pulled_back(mode, layer, [grid], cotangent, layer.trainable_weights))
        for mode in ("xla", "eager")
    )
    for ours, plain in zip(sliced, whole, strict=True):
        close(ours, plain, 1e-4)

    any_batch = tf.function(
        layer.call, jit_compile=True, input_signature=[tf.TensorSpec((None, 3, 3, 1, 3))]
    )
    assert "TensorListStack" in str(any_batch.get_concrete_function().graph.as_graph_def())
    close(any_batch(grid), whole[0])


@pytest.mark.usefixtures("small_caches")
def test_a_users_subclass_of_a_routing_sees_the_whole_batch(random):
    class Centred(EMRouting):
        def route(self, votes, activations):
            return super().route(votes - keras.ops.mean(votes, -1, keepdims=True), activations)

    inputs, layer = normal(random, 9, 4, 3), DigitCaps(2, 3, routing=Centred(1))
    eager = layer(inputs)
    close(tf.function(layer.call, jit_compile=True)(inputs), eager, 1e-4)


def stack(routing, size=8):
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((size, size, 1)),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        PrimaryCaps(4, 8, flatten=False),
        ConvCaps(4, 8, routing=routing),
        ConvCaps(4, 8, strides=2, routing=routing),
    ]
    return keras.Sequential(layers + [DigitCaps(10, 16, routing=routing), Length()] * bool(size))


@pytest.mark.parametrize("routing", ROUTINGS)
def test_a_saved_stack_takes_any_size_and_blank_images(random, tmp_path, routing):
    model = stack(routing, size=None)
    model.layers[1].convolution.bias.assign(np.zeros(32))  # A blank image then has no children.
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    for shape, grid in (((9, 14), (3, 4)), ((4, 4), (1, 1))):
        images = random.random((2, *shape, 1), np.float32) * np.float32([0, 1])[:, None, None, None]
        cotangent = normal(random, 2, *grid, 4, 8)
        outputs, gradients = pulled_back("eager", loaded, [images], cotangent, loaded.weights)
        close(outputs, model(images))
        assert np.abs(outputs[0]).max() < 1e-6 and all(np.isfinite(x).all() for x in gradients)


@pytest.mark.slow
@pytest.mark.parametrize("routing", ROUTINGS)
def test_three_routed_layers_learn_digits_in_240_steps(routing):
    images, labels = load_digits().images[..., None] / np.float32(16), load_digits().target
    model = stack(routing)
    for layer in model.layers[2:5]:
        assert (
            1e-4 < np.mean(Length()(keras.Model(model.inputs, layer.output)([images[:32]]))) < 0.8
        )
    model.compile("adam", margin_loss, jit_compile=False)
    model.fit(images[:960], labels[:960], 16, epochs=4, verbose=0)
    assert np.mean(np.argmax(model(images[-300:]), axis=1) == labels[-300:]) > 0.7


def test_a_routing_is_given_the_activations_only_if_it_asks(random):
    def weighted(votes, activations):
        return keras.ops.einsum("bmnd,bn->bmd", votes, activations)

    grid, layer = normal(random, 2, 3, 3, 2, 4), DigitCaps(2, 5, routing=weighted)
    outputs, lengths = layer(grid), np.linalg.norm(grid, axis=-1).reshape(2, 18)
    close(outputs, np.einsum("bmnd,bn->bmd", layer.votes(grid.reshape(2, 18, 4)), lengths))
    assert ConvCaps(2, 5, routing=lambda votes: votes[:, :, 0])(grid).shape == (2, 3, 3, 2, 5)


def test_the_couplings_of_nested_layers_have_readable_names(random):
    block = keras.Sequential([ConvCaps(3, 4, routing="em", name="local")], name="block")
    layers = [PrimaryCaps(2, 4, flatten=False), block, CapsuleLengths(5, 4, name="classes")]
    model = keras.Sequential([keras.Input((4, 4, 1)), *layers])
    shares = tf.function(lambda x: couplings.of_all_layers(model, x))(normal(random, 6, 4, 4, 1))
    shapes = {name: tuple(each.shape) for name, each in shares.items()}
    assert shapes == {"block/local": (24, 3, 18), "classes": (6, 5, 12)}
    close(np.sum(shares["block/local"], axis=-2), np.ones((24, 18)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: DigitCaps(2, 4, routing="hinton"), "one of dynamic, em, variational, attention"),
        (lambda: DigitCaps(2, 4, 5, routing="attention"), "does not apply"),
        (lambda: DigitCaps(2, 4)(keras.Input((None, None, 2, 4))), "every size but"),
        (lambda: ConvCaps(2, 4)(keras.Input((9, 4))), "flatten=False"),
        (lambda: ConvCaps(2, 4, padding="valid")(keras.Input((2, 5, 1, 4))), "smaller than"),
        (lambda: ConvCaps(2, 4, strides=0), "strides"),
        (lambda: ConvCaps(0, 4), "num_types"),
        (lambda: DigitCaps(2.5, 4), "num_capsules must be a whole number"),
        (lambda: PrimaryCaps(2, 4)(keras.Input((9,))), "one, two or three axes"),
        (lambda: EMRouting(2, inverse_temperature=(1, 2, 3)), "each of the 2 iterations"),
        (lambda: VariationalRouting(prior_variance=0), "above 0"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize("routing", ["em", "variational"])
def test_only_a_stored_model_keeps_absolute_activations(routing):
    new = CVL(CVLConfig(**TINY_CVL, routing=routing), (8, 8, 1))
    stored = new.get_config() | {"format": 3}
    del stored["config"]["absolute_activations"]
    layers = (model.encoder.layers[-1] for model in (new, CVL.from_config(stored)))
    assert [layer.routing.relative_activations for layer in layers] == [True, False]
