"""From an algorithm's declaration to its launch: dispatch, plans, and what a set-up may ask of a call."""

from .arguments import Arguments
from .call import Call, check_sequence
from .declaration import Algorithm, algorithm, run
from .plan import Plan, planner, split_num_items
