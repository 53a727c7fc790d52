"""DENC (Li et al. 2021): ratings, where friends confound what is seen with how it is rated."""
