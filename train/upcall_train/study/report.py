"""Render the study's results as one HTML page."""

from pathlib import Path

from matplotlib.figure import Figure

from upcall_train.plotting.html_page import HtmlPage
from upcall_train.study import plots
from upcall_train.study.denoiser_experiment import SCORING_MOMENTS
from upcall_train.study.metrics import Json
from upcall_train.study.plots import DISPLAY_NAMES
from upcall_train.study.worker import UPCALL_METHOD

_PUBLISHED_F1 = {"energy": 0.81, "mfcc": 0.88, "cnn": 0.93, "paper": 0.97}


def write_report(results: Json, example: Figure, path: Path) -> None:
    page = HtmlPage("The paper's comparison" + " (quick run)" * results["options"]["quick"])
    _add_data_summary(page, results)
    _add_method_comparison(page, results)
    page.add_heading("Detections (the paper's figure 3)")
    page.add_figure(example, "The test segment with the most calls, at each method's threshold.")
    _add_moment_analysis(page, results)
    _add_snr_experiment(page, results["embedded"])
    _add_denoiser_experiment(page, results)
    _add_hyperparameters(page, results["sizes"][-1]["methods"])
    page.write(path)


def _format_dataset_size(size: Json) -> str:
    return f"{size['minutes']:.1f} min, {size['calls']} calls"


def _add_data_summary(page: HtmlPage, results: Json) -> None:
    grid = results["grid"]
    page.add_summary(
        {
            "Training": _format_dataset_size(results["sizes"][-1]),
            "Test": _format_dataset_size(results["test"]),
            "Sample rate": f"{grid['rate_hz']} Hz",
            "Calls' band": f"{grid['low_hz']:.0f} to {grid['high_hz']:.0f} Hz",
            "Frames": f"{2 * grid['hop'] / grid['rate_hz']:.3g} s",
        }
    )
    page.add_text(
        f"Trained on {results['folders']['train']} and tested on {results['folders']['test']}. "
        "Every setting and threshold was chosen by cross-validation on the training audio."
    )
    if results["options"]["quick"]:
        page.add_text(
            "A quick run uses only part of the audio and trains every method less. "
            "It shows that the study works on this data: do not quote its figures."
        )


def _add_method_comparison(page: HtmlPage, results: Json) -> None:
    page.add_heading("The methods compared (table 1, figure 7)")
    page.add_text(
        "By frame, as in the paper: a frame is positive if it holds half a call or is half filled "
        "by one. By event, as in upcall evaluate: each call can be found once, and every other "
        "detection is a false alarm. Average precision sweeps the threshold; F1 is at the "
        "method's own."
    )
    methods = results["sizes"][-1]["methods"]
    page.add_table(
        ["Method", "Frame F1 in the paper", "Frame precision", "Frame recall", "Frame F1",
         "Event F1", "Event average precision", "False alarms an hour"],
        (
            [DISPLAY_NAMES[name], f"{_PUBLISHED_F1[name]}" if name in _PUBLISHED_F1 else None,
             *(m["frames"][key] for key in ("precision", "recall", "f1")),
             m["events"]["f1"], m["events"]["average_precision"],
             f"{m['events']['false_per_hour']:.1f}"]
            for name, m in methods.items()
        ),
    )  # fmt: skip
    if (base := methods[UPCALL_METHOD]["choices"]["setting"]["built-in base"]) != "none":
        page.add_text(
            f"upcall's training started from its built-in {base} model, as it does when that suits "
            "the calls. That model was trained on simulated audio; the baselines were not."
        )
    page.add_figure(
        plots.plot_training_sizes(results["sizes"]), "Each method at each training size."
    )
    page.add_figure(plots.plot_event_curves(methods), "Precision against recall, by event.")
    page.add_text(
        f"Each method was trained in one process and run on the test audio in another, on "
        f"{results['machine']}. Times are CPU time. Start-up loads Python, the method's "
        "libraries and its model; detection is all the rest, from reading audio to listing events."
    )
    page.add_table(
        ["Method", "Training (s)", "Training peak (MB)", "Start-up (s)", "Detection (s)",
         "Peak (MB)", "Of it after start-up (MB)"],
        ([DISPLAY_NAMES[name], *_format_costs(m["training"], m["detection"])]
         for name, m in methods.items()),
    )  # fmt: skip


