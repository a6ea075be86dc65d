"""The streaming stages: a SpectrogramBuffer, and the window consumers that share it.

Column c is the frame centred on sample c * hop, and window w is centred on column w * step.
Beyond its ends the stream reads as NaN, and a frame that contains NaN is an invalid column.
"""

cimport cython
from cpython.ref cimport PyObject
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport memmove

from upcall_ext.common.arrays cimport allocate_aligned, fill_array
from upcall_ext.common.moments cimport CentralSums, accumulate_sums, make_empty_sums
from upcall_ext.common.sample_buffer cimport (
    PyBuffer_Release, Py_buffer, SampleCursor, acquire_buffer, copy_samples,
)
from upcall_ext.common.simd cimport LANES
from upcall_ext.common.trees cimport (
    MAX_FEATURE_COUNT, TreePredictor, init_tree_predictor, predict_margin,
)
from upcall_ext.context.activity cimport (
    WEAK_MARGIN, append_activity_features, append_candidate_features, append_tonal_features,
)
from upcall_ext.context.history cimport (
    MIN_HISTORY_WINDOWS, History, append_summary, count_history_windows, get_summary, mark_peak,
    reset_history,
)
from upcall_ext.context.repetition cimport PATCH_RADIUS, PHRASE_WINDOWS, append_repetition_features
from upcall_ext.events.measurement cimport (
    NOISE_RADIUS, TRACK_POINT_COUNT, Candidate, MeasurementWorkspace, measure_candidate,
    measure_train,
)
from upcall_ext.events.peak_picking cimport (
    INVALID_MARGIN, PeakPicker, append_margin, get_smoothed_margin, get_unsuppressed_candidate,
    is_peak, reset_peak_picker, select_peak,
)
from upcall_ext.events.train_picking cimport get_prominent_train, select_train_peak
from upcall_ext.features.feature_row cimport FeatureInfo, FeatureRow
from upcall_ext.features.gate cimport (
    GATE_RADIUS, LOOKAHEAD_WINDOWS, LOOKBACK_WINDOWS, FeatureState, append_gate_features,
    compute_gate_features, reset_feature_state,
)
from upcall_ext.features.pulse cimport (
    LAG_COUNT, PulseState, append_pulse_features, append_pulse_gate_features, compute_pulse_window,
    init_pulse_state, reset_pulse_state,
)
from upcall_ext.features.ridge_search cimport MOVE_COUNT, get_move_costs
from upcall_ext.features.shape cimport append_full_features
from upcall_ext.features.waveform cimport append_waveform_features
from upcall_ext.spectrogram.band_power cimport (
    BandPower, PowerBlock, accumulate_frame, close_block, compute_frame_powers, reset_band_power,
)
from upcall_ext.spectrogram.stft cimport BIN_COUNT, Stft, compute_levels, init_stft
from upcall_ext.spectrogram.whitening cimport (
    WINDOW_RADIUS, Spectrogram, append_column, init_spectrogram, is_column_valid, reset_spectrogram,
)

from upcall_ext import parameters

cdef enum:
    FRAME_BATCH_SIZE = 8  # Frames transformed together, for any vector width.
    CHUNK_SAMPLES = 4096
    MAX_CONTEXT_GAIN = 2  # The most that context adds to a margin, so lower peaks can be skipped.

CONSTANTS = {
    "bin_count": BIN_COUNT,
    "window_columns": 2 * WINDOW_RADIUS + 1,
    "track_point_count": TRACK_POINT_COUNT,
}


