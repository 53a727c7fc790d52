"""Progress bars on stderr. Quick work shows none, and TQDM_DISABLE=1 hides them all."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(description: str | None, total: int | None, unit: str) -> tqdm:
    in_log = not sys.stderr.isatty()
    hidden: dict[str, Any] = {} if description else {"disable": True}
    return tqdm(
        **hidden,
        desc=description,
        total=total,
        unit=f" {unit}",
        leave=False,
        delay=2.0 if in_log else 0.5,
        mininterval=5.0 if in_log else 0.1,
    )
