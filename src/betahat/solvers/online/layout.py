"""Where each figure stands in the arrays of a `State`."""

# The rows of `columns`, for a dense column and for a sparse one.
ORIGIN, MEAN, VARIANCE = COUNT, SUM, SQUARES = range(3)
PEAK = 3  # the largest square so far: of a dense value's gap from the mean, or a sparse value
PEAK_AGE = 4  # how many values the column had had by then
PLACE = 5  # of a sparse column in the Newton learner's sums, or 0
# The rows of `blend`. APART is the recent mean square gap from the Newton learner's scores, and
# EXCESS the usual log of the same gap over all the rows, divided by that.
SHARE, LOSS, ALLOWED, APART, EXCESS = range(5)
# The places in `tally`. LENGTH is the mean of ‖z‖², and SHRINK multiplies every slope.
ROWS, STEPS, WEIGHT, CLOCK, Y_ORIGIN, LARGEST, LENGTH, CURVATURE, NOISE, SHRINK = range(10)
# The Newton learner's columns, its sums' growth since it solved, and its penalty × ‖b‖².
USED, STALE, SIZE = range(10, 13)
RECORDS, SPAN = range(13, 15)  # the values that were a PEAK, and the rows in a stretch of history
# The places in `settings`. A RATE of 0 stands for 1/t, and MEMORY is in rows.
INTERCEPT, LOGISTIC, PENALTY, STANDARDIZE, MEMORY, RATE = range(6)

N_LEARNERS = 4  # that take gradient steps
NEWTON, BLEND = N_LEARNERS, N_LEARNERS + 1  # whose scores follow theirs
