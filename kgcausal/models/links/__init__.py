"""Sparse item-to-item weights: links[h, i] is what having h adds to the score of i."""
