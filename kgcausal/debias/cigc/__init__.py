"""CIGC (Ding et al. 2022): learn from new rows without training again."""
