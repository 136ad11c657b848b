"""The study of `capsules-cluster`, which is ours."""
