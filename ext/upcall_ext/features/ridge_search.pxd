# Find the brightest path through a window's centre column, by dynamic programming from both sides.

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from upcall_ext.common.simd cimport LANES, vf, vload, vmax, vset, vstore
from upcall_ext.spectrogram.stft cimport BIN_COUNT
from upcall_ext.spectrogram.whitening cimport (
    PADDING, ROW_LENGTH, WINDOW_RADIUS, Spectrogram, get_brightness,
)

cdef extern from * nogil:
    """
    #define CELL_PENALTY 3.5f
    #define MOVE_COUNT 5
    typedef struct { int lowest; float cost[MOVE_COUNT]; } MoveCosts;
    static const MoveCosts MOVE_COSTS[] = {
        {-3, {4.0, 1.5, 0.1, 0.3, 5.0}},
        {-2, {3.2, 0.8, 0.0, 0.8, 3.2}},
        {-1, {5.0, 0.3, 0.1, 1.5, 4.0}},
    };
    """
    const float CELL_PENALTY  # Subtracted per cell, so a path ends where the level falls below it.
    enum: MOVE_COUNT
    ctypedef struct MoveCosts:  # A path may move by lowest, lowest + 1, ... bins per column.
        int lowest
        float cost[MOVE_COUNT]
    # For falling, free and rising paths. Costs are quadratic about the expected slope.
    const MoveCosts MOVE_COSTS[3]

# Scores of the best paths that end in each cell, from the left and the right.
cdef struct PathScores:
    float scores[2][WINDOW_RADIUS + 1][ROW_LENGTH]
    float through[BIN_COUNT]  # Of the best paths through each cell of the centre column.

cdef struct Ridge:
    float strength
    int first, last  # Columns from the centre.
    int bins[2 * WINDOW_RADIUS + 1]  # Indexed from -WINDOW_RADIUS.


cdef inline const MoveCosts *get_move_costs(int sweep) noexcept nogil:
    return &MOVE_COSTS[1 + sweep]


cdef inline void extend_paths(
    const float *before, float *after, const float *cells, const MoveCosts *moves,
    int skip, int direction, float penalty,
) noexcept nogil:
    """Grow every path by a column, leaving out the `skip` steepest moves each way."""
    cdef int b, m
    cdef vf best
    cdef vf cost[MOVE_COUNT]
    for m in range(skip, MOVE_COUNT - skip):
        cost[m] = vset(moves.cost[m])
    before -= direction * moves.lowest
    for b in range(BIN_COUNT // LANES):
        best = vset(0)  # A path may start anywhere.
        for m in range(skip, MOVE_COUNT - skip):
            best = vmax(best, vload(before + LANES * b - direction * m) - cost[m])
        vstore(after + LANES * b, best + (vload(cells + LANES * b) - vset(penalty)))


cdef inline void score_paths(
    PathScores *paths, const Spectrogram *spectrogram, int64_t centre_column, int radius,
    const MoveCosts *moves,
    int skip, float penalty,
) noexcept nogil:
    cdef int d, b
    cdef const float *left = get_brightness(spectrogram, centre_column - radius)
    cdef const float *right = get_brightness(spectrogram, centre_column + radius)
    for b in range(BIN_COUNT // LANES):
        vstore(
            &paths.scores[0][radius][PADDING + LANES * b], vload(left + LANES * b) - vset(penalty)
        )
        vstore(
            &paths.scores[1][radius][PADDING + LANES * b], vload(right + LANES * b) - vset(penalty)
        )
    for d in range(radius - 1, -1, -1):
        extend_paths(&paths.scores[0][d + 1][PADDING], &paths.scores[0][d][PADDING],
               get_brightness(spectrogram, centre_column - d), moves, skip, 1, penalty)
        extend_paths(&paths.scores[1][d + 1][PADDING], &paths.scores[1][d][PADDING],
               get_brightness(spectrogram, centre_column + d), moves, skip, -1, penalty)
    left = get_brightness(spectrogram, centre_column)
    for b in range(BIN_COUNT // LANES):
        vstore(
            paths.through + LANES * b,
            vload(&paths.scores[0][0][PADDING + LANES * b])
            + vload(&paths.scores[1][0][PADDING + LANES * b])
            - (vload(left + LANES * b) - vset(penalty)),
        )


cdef inline int backtrack_path(
    const PathScores *paths, int side, int radius, const MoveCosts *moves, int *bins
) noexcept nogil:
    """Backtrack one side of a path from bins[0], and return how many columns it runs."""
    cdef int d, m, move, outward = 2 * side - 1, b = bins[0]
    cdef float best, score
    cdef const float *scores
    for d in range(1, radius + 1):
        scores = &paths.scores[side][d][PADDING + b + outward * moves.lowest]
        best, move = 0, 0
        for m in range(MOVE_COUNT):
            score = scores[outward * m] - moves.cost[m]
            move = m if score > best else move
            best = max(score, best)
        if best <= 0:
            return d - 1
        b += outward * (moves.lowest + move)
        bins[outward * d] = b
    return radius


cdef inline void find_ridge(
    Ridge *ridge, PathScores *paths, const Spectrogram *spectrogram, int64_t centre_column,
    int radius,
    const MoveCosts *moves, float penalty, int low, int high,
) noexcept nogil:
    """Find the best path that crosses column `centre_column` in a bin from `low` to `high`."""
    cdef int b, best = low
    cdef float strength = -INFINITY
    score_paths(paths, spectrogram, centre_column, radius, moves, 0, penalty)
    for b in range(low, high + 1):
        best = b if paths.through[b] > strength else best
        strength = max(paths.through[b], strength)
    ridge.strength = strength
    ridge.bins[WINDOW_RADIUS] = best
    ridge.first = -backtrack_path(paths, 0, radius, moves, &ridge.bins[WINDOW_RADIUS])
    ridge.last = backtrack_path(paths, 1, radius, moves, &ridge.bins[WINDOW_RADIUS])
