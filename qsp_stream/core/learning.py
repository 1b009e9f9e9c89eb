"""What the reservoir model takes from each event, given its verdict."""

import math

from qsp_stream.core.incident import ADAPTED, ALERT, HELD, RECOVERED, SETTLED_EVENTS
from qsp_stream.core.kernels.arrays import Doubles
from qsp_stream.core.kernels.jit import inline
from qsp_stream.core.nearest import BROAD, FIRST, LOCAL, SECOND, VIEWS
from qsp_stream.core.reservoir import clear_suspicion, keep_landmark, offer
from qsp_stream.core.state import EXPECTED, SHARE, VALUE, Model, Plan, Record

STEADY_AFTER = 256  # events; earlier scores come from a reservoir that is still filling
_FIRST_DRAW = 16  # a sample of fewer would call everything far, and a protecting filter would then starve it
_BLOCK = 256
_THIN_SHARE, _THIN = 0.75, 8.0  # of the local tail, and in whitened units
_FIRST_SLOPE, _LEAST_SLOPE = 0.2, 0.12
_YOUNG = 1500
_MOST_WORTH = 10.0
_LEAST_BROAD_TAIL, _LEAST_LOCAL_TAIL = 1.0, 2.2


@inline
def _follow_tails(head: Record, broad: float, local: float) -> None:
    """A view's tail is its highest value in a block, averaged over recent blocks.

    The broad view's is the second highest, so that it has the larger say: it ranks anomalies better.
    """
    head.broad_second = max(head.broad_second, min(head.broad_first, broad))
    head.local_second = max(head.local_second, min(head.local_first, local))
    head.broad_first, head.local_first = max(head.broad_first, broad), max(head.local_first, local)
    head.block_events += 1
    if head.block_events < (_BLOCK if head.blocks else _BLOCK // 2):
        return
    head.blocks += 1
    highest = min(head.local_first, 2 * head.local_second)  # one wild value is no tail
    gap = math.log(highest / head.local_second) if head.local_second > _LEAST_LOCAL_TAIL / 3 else _FIRST_SLOPE
    slope = head.local_slope if head.blocks > 1 else _FIRST_SLOPE
    head.local_slope = max(slope + (gap - slope) / min(head.blocks + 4, 64), _LEAST_SLOPE)
    rate = max(2 / (head.blocks + 1), 0.05)
    head.broad_tail = head.broad_tail ** (1 - rate) * max(head.broad_second, _LEAST_BROAD_TAIL) ** rate
    head.local_tail = head.local_tail ** (1 - rate) * max(highest, _LEAST_LOCAL_TAIL) ** rate
    head.block_events = 0
    head.broad_first = head.broad_second = head.local_first = head.local_second = 0.0


@inline
def _tend_landmarks(model: Model, event: Doubles, views: Doubles) -> None:
    head = model.heads[0]
    worth = min(views[BROAD], _MOST_WORTH)
    if views[LOCAL] > min(_THIN_SHARE * head.local_tail if head.blocks else math.inf, _THIN):
        keep_landmark(model, event, worth)
    for neighbour in (views[FIRST], views[SECOND]):
        if neighbour >= head.first_landmark:
            place = int(neighbour) - head.first_landmark
            head.worth[place] = max(head.worth[place], worth)


@inline
def _keeps_coming(model: Model, span: float) -> bool:
    """Whether the incident just ended is a habit: the third alike within a memory, or sooner when young."""
    head, peak, leading = model.heads[0], model.peak, 0
    for j in range(peak.shape[1]):
        leading = j if peak[SHARE, j] > peak[SHARE, leading] else leading
    signature = (leading + 1) * (1 if peak[VALUE, leading] > peak[EXPECTED, leading] else -1)
    earlier = head.repeats - (head.events - head.repeat_at) / span if signature == head.signature else 0.0
    head.signature, head.repeats, head.repeat_at = signature, max(earlier, 0.0) + 1, head.events
    return bool(head.learned < _YOUNG or head.repeats > (2 if head.learned >= span else 1))


@inline
def trace(model: Model, plan: Plan) -> float:
    """The local view, which a switch between known modes does not move as it does the score."""
    return float(min(plan.doubles[VIEWS, LOCAL], model.heads[0].local_tail))


@inline
def accept(model: Model) -> None:
    """Takes the whole reservoir for normal, and has the next draw start from it afresh."""
    head = model.heads[0]
    clear_suspicion(model)
    head.blocks = head.block_events = 0
    head.broad_first = head.broad_second = head.local_first = head.local_second = 0.0


@inline
def learn(model: Model, plan: Plan, event: Doubles, verdict: int) -> bool:
    """Call it after `score`. True if the sample is due to be redrawn.

    During an incident the reservoir goes on filling, but the sample stays.
    """
    head, config, views = model.heads[0], plan.config[0], plan.doubles[VIEWS]
    span = config.memory_events if math.isfinite(config.memory_events) else SETTLED_EVENTS
    settled = head.learned >= span
    # A novelty that alerts would vouch for the next like it, unless far events have proved to keep coming.
    novel = verdict & ALERT and not head.familiar and head.clear
    if config.robust and head.members and not verdict & HELD:
        if not (novel or head.heated):
            _tend_landmarks(model, event, views)
        broad, local = views[BROAD], views[LOCAL]
        # Two surprises in a row are a spell in some mode that will soon be known, and no tail.
        surprised = local > (1.6 * head.local_tail if head.blocks else _THIN)
        spell, head.surprised = surprised and head.surprised, surprised
        if novel or spell or head.heated:
            broad = broad if novel and not spell else min(broad, head.broad_tail if head.blocks else 0.0)
            local = min(local, head.local_tail * math.exp(1.5 * head.local_slope) if head.blocks else 0.0)
        if head.learned >= STEADY_AFTER // 2:
            _follow_tails(head, broad, local)
    if head.open or not verdict & HELD:
        offer(model, config, event, head.open > 0)
    if verdict & RECOVERED and _keeps_coming(model, span):
        clear_suspicion(model)
        head.next_redraw = 0
    if verdict & ADAPTED:
        accept(model)
        return True
    waits = head.open or head.suspects or (config.freeze and settled)
    return bool(head.learned >= max(head.next_redraw, _FIRST_DRAW) and not waits)
