"""Every tuned constant of scoring and judging, with its reason. `benchmarks/ablation.py` varies them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Everywhere
    ordinary: float = 0.75  # the lowest share of anything that is ordinary, so that a quarter may be faulty
    seldom: float = 0.02  # a share that says little, as of a flag that is set or of a counter that falls
    growth: float = 1 / 3  # how much older a young key gets between two draws, or two peaks
    warm_up: int = 256  # rows to fill the reservoir, and as many again to know the scores
    longest: int = 5000  # rows that long-run figures span, and that a draw lasts at most
    wild: float = 100.0  # standard deviations; a value further out teaches no more than that

    # The sample
    first_draw: int = 16  # fewer rows say nothing, and would call everything far
    trimmed: float = 0.1  # the largest share of deviations, which count as no larger than the rest
    squash: float = 5.0  # units of scale; no feature counts for more, so that none drowns the others
    mismatch: float = 1.5  # the distance between two categories, like a change by 10 standard deviations
    tail_power: float = 0.35  # of a feature's kurtosis, as its weight: anomalies show in long tails
    partners: int = 8  # the nearest of so few is in the same mode, yet far enough off to show correlations
    smoothing: float = 0.15  # how far a draw moves the scales and fades the landmarks; more makes scores jump
    knee: float = 4.0  # standard deviations of novelty, beyond which it counts by its logarithm

    # Time
    fast: float = 3.0  # readings in the average that a step is taken from; trouble that outlasts it lasts
    medium: float = 6.0  # readings in the present level; half of real faults last 8 or fewer
    slow: float = 48.0  # rows in the level from before
    stray: float = 4.0  # a gap this many times shorter or longer than usual is out of step
    crowded: float = 0.05  # rows that may come too soon among readings; of random events a sixth do
    fewest_days: int = 3  # before a rhythm is expected, so that one bad day is outvoted
    near_hour: float = 600.0  # seconds that a job may run early or late
    excuse: float = 3.0  # a precedent has to be this many times nearer than what it excuses
    least_change: float = 0.01  # of its level, in a metric that has no noise to measure by
    least_spread: float = 0.3  # standard deviations of a metric; less is never much, however smooth it is
    least_miss: float = 0.17  # likewise for the rhythm, where a flat day is only that far from a busy one

    # The judge
    border: float = 3.0  # times the usual peak: trouble. It lasts while above half, and is critical at twice.
    level_margin: float = 0.8  # averages have thinner tails than single readings, so less of a peak will do
    together_margin: float = 0.72  # of the joint step that only a few readings pass
    habit: float = 0.7  # of the median peak, incidents included; what comes most days is learned
    first_block: int = 24  # rows, which is a day of an hourly metric
    calm_rows: int = 12  # that end an incident, so that one that flickers pages once
    calm_seconds: float = 60.0  # that it takes too, on a fast stream
    run_span: float = 128.0  # events that an alert is remembered for; one in 20 then makes a run
    far: float = 4.0  # slopes of the tail above the threshold, which 2% of healthy alerts reach
    least_slope: float = 0.05  # of the threshold, where tied scores give the tail none
    alerts_a_block: int = 20  # that the running quantile is measured from, to about a fifth
    novel_share: float = 0.1  # of the alerts, which go to the newest events rather than the rarest
    least_run: float = 1.5  # far alerts within that span; chance gives as many now and then


TUNING = Tuning()
FASTEST_READINGS = 0.5  # seconds apart; metrics are scraped once a second at most
