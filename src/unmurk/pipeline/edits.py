"""What the record in an edited file says."""

from collections.abc import Collection

from unmurk.media.edit_record import EditRecord
from unmurk.pipeline.job_files import Job
from unmurk.pipeline.options import Models
from unmurk.restoration.condition import Condition


def edit_record(
    job: Job, models: Models, conditions: Collection[Condition] | None = None
) -> EditRecord | None:
    """The record for pictures in these conditions, or in any. `strip` writes none."""
    if job.options.strip:
        return None
    settings = [
        models.restorer.describe(conditions) if models.restorer else "",
        "boxes=drawn" if models.detector else "",
        str(job.excerpt),
    ]
    return EditRecord(" ".join(filter(None, settings)))
