"""Carry frames from sources through the models to sinks."""