def _format_costs(training: Json, detection: Json) -> list[str]:
    return [
        f"{training['cpu_s']:.1f}",
        f"{training['peak_mb']:.0f}",
        f"{detection['loaded_cpu_s']:.2f}",
        f"{detection['cpu_s'] - detection['loaded_cpu_s']:.2f}",
        f"{detection['peak_mb']:.0f}",
        f"{detection['peak_mb'] - detection['loaded_peak_mb']:.0f}",
    ]


def _add_moment_analysis(page: HtmlPage, results: Json) -> None:
    page.add_heading("The four moments (figures 6 and 9)")
    moments = results["moments"]
    page.add_figure(
        plots.plot_moment_curves(moments), "Each moment alone, and XGBoost on all four, by frame."
    )
    page.add_table(
        ["Best frame F1 at any threshold", *moments["paper"]],
        (
            [DISPLAY_NAMES[name], *(c["best_f1"] for c in curves.values())]
            for name, curves in moments.items()
        ),
    )
    page.add_figure(
        plots.plot_shap_values(results["shap"]),
        "SHAP values in the paper's method, for a sample of test frames with and without calls. "
        "In brackets: the mean absolute value over all test frames.",
    )


def _add_snr_experiment(page: HtmlPage, embedded: Json) -> None:
    page.add_heading("Calls embedded in noise (figure 6, second data set)")
    page.add_text(
        "Calls from the higher-SNR half of the test set were extracted and embedded "
        f"in {embedded['background']}: {embedded['calls_per_level']} at each SNR. This SNR is the "
        "call's power over the noise's within the call's band. No method was trained again. "
        "Calls are close together here, so even a random detector scores well above zero."
    )
    page.add_figure(
        plots.plot_precision_by_snr(embedded["levels"]), "Average precision against SNR."
    )
    page.add_figure(
        plots.plot_curves_by_snr(embedded["levels"]), "The moments after VMD, by frame."
    )


def _add_denoiser_experiment(page: HtmlPage, results: Json) -> None:
    page.add_heading("Denoisers (figures 2 and 8)")
    page.add_text(
        "This SNR is the paper's: power during a call over that of the nearest frame with none, at "
        f"all frequencies. EMD and EEMD ({results['options']['trials']} trials) are slow, so they "
        "run on random samples of the test calls, each with its frame of noise, and the others are "
        "shown again on the same frames. Half of a sample's frames are calls, so chance there is "
        "0.5: compare within a sample only. Subtraction and Wiener measure the noise between "
        "the labels."
    )
    samples = results["denoisers"]
    page.add_figure(
        plots.plot_snr_distributions(samples), "SNR of the calls before and after each denoiser."
    )
    page.add_figure(
        plots.plot_denoised_curves(samples), "Detection by one moment after each denoiser."
    )
    columns = ["Median SNR (dB)", *(f"Average precision by {moment}" for moment in SCORING_MOMENTS)]
    for sample in samples:
        rows = [
            [DISPLAY_NAMES[name], f"{m['median_snr_db']:.1f}" if m["snr_db"] else None]
            + [m[moment]["average_precision"] for moment in SCORING_MOMENTS]
            for name, m in sample["methods"].items()
        ]
        page.add_table([plots.format_sample_name(sample), *columns], rows)


def _add_hyperparameters(page: HtmlPage, methods: Json) -> None:
    page.add_heading("Selected hyperparameters")
    rows = []
    for name, method in methods.items():
        choices = method["choices"]
        hyperparameters = choices.get("front_end", {}) | choices.get("setting", {})
        frames = "from events" if choices["frame_threshold"] is None else choices["frame_threshold"]
        settings = ", ".join(f"{key} {value}" for key, value in hyperparameters.items())
        rows.append([DISPLAY_NAMES[name], settings or None, choices["threshold"], frames])
    page.add_table(["Method", "Settings", "Event threshold", "Frame threshold"], rows)
