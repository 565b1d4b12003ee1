"""tokmap's kernels, built as one module so that the C compiler can inline across them.

The kernels are .pxd files, and each cimports by name what it uses. What Python sees has to be in the module
itself, so those .pxi files are included here, in any order. `directives` has the compiler's settings.
"""

# Included as well as cimported, which exports their enums to Python.
include "chunk/marks.pxd"
include "core/codes.pxd"
include "split/codes.pxd"

include "binding/json.pxi"
include "binding/json_values.pxi"
include "binding/kernels.pxi"
include "binding/loader.pxi"
include "binding/memory.pxi"
include "binding/plan.pxi"
include "binding/scratch.pxi"
include "binding/tiers.pxi"
include "chunk/chunker.pxi"
include "compile/all.pxi"
include "results/all.pxi"
include "split/plan.pxi"
include "system/leases.pxi"
include "system/receipts.pxi"
include "tracing/labels.pxi"
include "tracing/notes.pxi"
include "train/all.pxi"
