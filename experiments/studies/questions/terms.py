"""The terms that a question's report explains if it uses them."""

import re

TERMS = {
    "CVL": "clusters images without labels, with one capsule for each cluster. An image goes to "
    "its longest capsule (*by activation*), or to the one that redraws it best "
    "(*by reconstruction*).",
    "CV sampling": "is CVL's way to make a training image: each pixel comes from one of several "
    "images, in the shares α.",
    "mixup": "blends whole images.",
    "CutMix": "pastes a rectangle of one image into another.",
    "B-Caps": "is a variational autoencoder whose mean μ and spread σ are the lengths of capsules. "
    "It decodes a latent vector z, which is μ plus scaled noise.",
    "VAE": "is a plain variational autoencoder, without capsules.",
    "L": "is the number of dimensions of z.",
    "dynamic routing": "is the way in which both papers pass one layer of capsules to the next.",
    "EM routing": "treats each capsule as a Gaussian over its inputs' votes, and fits them by "
    "expectation-maximisation (EM).",
    "variational routing": "fits such Gaussians by variational Bayes.",
    "self-attention": "weighs the votes in one pass, without iterating.",
    "N(0, 1)": "is standard normal noise. By default, the noise of B-Caps has the mean and the "
    "spread of the batch's own μ and σ, which are its *batch statistics*.",
    "FGSM": "is the fast gradient sign method. It is an attack that moves each pixel by the "
    "*strength*, in the direction that raises the error. Pixels run from 0 to 1.",
    "PGD": "is projected gradient descent. It is a stronger attack, which takes many small steps "
    "of that kind and moves no pixel by more than the strength.",
    "MSE": "is the mean squared error of a reconstruction. Lower is better.",
    "SSIM": "is the structural similarity of a reconstruction to its image. Higher is better.",
}


def used_in(text: str) -> dict[str, str]:
    """Returns the terms that occur in the text, each with its explanation."""
    return {
        term: meaning
        for term, meaning in TERMS.items()
        if re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text)
    }
