"""A time-biased reservoir of raw events, and the landmarks kept beside it.

Each event replaces a random stored one with probability size / horizon. While the horizon is the number
of events seen, the sample is uniform. Once it stops at `memory`, an event's chance of still being there
fades as exp(-age / memory).
"""

from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.chance import uniform
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.kernels.records import Fields
from qsp_stream.core.model.state import Model
from qsp_stream.core.workspace import LANDMARKS


@inline
def copy_row(source: Doubles, target: Doubles) -> None:
    for j in range(len(target)):
        target[j] = source[j]


@inline
def horizon(sample: Fields, config: Fields) -> float:
    """How many events the reservoir reaches back over."""
    return float(min(sample.learned, max(config.memory_events, sample.recent_events)))


@inline
def offer(model: Model, config: Fields, event: Doubles, suspect: bool) -> None:
    """Gives an event its chance of a place. A suspect holds it only until an ordinary event comes."""
    sample, elapsed, size = model.heads[0].sample, model.heads[0].clock.elapsed, config.reservoir_size
    reservoir = model.events[LANDMARKS:]
    if sample.suspects and not suspect:
        sample.suspects -= 1
        copy_row(event, reservoir[sample.suspects])
        return
    sample.learned += 1
    if config.memory_seconds > 0 and elapsed > 0:
        sample.recent_events /= 1 + (elapsed - sample.recent_at) / config.memory_seconds
        sample.recent_events += 1
        sample.recent_at = elapsed
    place = sample.learned - 1
    if place >= size:
        place = int(uniform(sample.seed, sample.learned, 0) * horizon(sample, config))
    if place >= size:
        return
    if suspect and place >= sample.suspects:
        copy_row(reservoir[sample.suspects], reservoir[place])
        place, sample.suspects = sample.suspects, sample.suspects + 1
    copy_row(event, reservoir[place])


@inline
def offer_landmark(model: Model, event: Doubles, distance: float) -> None:
    """Keeps an event from a thinly sampled place, so that a rare mode stays known between its turns.

    A landmark is worth the distance at which it came, less with each draw. The least worth makes way.
    """
    sample = model.heads[0].sample
    if distance <= sample.worth[sample.weakest]:
        return
    sample.worth[sample.weakest] = distance
    sample.landmarks = max(sample.landmarks, sample.weakest + 1)
    copy_row(event, model.events[sample.weakest])
    sample.weakest = 0
    for i in range(LANDMARKS):
        if sample.worth[i] < sample.worth[sample.weakest]:
            sample.weakest = i
