# What the compiler needs from the kernels.

include "compile/stages.pxi"
include "compile/strings.pxi"
include "compile/tables.pxi"
