"""Progress bars for long work."""

from typing import Any


def progress_bar(description: str, total: int | None, unit: str, shown: bool = True, **options: Any) -> Any:
    """Open a tqdm bar on stderr. It shows on a terminal only, and only once the work proves slow."""
    from tqdm import tqdm

    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        disable=None if shown else True,
        delay=0.5,
        leave=False,
        **options,
    )
