"""Baselines for the speed benchmarks. Each is a single-threaded `Workload` in audio seconds."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
import scipy.fft
import scipy.stats
import soundfile
import soxr

from tests.benchmarks.harness import Workload
from tests.support.audio import RATE_HZ

MOMENTS_RATE_HZ = 8000
_WINDOWS_PER_S, _BATCH = 4, 64
_NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
cnn (float[64, 1, 40, 44] image0) => (float[64, 1] score) {{
    {stages}
    flat = Flatten(image3)
    dense = Gemm(flat, weight3, bias3)
    hidden = Relu(dense)
    score = Gemm(hidden, weight4, bias4)
}}
"""
_STAGE = """
    filtered{n} = Conv<pads = [1, 1, 1, 1]>(image{n}, weight{n}, bias{n})
    active{n} = Relu(filtered{n})
    image{next} = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active{n})
"""


def generate_noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32) / 10


def create_onnx_session(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def create_cnn_workload(batches=10):
    """The paper's three-layer network under ONNX Runtime. The spectrogram is not timed."""
    stages = "".join(_STAGE.format(n=n, next=n + 1) for n in range(3))
    model = onnx.parser.parse_model(_NETWORK.format(stages=stages))
    filters = [
        (generate_noise(b, a, 3, 3), generate_noise(b)) for a, b in pairwise([1, 16, 32, 64])
    ]
    dense = [(generate_noise(a, b), generate_noise(b)) for a, b in pairwise([64 * 5 * 5, 128, 1])]
    for n, layer in enumerate(filters + dense):
        names = (f"weight{n}", f"bias{n}")
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, layer, names))
    session, images = (
        create_onnx_session(model.SerializeToString()),
        generate_noise(_BATCH, 1, 40, 44),
    )

    def run():
        for _ in range(batches):
            session.run(None, {"image0": images})

    return Workload(batches * _BATCH / _WINDOWS_PER_S, run)


def create_fft_workload(duration_s=1800):
    """SciPy's 256-point FFT every 50 ms, ten seconds at a time, and nothing else."""
    ten_seconds = generate_noise(200, 256)

    def run():
        for _ in range(duration_s // 10):
            scipy.fft.rfft(ten_seconds)

    return Workload(duration_s, run)


def create_scipy_moments_workload(samples, frames_at_once=36):
    """The four moments of 1 s frames at 50 % overlap, in batches that fit the cache."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, MOMENTS_RATE_HZ)
    frames = frames[:: MOMENTS_RATE_HZ // 2]

    def run():
        for start in range(0, len(frames), frames_at_once):
            batch = frames[start : start + frames_at_once]
            np.mean(batch, axis=1), np.std(batch, axis=1, ddof=1)
            scipy.stats.skew(batch, axis=1), scipy.stats.kurtosis(batch, axis=1)

    return Workload(len(samples) / MOMENTS_RATE_HZ, run)


def create_memory_read_workload(samples):
    """One sum over the samples. For input larger than the cache, it measures memory bandwidth."""
    return Workload(len(samples) / MOMENTS_RATE_HZ, samples.sum)


def create_soxr_workload(path):
    """Read a file as float32, in blocks, and bring it to 2 kHz at soxr's default quality."""
    info = soundfile.info(path)

    def run():
        stream = soxr.ResampleStream(info.samplerate, RATE_HZ, 1)
        for block in soundfile.blocks(path, out=np.empty(2**16, np.float32)):
            stream.resample_chunk(block)

    return Workload(info.duration, run)
