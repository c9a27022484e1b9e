"""The version of this release. Reading it from the package's metadata would slow each start."""

VERSION = "0.1.0"
