"""What the model keeps for one key. All zeros is a model that has seen nothing."""

from typing import NamedTuple

from qsp_stream.core.kernels.arrays import Doubles, Singles
from qsp_stream.core.kernels.records import Records, fields
from qsp_stream.core.workspace import LANDMARKS

HOURS = 168

# `learned` rows were offered to the reservoir, `recent_events` of them within the memory's duration. Its
# first `suspects` places hold rows from an incident. The drawn sample has `groups` small samples, then the
# fringe. `rarity` and `novelty` are slow averages of the rows' two distances.
SAMPLE = fields(
    "recent_events recent_at typical rarity novelty",
    "seed learned suspects landmarks weakest next_redraw redraws groups group_size members",
    worth=("<f4", (LANDMARKS,)),
)
# How one feature is put on the sample's scale. The weights are stored less 1.
SCALE = fields("centre scale inverse lowest highest weight next_weight")
# `crowded` is the share of rows that came too soon to be readings. `ordered` is set if each follows from
# the last. `together` is a high quantile of the joint step. The rest is how far the features have been apart.
CONTEXT = fields(
    "crowded together last_apart older_apart usual_apart hour_apart",
    "rows steps readings ordered out_of_step hour",
    aparts=("u1", (HOURS,)),
)
# One feature of a reading.
SERIES = fields(
    # counters.py: the last value as it came, and how the values have moved
    "raw raw_time rise rises falls restarts "
    # context.py: three averages, the average miss of the rhythm, and long-run figures
    "fast medium slow miss centre variance step_variance held_steps "
    "lowest highest lowest_level highest_level "
    # rhythm.py: this hour so far, and how well yesterday and a few hours ago have foretold the hours
    "low high total day_error recent_error",
    "seen rows hour_rows",
    **dict.fromkeys(("fractional", "counter", "rate", "held"), "<i2"),
)
# One hour of one feature. `weeks` is 0 if it is unknown, and 2 if it went as it had the week before.
HOUR_RANGE = fields(low="<f4", high="<f4", average="<f4", weeks="u1")


class Model(NamedTuple):
    """One key's part of the pool."""

    heads: Records  # one element, with `clock`, `sample` and `context`; a tuple would copy the record itself
    features: Records  # each with `scale` and `series`
    events: Doubles  # raw rows: the landmarks, then the reservoir
    points: Singles  # the drawn sample, scaled, a feature a row
    whitener: Singles
    week: Records  # an hour a row
