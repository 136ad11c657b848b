"""Trains CVL's networks with JAX, from Keras's default initialisation.

The layers, the losses, the sampling, the boosting and the schedule are those of `cvl`. A test holds
the loss equal to that of `cvl.CVL`, which needs TensorFlow.
"""

import itertools
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import keras
import numpy as np

from common.backend.xla import Tensor
from common.data.images import Dataset, to_unit
from common.layers import length
from cvl import boosting, losses, networks, sampling
from cvl.config import PaperConfig
from cvl.evaluation import scores
from cvl.schedule import plateau_rate


def machine() -> dict[str, str]:
    return {"backend": f"jax {jax.__version__}", "device": jax.devices()[0].device_kind}


def initial_networks(config: PaperConfig, shape: tuple[int, ...], seed: int) -> list[keras.Model]:
    """Returns the encoder and the decoder, with Glorot's uniform weights and biases of zero."""
    seeds = itertools.count(1000 * seed)
    encoder = networks.encoder(config, shape, seeds)
    capsules, glorot = encoder.layers[-1], keras.initializers.GlorotUniform(next(seeds))
    capsules.set_transforms(glorot(capsules.get_transforms().shape))
    return [encoder, networks.decoder(config, shape, seeds)]


class Trainer:
    """Trains one config for any number of seeds, which share one compilation."""

    def __init__(self, config: PaperConfig, data: Dataset) -> None:
        jax.config.update("jax_default_matmul_precision", "highest")  # As on a CPU, and not TF32.
        self._config, self._data = config, data
        self._encoder, self._decoder = initial_networks(config, data.train.shape, 0)
        self._adam = keras.optimizers.Adam(config.learning_rate)
        self._adam.build([*self._encoder.weights, *self._decoder.weights])
        self._compiled_epoch, self._compiled_forward = jax.jit(self._epoch), jax.jit(self._forward)

    def _forward(self, weights: list, images: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 6 to 8: the capsules [B, m, v], and their errors [B, k, m] on sources [B, k, ...]."""
        split = len(self._encoder.weights)
        capsules, _ = self._encoder.stateless_call(weights[:split], [], images)
        decoded, _ = self._decoder.stateless_call(weights[split:], [], jnp.concatenate(capsules))
        decoded = decoded.reshape(*capsules.shape[:2], -1)
        return capsules, losses.squared_errors(decoded, sources.reshape(*sources.shape[:2], -1))

    def loss(self, weights: list, logits: Tensor, sources: Tensor, picks: Tensor) -> tuple:
        """Returns the sum of the four losses, and the boost logits after this batch."""
        config, alpha = self._config, jnp.array(self._config.alpha)
        capsules, errors = self._forward(weights, sampling.mix(sources, picks), sources)
        wins = losses.winners(errors, boosting.coefficients(logits, config.epsilon))
        targets, activations = losses.target_distribution(wins, alpha), length(capsules)
        prototypes = losses.batch_prototypes(capsules, activations, config.epsilon)
        q = losses.soft_assignments(capsules, prototypes, config.epsilon)
        p = losses.sharpened(jax.lax.stop_gradient(q))
        pixels, count = math.prod(sources.shape[2:]), config.num_clusters
        total = (
            losses.reconstruction_loss(jnp.sum(wins * errors, axis=-1), alpha) / pixels
            + losses.activation_loss(activations, targets) / count
            + losses.clustering_loss(p, q, config.clustering_reduction) / count
            + losses.similarity_loss(prototypes, config.similarity_reduction, config.epsilon)
        )
        ranks = boosting.mean_ranks(targets)
        return total, boosting.updated_logits(logits, ranks, config.boost_tolerance)

    def _epoch(self, state: tuple, images: Tensor, key: Tensor) -> tuple[tuple, Tensor]:
        """Trains on every whole batch, and returns the new state and the mean loss."""
        size, alpha = self._config.batch_size, self._config.alpha
        steps, keys = len(images) // size, jax.random.split(key, len(alpha) + 1)
        orders = jnp.stack([jax.random.permutation(each, len(images)) for each in keys[1:]], axis=1)

        def step(state: tuple, batch: tuple) -> tuple[tuple, Tensor]:
            (weights, adam, logits), (rows, key) = state, batch
            picks = sampling.multinoulli(
                jax.random.uniform(key, (size, *images.shape[1:3], 1)), alpha
            )
            descent = jax.value_and_grad(self.loss, has_aux=True)
            (loss, logits), gradients = descent(weights, logits, images[rows], picks)
            return (*self._adam.stateless_apply(adam, gradients, weights), logits), loss

        batches = orders[: steps * size].reshape(steps, size, -1), jax.random.split(keys[0], steps)
        state, by_step = jax.lax.scan(step, state, batches)
        return state, by_step.mean()

    def _scores(self, weights: list) -> dict[str, Any]:
        test = self._data.test
        assert test.labels is not None
        batches = np.array_split(to_unit(test.pixels), math.ceil(len(test) / 500))
        parts = [self._compiled_forward(weights, images, images[:, None]) for images in batches]
        capsules, errors = map(np.concatenate, zip(*parts, strict=True))
        lengths = np.linalg.norm(capsules, axis=-1)
        clusters = lengths.argmax(axis=1)
        return {
            "accuracy_activation": scores.accuracy(test.labels, clusters),
            "accuracy_reconstruction": scores.accuracy(test.labels, errors[:, 0].argmin(axis=1)),
            "cluster_sizes": np.bincount(clusters, minlength=lengths.shape[1]).tolist(),
            "mean_activation": float(lengths.mean()),
        }

    def run(self, seed: int) -> dict[str, Any]:
        """Returns the scores after the last epoch, and the loss of each."""
        config, start, key = self._config, time.perf_counter(), jax.random.key(seed)
        images = jnp.asarray(to_unit(self._data.train.pixels))
        pair = initial_networks(config, self._data.train.shape, seed)
        weights = [weight.value for network in pair for weight in network.weights]
        adam = [variable.value for variable in self._adam.variables]
        rate = [variable.name for variable in self._adam.variables].index("learning_rate")
        logits = jax.random.uniform(jax.random.fold_in(key, 0), (config.num_clusters,))
        history: list[float] = []
        for epoch in range(1, config.epochs + 1):
            adam[rate] = jnp.float32(plateau_rate(config, history))
            (weights, adam, logits), loss = self._compiled_epoch(
                (weights, adam, logits), images, jax.random.fold_in(key, epoch)
            )
            history.append(float(loss))
        return {
            "primary_capsules": self._encoder.layers[-1].get_transforms().shape[1],
            "metrics": {"loss": history[-1], **self._scores(weights)},
            "losses": [round(loss, 4) for loss in history],
            "seconds": round(time.perf_counter() - start, 1),
        }
