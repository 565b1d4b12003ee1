# What training, and encoding a corpus, need from the kernels.

include "train/counting.pxi"
include "train/documents.pxi"
include "train/merger.pxi"
