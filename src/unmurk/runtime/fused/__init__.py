"""The fused engine: a compiler from a restorer's graph to machine code that streams rows.

importer (with layers and formulas) → planes → schedule → compiler (with kernels, pixels and
vectors) make a `Program`. machine loads it, and engine runs it.
"""
