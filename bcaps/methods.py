"""Joins the paper's model with our density. Importing it registers both models with Keras."""

from bcaps.config import BCapsConfig
from bcaps.generation import views
from bcaps.generation.model import GenerativeBCaps
from bcaps.generation.training import GenerativeTask
from bcaps.model import BCaps
from common.method import Method

__all__ = ["WITH_DENSITY", "BCaps"]

# It trains exactly as the paper does, and fits the density after the last epoch.
WITH_DENSITY = Method(BCapsConfig, GenerativeBCaps, GenerativeTask, views.of_run)
