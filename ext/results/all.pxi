# The arrays and strings that callers get.

include "results/arrays.pxi"
include "results/names.pxi"
include "results/slabs.pxi"
