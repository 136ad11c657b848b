"""Ours: how good the images are that B-Caps, the VAE and a plain autoencoder draw."""