cdef class WindowConsumer:
    """Steps a window along a spectrogram. Subclasses implement `process_window`."""

    cdef list allocations, results
    cdef FeatureState *state
    cdef PulseState *pulses  # NULL unless the features are those of pulse trains.
    cdef bint has_shape_features
    cdef int delay_columns  # From a window's centre to the newest column when it is processed.
    cdef int history_columns  # Whitened columns that the spectrogram must keep.
    cdef int spacing, overlap
    cdef readonly int lookback_columns, lookahead_columns
    cdef int64_t window, due_column
    cdef float values[MAX_FEATURE_COUNT]

    def __init__(self, config):
        cdef int step = config.step_columns, background = config.spectrogram.background_radius
        self.allocations, self.results = [], []
        self.has_shape_features = not config.spectrogram.has_waveform_sums
        self.state = <FeatureState *>allocate_aligned(self.allocations, sizeof(FeatureState))
        self.state.step, self.state.sweep = step, config.sweep
        self.state.low, self.state.high = config.low_bin, config.high_bin
        self.state.bin_offset = config.bin_offset
        self.spacing, self.overlap = config.spacing_windows, config.max_columns // step + 1
        cdef int feature_lookahead = max(
            LOOKAHEAD_WINDOWS * step + GATE_RADIUS, WINDOW_RADIUS + 8, NOISE_RADIUS - background
        )
        cdef int feature_lookback = max(LOOKBACK_WINDOWS * step + GATE_RADIUS, NOISE_RADIUS + step)
        cdef int event_radius = (2 + self.spacing + self.overlap) * step + WINDOW_RADIUS
        if config.is_pulse_train:
            self.pulses = <PulseState *>allocate_aligned(self.allocations, sizeof(PulseState))
            init_pulse_state(self.pulses)
            feature_lookback += LAG_COUNT + step
            event_radius += self.overlap * step  # A train may start this long before its peak.
        self.delay_columns = feature_lookahead + background
        self.history_columns = feature_lookahead + (2 + self.spacing) * step + NOISE_RADIUS
        self.history_columns += LAG_COUNT if self.pulses else 0
        self.lookback_columns = feature_lookback + event_radius + background
        self.lookahead_columns = self.delay_columns + event_radius + FRAME_BATCH_SIZE

    def pop_results(self):
        results, self.results = self.results, []
        return results

    cdef int reset(self, int64_t column) except -1:
        self.window = column // self.state.step - LOOKAHEAD_WINDOWS
        self.due_column = self.window * self.state.step + self.delay_columns
        reset_feature_state(self.state)
        if self.pulses:
            reset_pulse_state(self.pulses)
        self.results.clear()
        return 0

    @cython.final
    cdef inline int advance(self, const Spectrogram *spectrogram, int64_t column) except -1 nogil:
        """Process the next window, if `column` is the last one that it needs."""
        if column >= self.due_column:
            if self.has_shape_features:
                compute_gate_features(self.state, spectrogram, self.window + LOOKAHEAD_WINDOWS)
            if self.pulses:
                compute_pulse_window(
                    self.pulses, self.state, spectrogram, self.window + LOOKAHEAD_WINDOWS
                )
            self.process_window(spectrogram)
            self.window += 1
            self.due_column += self.state.step
        return 0

    cdef int process_window(self, const Spectrogram *spectrogram) except -1 nogil:
        return 0

    @cython.final
    cdef inline void append_first_stage(
        self, FeatureRow *row, const Spectrogram *spectrogram
    ) noexcept nogil:
        if self.has_shape_features:
            append_gate_features(row, self.state, self.window)
        else:
            append_waveform_features(row, spectrogram, self.window, self.state.step)
        if self.pulses:
            append_pulse_gate_features(row, self.pulses, self.window)

    @cython.final
    cdef inline void append_second_stage(
        self, FeatureRow *row, const Spectrogram *spectrogram
    ) noexcept nogil:
        if self.pulses:
            append_pulse_features(row, self.pulses, self.state, self.window)
        elif self.has_shape_features:
            append_full_features(row, self.state, spectrogram, self.window)


@cython.final
cdef class FeatureExtractor(WindowConsumer):
    """Yields (window index, float32 feature row as bytes) for every valid window."""

    cdef int process_window(self, const Spectrogram *spectrogram) except -1 nogil:
        cdef FeatureRow row = FeatureRow(&self.values[0], NULL, NULL, 0)
        if is_column_valid(spectrogram, self.window * self.state.step):
            self.append_first_stage(&row, spectrogram)
            self.append_second_stage(&row, spectrogram)
            with gil:
                self.results.append((self.window, (<char *>self.values)[:4 * row.count]))
        return 0


