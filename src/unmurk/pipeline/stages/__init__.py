"""The steps between a source and its sinks: each module holds one kind of stage."""
