"""One meaning of `axis=` and `offsets=` for all algorithms."""

from .cuts import Cuts
from .groups import LAST, Groups, check_paired, memory_order
