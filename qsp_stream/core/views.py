"""What the model tells the judge about a row: a distance in each view."""

from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.kernels.records import fields

# The views of a whole row. RUN is the judge's own, and counts recent alerts. Events have the first three.
RUN, NEW, SURGE, RELATION, TOGETHER = range(5)
# The views of one feature of a reading. These are the first feature's, and the others' follow.
SPIKE, LEVEL, RHYTHM = range(5, 8)
NAMES = ("run", "new", "surge", "relation", "together", "spike", "level", "rhythm")

# What an incident is called.
KINDS = ("spike", "level", "step", "missing_rhythm", "broken_relation")
A_SPIKE, A_LEVEL, A_STEP, MISSING_RHYTHM, BROKEN_RELATION = range(5)

# `distance` is NaN where a view has nothing to say. Less than `floor` is never much, whatever is usual.
# No more of it than `unexcused` counts against the row. The judge fills in `ratio`, to what is usual.
VIEW = fields("distance floor unexcused ratio")


@inline
def place_of(view: int, feature: int) -> int:
    return view + 3 * feature


@inline
def view_at(place: int) -> int:
    return place if place < SPIKE else SPIKE + (place - SPIKE) % 3


@inline
def feature_at(place: int) -> int:
    return (place - SPIKE) // 3