@cython.final
cdef class ClassDetector(WindowConsumer):
    """Scores each window with the gate and the trees, and yields a Candidate for each peak.

    The `context` trees add to a candidate's margin. With `returns_context_rows`, for training,
    each candidate that has enough history carries the features that they would see.
    """

    cdef TreePredictor gate, trees, context
    cdef bint has_gate, has_context, returns_context_rows
    cdef float gate_cut, min_margin
    cdef PeakPicker *picker
    cdef PeakPicker *powers  # The modulation powers of pulse trains, in place of margins.
    cdef MeasurementWorkspace *workspace
    cdef History *history  # NULL if nothing reads it.

    def __init__(
        self, config, gate, float gate_cut, trees, context, float min_margin,
        bint returns_context_rows=False,
    ):
        super().__init__(config)
        self.allocations += [gate, trees, context]
        self.has_gate, self.gate_cut = gate is not None, gate_cut
        self.has_context, self.returns_context_rows = context is not None, returns_context_rows
        self.min_margin = min_margin
        if self.has_gate:
            init_tree_predictor(&self.gate, gate)
        if trees is not None:  # `list_features` has none, and processes no window.
            init_tree_predictor(&self.trees, trees)
        if self.has_context:
            init_tree_predictor(&self.context, context)
            min_margin -= <float>MAX_CONTEXT_GAIN
        if self.has_context or returns_context_rows:
            self.history = <History *>allocate_aligned(self.allocations, sizeof(History))
            self.history.lookback, self.history.lookahead = config.context_windows, self.overlap
            self.history.call_radius = (self.overlap + 1) // 2
            self.lookback_columns += self.state.step * (
                config.context_windows + PATCH_RADIUS + PHRASE_WINDOWS + 1
            )
        self.picker = <PeakPicker *>allocate_aligned(self.allocations, sizeof(PeakPicker))
        self.picker.min_margin, self.picker.smoothing = min_margin, config.smoothing
        self.picker.separates_overlaps = config.separates_overlaps
        self.picker.step = self.state.step
        self.picker.spacing, self.picker.overlap = self.spacing, self.overlap
        if self.pulses:
            self.powers = <PeakPicker *>allocate_aligned(self.allocations, sizeof(PeakPicker))
            self.powers[0] = self.picker[0]
        self.workspace = <MeasurementWorkspace *>allocate_aligned(
            self.allocations, sizeof(MeasurementWorkspace)
        )
        self.workspace.moves = get_move_costs(config.sweep)[0]
        if config.separates_overlaps and config.sweep:
            # A ridge that may move against the sweep runs on from one call into the next.
            self.workspace.moves.cost[0 if config.sweep > 0 else MOVE_COUNT - 1] = 30
        self.workspace.min_columns = config.min_columns
        self.workspace.max_columns = config.max_columns

    cdef int reset(self, int64_t column) except -1:
        reset_peak_picker(self.picker)
        if self.powers:
            reset_peak_picker(self.powers)
        if self.history:
            reset_history(self.history)
        return WindowConsumer.reset(self, column)

    cdef inline float score_window(self, const Spectrogram *spectrogram) noexcept nogil:
        cdef FeatureRow row = FeatureRow(&self.values[0], NULL, NULL, 0)
        cdef float margin
        if not is_column_valid(spectrogram, self.window * self.state.step):
            return INVALID_MARGIN
        self.append_first_stage(&row, spectrogram)
        if self.has_gate:
            margin = predict_margin(&self.gate, self.values)
            if not margin >= self.gate_cut:
                return margin
        self.append_second_stage(&row, spectrogram)
        return predict_margin(&self.trees, self.values)

    cdef int process_window(self, const Spectrogram *spectrogram) except -1 nogil:
        cdef int64_t peak_window = self.window - 1 - self.spacing
        cdef float margin = self.score_window(spectrogram)
        cdef Candidate *peak
        cdef const Candidate *candidate
        append_margin(self.picker, self.window, margin)
        if self.history:
            self.update_history(spectrogram, peak_window)
        if self.pulses:
            append_margin(
                self.powers, self.window,
                margin if margin == <float>INVALID_MARGIN else self.pulses.power
            )
            peak = select_train_peak(self.picker, self.powers, peak_window)
            if peak:
                measure_train(peak, self.workspace, self.state, spectrogram)
            candidate = get_prominent_train(self.picker, self.powers, peak_window - self.overlap)
        else:
            peak = select_peak(self.picker, peak_window)
            if peak:
                measure_candidate(peak, self.workspace, self.state, spectrogram)
            candidate = get_unsuppressed_candidate(self.picker, peak_window - self.overlap)
        if candidate:
            self.emit_candidate(candidate)
        return 0

    cdef inline void update_history(
        self, const Spectrogram *spectrogram, int64_t peak_window
    ) noexcept nogil:
        append_summary(self.history, self.state, spectrogram, self.window)
        get_summary(self.history, self.window - 1).margin = get_smoothed_margin(
            self.picker, self.window - 1
        )
        if is_peak(self.picker, peak_window, WEAK_MARGIN):
            mark_peak(self.history, peak_window)

    cdef inline void append_context_stage(
        self, FeatureRow *row, int64_t window, int history_count
    ) noexcept nogil:
        append_candidate_features(row, self.history, window, history_count)
        append_activity_features(row, self.history, window)
        append_repetition_features(row, self.history, window)
        append_tonal_features(row, self.history, window, history_count)

    cdef int emit_candidate(self, const Candidate *candidate) except -1 nogil:
        cdef FeatureRow row = FeatureRow(&self.values[0], NULL, NULL, 0)
        cdef double centre_column = candidate.window * self.state.step
        cdef float margin = candidate.margin
        cdef int i, history_count = 0
        if self.history:
            history_count = count_history_windows(self.history, candidate.window)
        if history_count >= MIN_HISTORY_WINDOWS:
            self.append_context_stage(&row, candidate.window, history_count)
            if self.has_context:
                margin += min(predict_margin(&self.context, self.values), <float>MAX_CONTEXT_GAIN)
        if margin < self.min_margin:
            return 0
        with gil:
            self.results.append(parameters.Candidate(
                centre_column + candidate.start, centre_column + candidate.end,
                candidate.low, candidate.high, margin, candidate.snr,
                [candidate.track[i] for i in range(TRACK_POINT_COUNT)],
                (<char *>self.values)[:4 * row.count * self.returns_context_rows],
                candidate.peak_db, candidate.relative_power,
            ))
        return 0


