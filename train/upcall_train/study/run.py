"""Run all experiments of the study and write the results."""

import json
import logging
import os
import platform
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind, check_replaceable
from upcall.util.parallel import count_cores, map_parallel
from upcall.util.progress import Progress
from upcall_train.dataset.loader import Dataset
from upcall_train.labels.label import DEFAULT_OPTIONS, LabelOptions
from upcall_train.plotting.html_page import REPORT_OUTPUT
from upcall_train.study import plots
from upcall_train.study.baseline_features import create_paper_denoiser
from upcall_train.study.baselines import create_baselines
from upcall_train.study.benchmark import MethodResult, benchmark_method
from upcall_train.study.data import StudyData, count_minutes, prepare_data
from upcall_train.study.denoiser_experiment import compare_denoisers
from upcall_train.study.metrics import Json, build_frame_mask
from upcall_train.study.moment_analysis import compute_moment_curves, summarize_shap_values
from upcall_train.study.report import write_report
from upcall_train.study.snr_experiment import embed_calls, score_by_snr
from upcall_train.study.worker import UPCALL_METHOD, MethodJob

FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _StudyOptions:
    quick: bool
    seed: int
    sample: int  # Calls for EEMD.
    trials: int
    embedded_calls: int  # At each SNR.


def study(
    train_dir: str | os.PathLike[str],
    test_dir: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    quick: bool = False,
    frame_s: float | None = None,
    sample: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    label_options: LabelOptions = DEFAULT_OPTIONS,
    progress: bool = False,
) -> Json:
    """Write `report.html` and `results.json` into `output`, and return the results."""
    for module in ("torch", "sklearn", "onnx", "onnxruntime", "PyEMD", "joblib"):
        if not find_spec(module):  # Fail now, not minutes later in a worker process.
            raise ModuleNotFoundError(f"the study needs {module}", name=module)
    options = (
        _StudyOptions(quick, seed, sample or 3, trials=10, embedded_calls=12)
        if quick
        else _StudyOptions(quick, seed, sample or 8, trials=100, embedded_calls=48)
    )
    jobs, output = jobs or count_cores(), Path(output)
    check_replaceable(output / "report.html", REPORT_OUTPUT)
    check_replaceable(
        output / "results.json", OutputKind("a study's results", rb'\{"format_version": ')
    )
    with TemporaryDirectory(prefix="upcall-study-") as name:
        temporary_directory = Path(name).resolve()
        data = prepare_data(
            Path(train_dir), Path(test_dir), temporary_directory, quick, frame_s, label_options
        )
        grid, test = data.grid, data.test
        output.mkdir(parents=True, exist_ok=True)
        _log.info(
            "Training on %d calls and testing on %d, at %d Hz",
            len(data.training_sets[-1].calls), len(test.calls), grid.rate_hz,
        )  # fmt: skip
        embedded = embed_calls(test, grid, options.embedded_calls, seed, temporary_directory)
        sizes = _benchmark_methods(
            data, embedded.data, options, temporary_directory, jobs, progress
        )
        full_size_results, truth = sizes[-1], build_frame_mask(test.calls, test, grid)
        denoiser = replace(create_paper_denoiser("vmd", grid), seed=seed, trials=options.trials)
        results = {
            "format_version": FORMAT_VERSION,
            "upcall_version": version("upcall"),
            "machine": f"{platform.machine()} {platform.system()}",
            "folders": {"train": str(train_dir), "test": str(test_dir)},
            "options": asdict(options),
            "grid": asdict(grid),
            "test": _summarize_dataset(test),
            "sizes": [
                _summarize_dataset(training)
                | {"methods": {name: e.metrics for name, e in method_results.items()}}
                for training, method_results in zip(data.training_sets, sizes, strict=True)
            ],
            "moments": {
                name: compute_moment_curves(frames["moments"], frames["score"], truth, grid)
                for name, method_result in full_size_results.items()
                if "moments" in (frames := method_result.test.frames)
            },
            "shap": summarize_shap_values(full_size_results["paper"], truth),
            "embedded": score_by_snr(
                embedded, {n: e.embedded for n, e in full_size_results.items() if e.embedded}, grid
            ),
            "denoisers": compare_denoisers(
                test, grid, denoiser, options.sample, temporary_directory, jobs, progress
            ),
        }
        example = plots.plot_example(
            test,
            {name: full_size_results[name].detections for name in ("paper", UPCALL_METHOD)},
            grid,
        )
    with write_atomically(output / "results.json") as path:
        path.write_text(json.dumps(results, allow_nan=False) + "\n")
        write_report(results, example, output / "report.html")
    return results


def _summarize_dataset(data: Dataset) -> Json:
    return {"minutes": count_minutes(data), "calls": len(data.calls)}


def _benchmark_methods(
    data: StudyData,
    embedded: Dataset,
    options: _StudyOptions,
    temporary_directory: Path,
    jobs: int,
    progress: bool,
) -> list[dict[str, MethodResult]]:
    """Benchmark each method at each training size, and on `embedded` at the full size only."""
    methods = [*create_baselines(options.quick), UPCALL_METHOD]
    full_size_index = len(data.training_sets) - 1

    def run_case(case: tuple[str, int]) -> MethodResult:
        method, size = case
        job = MethodJob(
            method,
            str(temporary_directory / f"{method}-{size}"),
            data.grid,
            options.seed,
            options.quick,
        )
        return benchmark_method(
            job, data.training_sets[size], data.test, embedded if size == full_size_index else None
        )

    cases = [(method, size) for method in methods for size in range(full_size_index + 1)]
    cases.reverse()  # Slowest first.
    method_results = {}
    with closing(Progress("Methods", len(cases), progress)) as display:
        for case, method_result in zip(cases, map_parallel(run_case, cases, jobs), strict=True):
            method_results[case] = method_result
            display.advance(1)
    return [
        {method: method_results[method, size] for method in methods}
        for size in range(full_size_index + 1)
    ]
