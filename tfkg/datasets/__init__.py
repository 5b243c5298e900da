"""The benchmarks as TFDS datasets, and a small bundled graph.

Importing this package registers the builders, so that `tfds.load("fb15k_plus")` works. It does not
import TFDS: a post-import hook registers them once TFDS is imported, earlier or later.
"""

import importlib

import wrapt

from tfkg.datasets.loading import BENCHMARKS, NAMES, hearst_counts, load_graph

__all__ = ["BENCHMARKS", "NAMES", "hearst_counts", "load_graph"]

wrapt.register_post_import_hook(
    lambda _: importlib.import_module("tfkg.datasets.builders"), "tensorflow_datasets"
)
