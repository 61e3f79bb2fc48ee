"""Our own version, and those of the libraries that a dataset depends on."""

import os
import sys

__version__ = "0.1.0"


def installed_version(package: str) -> str:
    """Read it off the package's `.dist-info`, since `importlib.metadata` takes 25 ms to import.

    >>> from importlib.metadata import version
    >>> installed_version("splintr-rs") == version("splintr-rs")
    True
    """
    start = package.replace("-", "_") + "-"
    for folder in filter(os.path.isdir, sys.path):
        for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
            if name.startswith(start) and name.endswith(".dist-info"):
                return name.removeprefix(start).removesuffix(".dist-info")
    from importlib.metadata import version

    return version(package)
