"""EM and variational routing in sweeps (see `sweeps.py`): their one tuned form, for XLA.

Both routings meet the votes V in only two ways. The M-step needs the sums Σ r·(1, V, V²) over the
children, and the E-step's logits are a polynomial Σ (p₀ + p₁·V + p₂·V²) over the dimensions. Each
of the two is also the other's gradient. All that lies between them is small, so it runs as the
routing has it, and is differentiated automatically.
"""

import functools
from collections.abc import Callable, Sequence

import keras
from keras import ops

from common import backend
from common.backend.xla import Tensor, barrier
from common.layers.fast import tiles
from common.layers.fast.sums import added, contract, couplings_of, logits_gradient, summed, total
from common.layers.fast.sweeps import Sweeps, tile_size
from common.layers.routing import base
from common.layers.routing.base import CHILDREN, DIM, PARENTS
from common.layers.routing.mixture import MixtureRouting, Sums

# One tensor for each of 1, V and V²: [1, 1, M, B] and twice [1, D, M, B].
Powers = Sequence[Tensor]


def _sums(votes: Tensor, weights: Tensor) -> Powers:
    squares = summed(lambda vote, weight: vote * vote * weight, CHILDREN, votes, weights)
    return total(weights, CHILDREN), contract(votes, weights, CHILDREN), squares


def _polynomial(votes: Tensor, powers: Powers) -> Tensor:
    constant, *factors = powers
    return constant + summed(lambda vote, p1, p2: vote * (p1 + p2 * vote), DIM, votes, *factors)


def _iteration(polynomial: Powers, votes: Tensor, activations: Tensor) -> Sequence[Tensor]:
    """Returns these children's share of the next sums, and their couplings."""
    couplings = couplings_of(_polynomial(votes, polynomial))
    return *_sums(votes, barrier(couplings * activations)), couplings


def _iteration_gradient(
    d_sums: Powers, votes: Tensor, activations: Tensor, couplings: Tensor
) -> Sequence[Tensor]:
    """Returns their share of the polynomial's gradient, and that of their logits and weights."""
    d_weights = _polynomial(votes, d_sums)
    d_logits = logits_gradient(couplings, d_weights * activations)
    return *_sums(votes, d_logits), d_logits, total(couplings * d_weights, PARENTS)


def _last_gradient(
    by_parent: Sequence[Powers], votes: Tensor, activations: Tensor, *by_child: Tensor
) -> Sequence[Tensor]:
    """Returns the gradient of the votes, and that of the activations through the first sums.

    `by_child` holds the couplings and the logits' gradient of each iteration. `by_parent` holds
    what each of those multiplied, and at its end the gradient of the first sums.
    """
    parents = votes.shape[PARENTS]
    factors = [x if index % 2 else x * activations for index, x in enumerate(by_child)]
    pairs = list(zip([*factors, activations / parents], by_parent, strict=True))
    slope, curve = (added(factor * powers[n] for factor, powers in pairs) for n in (1, 2))
    return slope + 2 * curve * votes, total(_polynomial(votes, by_parent[-1]), PARENTS) / parents


def _m_step(
    routing: MixtureRouting, iteration: int, sums: Powers, first: Powers, given: Sequence[Tensor]
) -> Powers:
    """Returns the polynomial of the next E-step, or after the last iteration the capsules.

    The sums are those of the votes as they come, so it standardises the sums instead.
    """
    beta_a, beta_u, unit, children = given
    scale = barrier(routing.votes_scale(Sums(*first), unit)) if routing.standardise_votes else 1.0
    scaled = Sums(sums[0], sums[1] * scale, sums[2] * scale * scale)
    with keras.StatelessScope([(routing.beta_a, beta_a), (routing.beta_u, beta_u)]):
        parents = routing.fit_parents(scaled, iteration, children)
    if iteration == routing.iterations - 1:
        return [routing.as_capsules(parents)]
    slope = parents.precision * parents.mean
    constant = parents.log_peak - base.total(slope * parents.mean, DIM) / 2
    return list(map(barrier, (constant, slope * scale, parents.precision * scale * scale / -2)))


def route(inputs: Tensor, kernel: Tensor, routing: MixtureRouting, lengths: Tensor) -> Tensor:
    """Routes children whose lengths are [N, 1, 1, B]."""
    size = tile_size(inputs, kernel)
    m_steps = [functools.partial(_m_step, routing, each) for each in range(routing.iterations)]

    @ops.custom_gradient
    def routed(
        u: Tensor, w: Tensor, activations: Tensor, *given: Tensor
    ) -> tuple[Tensor, Callable]:
        sweeps = Sweeps(u, w, size)
        zeros = [sweeps.zero[:, :1], sweeps.zero, sweeps.zero]
        even = sweeps.even[:1]
        first = sums = sweeps(lambda votes, a: _sums(votes, barrier(a * even)), zeros, activations)
        iterations = []
        for m_step in m_steps[:-1]:
            before, polynomial = sums, m_step(sums, first, given)
            forwards = functools.partial(_iteration, polynomial)
            *sums, couplings = sweeps(forwards, [*zeros, sweeps.even], activations)
            iterations.append((m_step, before, polynomial, couplings))

        def gradient(upstream: Tensor) -> tuple[Tensor, ...]:
            pull_back = backend.current().pull_back
            d_sums, *of_m_step = pull_back(m_steps[-1], (sums, first, given), [upstream])
            of_m_steps, d_activations, by_child, by_parent = [of_m_step], [], [], []
            for m_step, before, polynomial, couplings in reversed(iterations):
                d_sums = list(map(barrier, d_sums))
                backwards = functools.partial(_iteration_gradient, d_sums)
                starts = [*zeros, couplings, activations]
                *d_polynomial, d_logits, d_weights = sweeps(
                    backwards, starts, activations, couplings
                )
                d_activations.append(d_weights)
                by_child += [couplings, d_logits]
                by_parent += [d_sums, polynomial]
                d_sums, *of_m_step = pull_back(m_step, (before, first, given), d_polynomial)
                of_m_steps.append(of_m_step)
            d_first, d_given = keras.tree.map_structure(lambda *each: added(each), *of_m_steps)
            by_parent.append([barrier(a + b) for a, b in zip(d_first, d_sums, strict=True)])
            last = functools.partial(_last_gradient, by_parent)
            d_u, d_w, d_weights = sweeps.last(last, [activations], activations, *by_child)
            return d_u, d_w, added([d_weights, *d_activations]), *d_given

        return m_steps[-1](sums, first, given)[0], gradient

    activations, unit, children = map(barrier, routing.weigh_children(barrier(lengths)))
    u, w, activations = (tiles.padded(x, size) for x in (inputs, kernel, activations))
    betas = map(ops.convert_to_tensor, (routing.beta_a, routing.beta_u))
    return routed(u, barrier(w), activations, *betas, unit, children)[0]
