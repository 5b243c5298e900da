"""The flags that locate a graph."""

from absl import flags

GRAPH = flags.DEFINE_string("graph", None, "Your own graph: a directory, or one file of triples.")
DATA_DIR = flags.DEFINE_string("data_dir", None, "The TFDS directory of prepared datasets.")
MANUAL_DIR = flags.DEFINE_string(
    "manual_dir", None, "A directory of manually downloaded benchmark files."
)
