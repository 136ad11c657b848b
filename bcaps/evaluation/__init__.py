"""Section IV: the scores of a trained model, the SVM, and the figures."""
