"""The papers' equations as plain float64 loops. Nothing here imports the product."""

import math

import numpy as np
from scipy import special, stats


def softmax(x):
    weights = np.exp(x - np.max(x))
    return weights / weights.sum()


def squash(s):
    length = np.linalg.norm(s)
    return s * length / (1 + length**2)


def route(inputs, transforms, routings, bias=None):
    """inputs [B, children, d]; transforms [parents, children, D, d]; bias [children, parents]."""
    parents, children, dim, _ = transforms.shape
    outputs = np.zeros((len(inputs), parents, dim))
    for u, v in zip(np.float64(inputs), outputs, strict=True):
        votes = np.zeros((children, parents, dim))
        for n, m in np.ndindex(children, parents):
            votes[n, m] = transforms[m, n] @ u[n] + (0 if bias is None else bias[n, m])
        logits = np.zeros((children, parents))
        for _ in range(routings):
            couplings = np.array([softmax(row) for row in logits])
            for m in range(parents):
                v[m] = squash(couplings[:, m] @ votes[:, m])
                logits[:, m] += votes[:, m] @ v[m]
    return outputs


def convolve(images, kernel, bias, stride):
    """With "same" padding and ReLU."""
    sizes = [math.ceil(size / stride) for size in images.shape[1:3]]
    padding = [
        max((out - 1) * stride + taps - size, 0)
        for out, taps, size in zip(sizes, kernel.shape, images.shape[1:3], strict=False)
    ]
    padded = np.pad(images, [(0, 0), *((p // 2, p - p // 2) for p in padding), (0, 0)])
    outputs = np.zeros((len(images), *sizes, len(bias)))
    for b, y, x in np.ndindex(outputs.shape[:3]):
        patch = padded[b, y * stride :, x * stride :][: kernel.shape[0], : kernel.shape[1]]
        outputs[b, y, x] = np.tensordot(patch, kernel, 3) + bias
    return np.maximum(outputs, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def cosine(a, b):
    return a @ b / (np.linalg.norm(a) * np.linalg.norm(b))


def cvl_step(config, weights, sources, picks, logits, frozen=None):
    """Eq. 2 to 22 for sources [B, k, H, W, C]. Returns the four losses, the mean ranks, and what
    the gradient treats as constant. Pass that back as `frozen` to differentiate."""
    *stem, kernel, bias, hidden, hidden_bias, pixels, pixels_bias = weights
    count, m, alpha = len(sources), config.num_clusters, config.alpha
    x = np.zeros(sources[:, 0].shape)
    for i, *at in np.ndindex(x.shape):
        x[i, *at] = sources[i, np.broadcast_to(picks, x.shape)[i, *at], *at]  # Eq. 2
    for taps, offsets, stride in zip(stem[::2], stem[1::2], config.strides, strict=True):
        x = convolve(x, taps, offsets, stride)
    primary = np.apply_along_axis(squash, -1, x.reshape(count, -1, config.primary_dim))
    capsules = route(primary, kernel.transpose(2, 0, 1, 3), config.routings, bias)  # Eq. 4 to 6
    lengths = np.linalg.norm(capsules, axis=-1)

    boost = 1 - softmax(logits) + config.epsilon if config.boosting else np.ones(m)  # Eq. 21
    reconstruction, activation, targets = 0.0, 0.0, np.zeros((count, m))
    for i in range(count):
        images = sigmoid(np.maximum(capsules[i] @ hidden + hidden_bias, 0) @ pixels + pixels_bias)
        for j, share in enumerate(alpha):
            squares = (images - sources[i, j].ravel()) ** 2
            errors = squares.sum(1) if config.pixel_reduction == "sum" else squares.mean(1)
            winner = np.argmin(errors * boost)  # Eq. 8
            factor = boost[winner] if config.boost_loss else 1
            reconstruction += share * factor * errors[winner] / count  # Eq. 9, 10
            targets[i, winner] += share  # Eq. 12, 13
        activation -= targets[i] @ np.log(softmax(lengths[i])) / count  # Eq. 11

    shares = lengths if config.prototype_weights == "activation" else np.ones_like(lengths)
    prototypes = [np.average(capsules[:, j], 0, shares[:, j]) for j in range(m)]  # Eq. 17
    if frozen and not config.prototype_gradient:
        prototypes = frozen["prototypes"]
    q = np.zeros((count, m))
    for i, j in np.ndindex(count, m):
        q[i, j] = 1 / (1 + (1 - cosine(capsules[i, j], prototypes[j])) / 2)  # Eq. 15, 18, 19
    q /= q.sum(1, keepdims=True)
    p = q**2 / q.sum(0)  # Eq. 16
    p = frozen["p"] if frozen and not config.target_gradient else p / p.sum(1, keepdims=True)
    clustering = np.sum(p * np.log(p / q))  # Eq. 14
    floored = [a / max(np.linalg.norm(a), config.prototype_floor) for a in prototypes]
    matrix = np.array([[a @ b for a in floored] for b in floored])  # Eq. 20
    summed = config.similarity_reduction == "sum"
    if config.capsule_reduction == "mean":
        activation, clustering = activation / m, clustering / m
    losses = {
        "reconstruction_loss": config.lambda_reconstruction * reconstruction,
        "activation_loss": config.lambda_activation * activation,
        "clustering_loss": config.lambda_clustering
        * (clustering if config.clustering_reduction == "sum" else clustering / count),
        "similarity_loss": config.lambda_similarity
        * (matrix.sum() - np.trace(matrix) if summed else matrix.mean()),
    }
    return losses, targets.mean(0), {"p": p, "prototypes": prototypes}  # Eq. 22


def boosted_logits(logits, ranks, tolerance):
    """Algorithm 1."""
    target, updated = 1 / len(logits), []
    for logit, rank in zip(logits, ranks, strict=True):
        if rank < target * (1 - tolerance):
            logit += target * (1 - tolerance) - rank
        elif rank > target * (1 + tolerance):
            logit -= rank - target * (1 + tolerance)
        updated.append(min(max(logit, 0), 1))
    return updated


def batch_norm(x, scale, offset):
    axes = tuple(axis for axis, size in enumerate(scale.shape) if size == 1)
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-3) * scale + offset


def bcaps_step(config, weights, images, draws):
    """The two losses of one training batch of flat images, given standard normal draws."""
    hidden, hidden_bias, scale, offset, pixels, pixels_bias, *encoder = weights
    if config.encoder == "capsule":
        first, *norm, mu, sigma = encoder

        def capsules(x, kernel):
            return route(x, kernel.transpose(2, 0, 1, 3), config.routings)

        x = batch_norm(capsules(images[:, None], first), *norm)
        mu, sigma = (np.linalg.norm(capsules(x, head), axis=-1) for head in (mu, sigma))
    else:
        x = batch_norm(np.maximum(images @ encoder[0] + encoder[1], 0), *encoder[2:4])
        mu, sigma = x @ encoder[4] + encoder[5], x @ encoder[6] + encoder[7]
        sigma = np.log1p(np.exp(sigma)) if config.sigma == "std" else sigma
    noise = {
        "data_driven": mu + sigma * draws,  # Eq. 4
        "batch_statistics": mu.mean() + sigma.std() * draws,
        "standard_normal": draws,
        "shifted_normal": 0.5 + 0.5 * draws,
        "none": 0,
    }[config.sampling]
    z = mu + (sigma if config.sigma == "std" else np.exp(sigma / 2)) * noise  # Eq. 2
    x = batch_norm(np.maximum(z @ hidden + hidden_bias, 0), scale, offset)
    squares = (sigmoid(x @ pixels + pixels_bias) - images) ** 2
    error = squares.sum(1).mean() if config.pixel_reduction == "sum" else squares.mean()
    kl = 0.5 * np.sum(np.exp(sigma) + mu**2 - 1 - sigma) / len(images)  # Eq. 3
    return {"reconstruction_loss": error, "kl_loss": config.kl_weight * kl}


def ssim(a, b, data_range):
    """Eq. 6 for two images [H, W], over 7×7 windows."""
    c1, c2, values = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2, []
    for y, x in np.ndindex(a.shape[0] - 6, a.shape[1] - 6):
        u, v = (np.float64(image[y : y + 7, x : x + 7]).ravel() for image in (a, b))
        (var_u, cov), (_, var_v) = np.cov(u, v)
        above = (2 * u.mean() * v.mean() + c1) * (2 * cov + c2)
        values.append(above / ((u.mean() ** 2 + v.mean() ** 2 + c1) * (var_u + var_v + c2)))
    return np.mean(values)


def _fitted(votes, weights):
    """Each parent's count, and its weighted mean and variance, for votes [M, N, D]."""
    counts = weights.sum(axis=1)
    means = [np.average(v, 0, w) for v, w in zip(votes, weights, strict=True)]
    spreads = [
        np.average((v - m) ** 2, 0, w) for v, m, w in zip(votes, means, weights, strict=True)
    ]
    return counts, np.array(means), np.array(spreads)


def _rescaled(votes, activations, standardise_votes=True, relative_activations=True):
    if relative_activations:
        activations = activations / np.average(activations, weights=activations)
    if standardise_votes:
        votes = votes / np.sqrt(np.average(np.mean(votes**2, axis=(0, 2)), weights=activations))
    return votes, activations


def _with_lengths(vectors, lengths):
    return np.array([a * v / np.linalg.norm(v) for v, a in zip(vectors, lengths, strict=True)])


def em(
    votes,
    activations,
    beta_a,
    beta_u,
    iterations=3,
    added_variance=1,
    inverse_temperature=None,
    **units,
):
    """Hinton's Procedure 1 for one example's votes [M, N, D]. Returns capsules and couplings."""
    parents, children, dim = votes.shape
    votes, activations = _rescaled(votes, activations, **units)
    data = activations.sum() if units.get("relative_activations", True) else children
    shares = np.full((parents, children), 1 / parents)
    for iteration in range(iterations):
        counts, means, variances = _fitted(votes, shares * activations)
        spreads = np.sqrt(variances + added_variance)
        logs = np.log(spreads / np.sqrt(1 + added_variance))
        costs = ((beta_u.reshape(-1, 1) + logs) * counts[:, None]).sum(axis=1)
        if inverse_temperature:
            active = sigmoid(inverse_temperature[iteration] * (beta_a.ravel() - costs))
        else:
            active = sigmoid(beta_a.ravel() - parents / data / dim * costs)
        for n in range(children * (iteration < iterations - 1)):
            weights = active * stats.norm.pdf(votes[:, n], means, spreads).prod(axis=1)
            shares[:, n] = weights / weights.sum()
    return _with_lengths(means, active), shares


def variational(
    votes,
    activations,
    beta_a,
    beta_u,
    iterations=3,
    prior_variance=4.0,
    entropy_from_prior=True,
    relative_cost=True,
    weigh_beta_u=True,
    **units,
):
    """Bishop's Section 10.2.1 with diagonal covariances, which is Ribeiro's Algorithm 1."""
    parents, children, dim = votes.shape
    votes, activations = _rescaled(votes, activations, **units)
    shares = np.full((parents, children), 1 / parents)
    prior = np.full(dim, prior_variance * (dim + 1) if prior_variance else 1.0)

    def log_determinant(nu, scatter):
        return sum(special.digamma((nu - d) / 2) + np.log(2 / scatter[d]) for d in range(dim))

    for iteration in range(iterations):
        counts, means, variances = _fitted(votes, shares * activations)
        log_pi = special.digamma(1 + counts) - special.digamma(parents + counts.sum())
        logits, entropies = np.zeros((parents, children)), np.zeros(parents)
        for m, (count, mean) in enumerate(zip(counts, means, strict=True)):
            kappa, nu = 1 + count, dim + 1 + count
            scatter = prior + count * variances[m] + count / kappa * mean**2
            distances = dim / kappa + nu * ((votes[m] - count * mean / kappa) ** 2 / scatter).sum(1)
            logits[m] = log_pi[m] + log_determinant(nu, scatter) / 2 - distances / 2
            entropies[m] = (dim * np.log(2 * np.pi * np.e) - log_determinant(nu, scatter)) / 2
        if iteration < iterations - 1:
            shares = np.apply_along_axis(softmax, 0, logits)
    if entropy_from_prior:
        entropies -= (dim * np.log(2 * np.pi * np.e) - log_determinant(dim + 1, prior)) / 2
    weights = np.exp(log_pi) * (parents if relative_cost else 1)
    costs = weights * entropies / (dim if relative_cost else 1)
    costs += beta_u.ravel() * (weights if weigh_beta_u else 1)
    return _with_lengths(means, sigmoid(beta_a.ravel() - costs)), shares


def attention(votes, activations, priors):
    """Mazzia's self-attention, with its whole matrix of children by children."""
    scores = np.array([(v @ v.T).sum(axis=1) for v in votes]) / np.sqrt(votes.shape[2])
    shares = np.apply_along_axis(softmax, 0, scores)
    sums = [(shares[m] + priors[:, 0, m, 0]) @ v for m, v in enumerate(votes)]
    return _with_lengths(sums, 1 - np.exp(-np.linalg.norm(sums, axis=1))), shares


def windows(grid, size, strides, same):
    """The children [B, rows, columns, N, d] of a convolution over capsules [B, H, W, types, d]."""
    sides = list(zip(grid.shape[1:3], size, strides, strict=True))
    counts = [math.ceil((n if same else n - k + 1) / s) for n, k, s in sides]
    extras = [max((c - 1) * s + k - n, 0) for c, (n, k, s) in zip(counts, sides, strict=True)]
    padded = np.pad(grid, [(0, 0), *((e // 2, e - e // 2) for e in extras), (0, 0), (0, 0)])
    children = np.zeros((len(grid), *counts, math.prod(size) * grid.shape[3], grid.shape[4]))
    for b, y, x in np.ndindex(children.shape[:3]):
        window = padded[b, y * strides[0] :, x * strides[1] :][: size[0], : size[1]]
        children[b, y, x] = window.reshape(-1, grid.shape[4])
    return children
