"""The catalogue of models, the metadata in their files, loading them, and export."""
