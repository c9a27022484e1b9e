"""The limit on CPU time that a container or a systemd unit sets through Linux's control groups."""

import contextlib
import functools
import math
from pathlib import Path, PurePosixPath

# Together they hold a quota and its period, in control groups of version 2 and of version 1.
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """The number of cores that the quota is worth, rounded up, or None if there is no quota."""
    quotas = []
    for folder in _control_groups(root):
        for names in _QUOTA_FILES:
            with contextlib.suppress(OSError, ValueError):  # "max" is version 2's word for none.
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                if int(quota) > 0:
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _control_groups(root: Path) -> list[Path]:
    """The folders of this process's CPU control group and of its parents, whose limits all hold."""
    try:
        lines = (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    folders = []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if not controllers or "cpu" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            group = PurePosixPath(name.lstrip("/"))
            folders += [mount / each for each in (group, *group.parents)]
    return folders
