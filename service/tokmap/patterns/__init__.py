"""The patterns of Split and Replace, with the reference's results.

No Python engine has the reference's syntax or its Unicode tables. So `parser` reads a pattern into a `tree`,
and the characters that it cannot tell apart become one class. `automaton` compiles that into tables for
the kernels. The few patterns that outgrow those are left to `backtracking`.
"""
