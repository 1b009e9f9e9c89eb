"""A time-biased reservoir of raw events, and the landmarks kept beside it.

Each event replaces a random stored one with probability size / horizon. While the horizon is the number
of events seen, the sample is uniform. Once it stops at `memory`, an event's chance of still being there
fades as exp(-age / memory).
"""

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.chance import uniform
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.state import LANDMARKS, Model, Record

# Rows of Model.store: figures for each feature, then the landmarks, then the reservoir.
CENTRE, SCALE, INVERSE, STILL, ABOVE, BELOW, NEXT_ABOVE, NEXT_BELOW = range(8)
FIRST_LANDMARK = 8
FIRST_EVENT = FIRST_LANDMARK + LANDMARKS
# Marks of a stored event: it came during an incident, or the last draw found it among the least ordinary.
SUSPECT, FRINGE = 1, 2


@inline
def copy_row(source: Doubles, target: Doubles) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@inline
def horizon(head: Record, config: Record) -> float:
    """How many events the reservoir reaches back over."""
    return float(min(head.learned, max(config.memory_events, head.recent_events)))


@inline
def offer(model: Model, config: Record, event: Doubles, suspect: bool) -> None:
    """Gives an event its chance of a place. A suspect holds it only until its incident has recovered."""
    head, size = model.heads[0], config.reservoir_size
    head.learned += 1
    if config.memory_seconds > 0 and head.elapsed > 0:
        head.recent_events /= 1 + (head.elapsed - head.recent_at) / config.memory_seconds
        head.recent_events += 1
        head.recent_at = head.elapsed
    if head.learned <= size:
        place = head.learned - 1
    elif head.suspects and not suspect:
        place = 0
        while model.marks[place] != SUSPECT:
            place += 1
    else:
        place = int(uniform(head.seed, head.learned, 0) * horizon(head, config))
        if place >= size:
            return
    head.suspects += int(suspect) - int(model.marks[place] == SUSPECT)
    model.marks[place] = suspect
    copy_row(event, model.store[FIRST_EVENT + place])


@inline
def clear_suspicion(model: Model) -> None:
    model.heads[0].suspects = 0
    for place in range(len(model.marks)):
        model.marks[place] = 0


@inline
def keep_landmark(model: Model, event: Doubles, worth: float) -> None:
    """Keeps an event from a thinly sampled place, so that a rare mode stays known between its turns.

    It takes the place of the landmark that is worth least. Worth fades unless events keep falling near.
    """
    head = model.heads[0]
    place = head.landmarks
    if place == LANDMARKS:
        place = 0
        for i in range(LANDMARKS):
            if head.worth[i] < head.worth[place]:
                place = i
    head.landmarks = max(head.landmarks, place + 1)
    head.worth[place] = worth
    copy_row(event, model.store[FIRST_LANDMARK + place])
