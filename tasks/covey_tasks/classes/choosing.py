"""Choosing among classifiers."""

from collections.abc import Sequence

from covey_core.pool import Scored
from covey_selector.classes.cascade import CASCADE, select_cascade
from covey_selector.classes.costs import CHEAPEST, select_cheapest
from covey_selector.classes.duplicates import duplicate_warnings
from covey_selector.classes.selection import METHODS, select
from covey_selector.classes.voting import vote_labels
from covey_selector.search.choice import Selection
from covey_tasks.choosing import Choice, Selector
from covey_tasks.shown import Measure


class ClassSelector(Selector):
    methods = (*METHODS, CHEAPEST, CASCADE)
    suggested_method = CASCADE
    measure = Measure("validation_accuracy", "Accuracy", "Validation accuracy", share=True)

    def select(self, scored: Scored, choice: Choice) -> Selection:
        data, k, tolerance = (scored.outputs, scored.labels), choice.k, choice.tolerance
        costs = scored.costs_ms or [1] * len(scored.outputs)
        if choice.method == CASCADE:
            return select_cascade(*data, costs, k, tolerance)
        if choice.method == CHEAPEST:
            return select_cheapest(*data, costs, k, tolerance)
        return select(*data, k, choice.method, seed=choice.seed, tolerance=tolerance)

    def quality(self, scored: Scored) -> dict[str, float]:
        right = vote_labels(scored.outputs) == scored.labels
        return {self.measure.field: float(right.mean())}

    def warnings(self, scored: Scored, names: Sequence[str]) -> list[str]:
        return duplicate_warnings(scored.outputs, names)
