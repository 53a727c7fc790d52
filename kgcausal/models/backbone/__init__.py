"""The sum-pooled backbone under the default model and the ranking deconfounders."""
