"""One TFDS builder per dataset, each beside its checksums, citation and description."""

# First, because TFDS's post-import hook imports this package and needs fully initialized builders.
import tensorflow_datasets  # noqa: F401

from tfkg.datasets.builders.codex_s.builder import CodexS
from tfkg.datasets.builders.fb15k.builder import Fb15k
from tfkg.datasets.builders.fb15k_237.builder import Fb15k237
from tfkg.datasets.builders.fb15k_plus.builder import Fb15kPlus
from tfkg.datasets.builders.fb20k.builder import Fb20k
from tfkg.datasets.builders.hearst_counts.builder import HearstCounts
from tfkg.datasets.builders.wn18.builder import Wn18
from tfkg.datasets.builders.wn18rr.builder import Wn18rr

__all__ = ["BUILDERS", "HearstCounts"]

BUILDERS = {cls.name: cls for cls in (Fb15k, Fb15kPlus, Fb15k237, Fb20k, Wn18, Wn18rr, CodexS)}
