"""Folder layouts, label formats and synthesis."""