@cython.final
cdef class BandMeter:
    """Sums the bins' powers, times their `weights`, over blocks of `block_columns`, at least 1."""

    cdef BandPower band

    def __init__(self, weights, int block_columns):
        bins = [b for b in range(BIN_COUNT) if weights[b]]
        self.band.weights, self.band.block_columns = weights, block_columns
        self.band.first_bin, self.band.stop_bin = min(bins, default=0), max(bins, default=-1) + 1

    def __dealloc__(self):
        free(self.band.blocks)

    def pop_blocks(self):
        """Return three doubles per block: its index, its power sum and its valid column count."""
        cdef Py_ssize_t byte_count = self.band.block_count * sizeof(PowerBlock)
        self.band.block_count = 0
        return (<char *>self.band.blocks)[:byte_count] if byte_count else b""


@cython.final
cdef class SpectrogramBuffer:
    """Computes one whitened spectrogram, and advances its consumers after each column."""

    cdef list allocations
    cdef tuple consumers, meters
    cdef PyObject **consumer_pointers  # The same, for use without the GIL.
    cdef BandPower **bands
    cdef int consumer_count, band_count
    cdef Stft stft
    cdef Spectrogram spectrogram
    cdef float *samples
    cdef Py_ssize_t sample_count, capacity
    cdef int64_t column

    def __init__(self, config, consumers, meters=()):
        cdef WindowConsumer consumer
        cdef int history_columns = 0
        self.allocations, self.consumers = [], tuple(consumers)
        self.consumer_pointers = <PyObject **>allocate_aligned(
            self.allocations, len(self.consumers) * sizeof(PyObject *)
        )
        self.consumer_count = 0
        for consumer in self.consumers:
            self.consumer_pointers[self.consumer_count] = <PyObject *>consumer
            self.consumer_count += 1
            history_columns = max(consumer.history_columns, history_columns)
        self.meters, self.band_count = tuple(meters), 0
        self.bands = <BandPower **>allocate_aligned(
            self.allocations, len(self.meters) * sizeof(BandPower *)
        )
        for meter in self.meters:
            self.bands[self.band_count] = &(<BandMeter?>meter).band
            self.band_count += 1
        init_stft(&self.stft, config, self.allocations)
        init_spectrogram(&self.spectrogram, config, history_columns, self.allocations)
        self.capacity = self.stft.frame + FRAME_BATCH_SIZE * self.stft.hop + CHUNK_SAMPLES
        self.samples = <float *>allocate_aligned(self.allocations, 4 * self.capacity)
        self.reset(0)

    def reset(self, int64_t start_sample):
        """Discard all state. The next sample has the absolute index `start_sample`."""
        cdef WindowConsumer consumer
        self.column = start_sample // self.stft.hop
        self.sample_count = start_sample % self.stft.hop + self.stft.frame // 2
        fill_array(self.samples, self.sample_count, NAN)
        reset_spectrogram(&self.spectrogram)
        for consumer in self.consumers:
            consumer.reset(self.column)
        for i in range(self.band_count):
            reset_band_power(self.bands[i], self.column)

    def feed(self, array):
        """Process int16 or float32 samples. Return whether any consumer has results."""
        cdef Py_buffer view
        cdef SampleCursor cursor
        cdef WindowConsumer consumer
        acquire_buffer(array, &view, &cursor)
        try:
            with nogil:
                while cursor.count:
                    self.sample_count += copy_samples(
                        &cursor, self.samples + self.sample_count, self.capacity - self.sample_count
                    )
                    self.process_frames()
        finally:
            PyBuffer_Release(&view)
        for consumer in self.consumers:
            if consumer.results:
                return True
        return False

    def finish(self):
        """End the stream. Call `reset` before feeding it again."""
        cdef int i, column_count = max([0] + [each.lookahead_columns for each in self.consumers])
        cdef float unused_db[BIN_COUNT]
        with nogil:
            fill_array(self.samples + self.sample_count, self.capacity - self.sample_count, NAN)
            self.sample_count = self.stft.frame + (FRAME_BATCH_SIZE - 1) * self.stft.hop
            self.process_frames()
            for i in range(self.band_count):
                close_block(self.bands[i])
            for i in range(column_count):
                self.process_column(unused_db, False, make_empty_sums())

    cdef int process_frames(self) except -1 nogil:
        cdef float db[FRAME_BATCH_SIZE * BIN_COUNT]
        cdef float powers[FRAME_BATCH_SIZE]
        cdef int i, hop = self.stft.hop, frame = self.stft.frame
        cdef const float *samples = self.samples
        cdef CentralSums sums = make_empty_sums()
        while self.sample_count >= frame + (FRAME_BATCH_SIZE - 1) * hop:
            for i in range(FRAME_BATCH_SIZE // LANES):
                compute_levels(
                    &self.stft, samples + i * LANES * hop, db + i * LANES * BIN_COUNT,
                    powers + i * LANES,
                )
                self.measure_bands(powers + i * LANES)
            for i in range(FRAME_BATCH_SIZE):
                if self.spectrogram.waveform_sums:
                    sums = accumulate_sums(samples + i * hop + frame // 2, hop)
                self.process_column(db + i * BIN_COUNT, 0 < powers[i] < INFINITY, sums)
            samples += FRAME_BATCH_SIZE * hop
            self.sample_count -= FRAME_BATCH_SIZE * hop
        if samples != self.samples:
            memmove(self.samples, samples, 4 * self.sample_count)
        return 0

    cdef inline int measure_bands(self, const float *powers) except -1 nogil:
        cdef int i, lane
        for i in range(self.band_count):
            compute_frame_powers(self.bands[i], &self.stft)
            for lane in range(LANES):
                accumulate_frame(self.bands[i], lane, 0 < powers[lane] < INFINITY)
        return 0

    cdef inline int process_column(
        self, const float *db, bint is_valid, CentralSums sums
    ) except -1 nogil:
        cdef int i
        if self.spectrogram.waveform_sums:
            self.spectrogram.waveform_sums[self.column & self.spectrogram.mask] = (
                sums if sums.m4 < INFINITY else make_empty_sums()
            )
        append_column(&self.spectrogram, self.column, db, is_valid)
        for i in range(self.consumer_count):
            (<WindowConsumer>self.consumer_pointers[i]).advance(&self.spectrogram, self.column)
        self.column += 1
        return 0


def list_features(config):
    """Return a FeatureInfo for each feature, as the code that computes it declares it."""
    cdef ClassDetector detector = ClassDetector(config, None, 0, None, None, 0, True)
    cdef SpectrogramBuffer buffer = SpectrogramBuffer(config.spectrogram, [detector])
    cdef FeatureInfo info[MAX_FEATURE_COUNT]
    cdef FeatureRow row = FeatureRow(&detector.values[0], &info[0], NULL, 0)
    detector.append_first_stage(&row, &buffer.spectrogram)
    stages = ["gate"] * row.count
    detector.append_second_stage(&row, &buffer.spectrogram)
    stages += ["trees"] * (row.count - len(stages))
    if detector.has_shape_features:
        detector.append_context_stage(&row, 0, 0)
    stages += ["context"] * (row.count - len(stages))
    return [
        parameters.FeatureInfo(
            f"{info[i].family.decode()}_{info[i].statistic.decode()}"
            + (f"_{info[i].index}" if info[i].index >= 0 else ""),
            stages[i],
            info[i].direction,
        )
        for i in range(row.count)
    ]
