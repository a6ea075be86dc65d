import re
import shutil
from dataclasses import replace
from html import unescape

import pytest
import soundfile

from tests.support.models import RIGHT_WHALE_MODEL
from upcall import load_model
from upcall_train.evaluation.evaluator import evaluate
from upcall_train.evaluation.report import compute_recall_by_snr, write_report
from upcall_train.plotting.html_page import HtmlPage


def parse_cells(row):
    return [unescape(cell) for cell in re.findall("<td>(.*?)</td>", row)]


@pytest.fixture(scope="module")
def mislabelled_directory(simulated, tmp_path_factory):
    """A dataset with four labels removed and one label added on silence."""
    directory = shutil.copytree(simulated, tmp_path_factory.mktemp("report") / "data")
    soundfile.write(directory / "$silent_$.wav", [0.0] * 20000, 2000)
    header, *rows = (directory / "labels.csv").read_text().splitlines()
    rows = [header, *rows[4:], "$silent_$.wav,4,5,100,200,upcall"]
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory


def test_report_counts_match_evaluation(mislabelled_directory, tmp_path):
    evaluation = evaluate(
        mislabelled_directory, replace(load_model(RIGHT_WHALE_MODEL), name="<b>model")
    )
    write_report(evaluation, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    result = evaluation.classes["upcall"]
    pairs = zip(result.events, result.matches, strict=True)
    reported = [call for event, call in pairs if event.score >= result.model.threshold]
    false_alarm_count = reported.count(None)
    detected_count = len(reported) - false_alarm_count
    assert 0 < detected_count < len(result.calls)
    assert false_alarm_count > 0

    assert parse_cells(re.search('<tr class="chosen">.*', html)[0])[1:3] == [
        str(detected_count),
        str(false_alarm_count),
    ]
    assert f"misses ({len(result.calls) - detected_count})" in html
    assert f"false alarms ({false_alarm_count})" in html
    groups = compute_recall_by_snr(result)
    assert [sum(group[i] for group in groups) for i in (1, 2)] == [
        detected_count,
        len(result.calls),
    ]
    assert [source[:14] for source in re.findall(' src="(.*?)"', html)] == ["data:image/png"] * 4
    assert "<b>" not in html


def test_class_without_calls_has_no_recall(mislabelled_directory, tmp_path):
    model = load_model(RIGHT_WHALE_MODEL)
    model = replace(model, classes=(*model.classes, replace(model.classes[0], label="other")))
    (call_free_directory := tmp_path / "call-free").mkdir()
    soundfile.write(call_free_directory / "a.wav", [0.0] * 20000, 2000)
    (call_free_directory / "labels.csv").write_text("file,start_s,end_s,label\n")
    evaluation = evaluate([mislabelled_directory, call_free_directory], model, threshold=1.0)
    write_report(
        replace(evaluation, classes={"other": evaluation.classes["other"]}), tmp_path / "r"
    )
    assert (
        parse_cells(re.search('<tr class="chosen">.*', (tmp_path / "r").read_text())[0])[-2:]
        == ["-"] * 2
    )


def test_evaluate_command_writes_report_for_clips(simulated, tmp_path, cli):
    samples, rate_hz = soundfile.read(simulated / "simulated-0001.wav")
    start_s = float((simulated / "labels.csv").read_text().splitlines()[2].split(",")[1])
    first = round((start_s - 0.5) * rate_hz)
    call = samples[first : first + 2 * rate_hz]
    for name, clip in (("upcall", call), ("noise", 0 * call)):
        (tmp_path / "clips" / name).mkdir(parents=True)
        soundfile.write(tmp_path / "clips" / name / "a.wav", clip, rate_hz)
    cli("evaluate", tmp_path / "clips", "--report", tmp_path / "report.html")
    assert "<dt>ROC AUC</dt><dd>1.000</dd>" in (tmp_path / "report.html").read_text()


def test_galleries_mark_each_error_and_name_second_detections(
    mislabelled_directory, tmp_path, monkeypatch
):
    evaluation = evaluate(mislabelled_directory)
    result = evaluation.classes["upcall"]
    pairs = zip(result.events, result.matches, strict=True)
    hit = max((event for event, call in pairs if call is not None), key=lambda event: event.score)
    second_detection = replace(hit, start_s=hit.start_s + 0.3, end_s=hit.end_s + 0.3)
    result.events.append(second_detection)
    result.matches.append(None)
    figures = []
    monkeypatch.setattr(HtmlPage, "add_figure", lambda _, figure, caption: figures.append(figure))
    write_report(evaluation, tmp_path / "report.html")

    frames = {}
    for axes in (axes for figure in figures[-2:] for axes in figure.axes if axes.images):
        frame = axes.patches[-1]
        frames.setdefault(axes.texts[-1].get_text(), []).append(frame.get_center()[0])
    assert pytest.approx(4.5) in frames["missed call"]
    assert len(frames["false alarm"]) >= 3
    assert frames["false alarm: second detection of one call"] == [
        pytest.approx((second_detection.start_s + second_detection.end_s) / 2)
    ]
    assert "already found: 1." in (tmp_path / "report.html").read_text()
