"""The fused engine: a compiler from a restorer's graph to machine code that streams rows.

ends and importer (with layers and formulas) → planes → cells → schedule → compiler (with kernels,
pixels and vectors) make a `Program`. programs caches it, machine loads it, and runner runs it.
engine is the way in for a model file, and function for a loop of our own.
"""
