"""Keep numpy's thread pool out of work that is made of many small matrix products."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def small_products() -> AbstractContextManager[object]:
    """Idle BLAS threads spin, and take the cores from torch's: explaining runs 3 times slower."""
    return _blas().limit(limits=1)
