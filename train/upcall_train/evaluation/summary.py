"""Summarise an evaluation as JSON values, and its comparisons as tables."""

from typing import Any

from upcall_train.evaluation.comparison import CONFIDENCE, MIN_BLOCK_COUNT
from upcall_train.evaluation.evaluator import Evaluation


def build_comparison_tables(evaluation: Evaluation) -> dict[str, list[list[str]]]:
    """Return the rows of a table for each class that several models share, by baseline key."""
    groups: dict[str, list[str]] = {}
    for key, comparison in evaluation.comparisons.items():
        groups.setdefault(comparison.baseline, []).append(key)
    tables = {}
    for baseline_key, keys in groups.items():
        baseline = evaluation.classes[baseline_key]
        results = [baseline, *(evaluation.classes[key] for key in keys)]
        differences = [evaluation.comparisons[key].differences for key in keys]
        header = [baseline.model.label, *(result.model_name for result in results)]
        header += [
            f"difference of {r.model_name}" if keys[1:] else "difference" for r in results[1:]
        ]
        rows = [
            header,
            ["threshold", *(f"{r.model.threshold:.3f}" for r in results), *[""] * len(keys)],
        ]
        for metric in baseline.figures:
            digits = 0 if metric == "calls" else 3
            rows.append([
                metric,
                *(f"{result.figures[metric]:.{digits}f}" for result in results),
                *(d[metric].format_interval() if metric in d else "" for d in differences),
            ])  # fmt: skip
        tables[baseline_key] = rows
    return tables


def describe_intervals(evaluation: Evaluation) -> str:
    """Return the note that goes under the tables."""
    note = (
        f"A difference is from the first model, with its {100 * CONFIDENCE:.0f} % paired "
        "bootstrap interval. If that includes 0, this audio does not show which model is better."
    )
    comparisons = evaluation.comparisons.values()
    if any(each.low is None for c in comparisons for each in c.differences.values()):
        note += f" An interval needs calls in {MIN_BLOCK_COUNT} blocks of time: label more audio."
    return note


def summarize_evaluation(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    """Return the rounded metrics and differences, by the keys of `evaluation.classes`."""
    summary: dict[str, dict[str, Any]] = {
        key: {"threshold": result.model.threshold}
        | {name: round(value, 3) for name, value in result.figures.items()}
        for key, result in evaluation.classes.items()
    }
    for key, comparison in evaluation.comparisons.items():
        for each in (comparison.baseline, key):
            result = evaluation.classes[each]
            summary[each] = {"label": result.model.label, "model": result.model_name} | summary[
                each
            ]
        summary[key]["baseline"] = comparison.baseline
        summary[key]["differences"] = {
            metric: {name: value and round(value, 3) for name, value in each._asdict().items()}
            for metric, each in comparison.differences.items()
        }
    return summary
