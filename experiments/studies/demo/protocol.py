"""Each model beside its paper's baseline, and our templates, on scikit-learn's 8×8 digits."""

from bcaps import BCapsConfig
from cvl import CVLConfig
from cvl.config import KMeansConfig
from experiments.studies.bcaps import scorer
from experiments.studies.plan import Run, Study

CVL = Run("cvl", CVLConfig(dataset="digits"))
TEMPLATES = Run("templates", CVLConfig(dataset="digits", preset="templates", tsne_images=0))
KMEANS = Run("kmeans", KMeansConfig(dataset="digits", kmeans_starts=20))
AUTOENCODERS = {
    # Given epochs, it takes the VAE's steps and rate, and not our defaults for small sets.
    "B-Caps": Run("bcaps", BCapsConfig(dataset="digits", latent_dim=4, epochs=100)),
    "VAE": Run("vae", BCapsConfig(dataset="digits", latent_dim=4, encoder="dense")),
}

STUDY = Study(
    name="demo",
    kinds=(CVLConfig, KMeansConfig, BCapsConfig),
    runs=(CVL, TEMPLATES, *AUTOENCODERS.values(), KMEANS),
    quick={"epochs": 5},
    cost=lambda config: {"cvl": 70, "bcaps": 25, "kmeans": 5}[config.model],
    scorer=scorer.svm,
)
