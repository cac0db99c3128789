"""Train and compare models on data that is missing not at random.

The names in `__init__.pyi` are the public API. Everything in a submodule may change.
"""

import lazy_loader

__version__ = "0.1.0"

# Each name is imported on first use, so that `unskew --help` loads neither torch nor pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
