"""Implicit feedback by alternating least squares: WMF, and exposure models fitted by EM."""
