"""Short programs that build on the public names alone. Run each as `python -m examples.NAME`."""
