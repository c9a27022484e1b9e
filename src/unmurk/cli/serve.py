"""`unmurk serve`."""

from typing import Annotated

import typer

from unmurk.cli.options import DetectorSize, Device
from unmurk.errors import needs_extra


def command(
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="UNMURK_TOKEN", help="What clients must send. Other users can see arguments."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="Restore every picture with this model.")
    ] = None,
    detector: Annotated[str | None, typer.Option(metavar="M", help="Detect with this one.")] = None,
    size: DetectorSize = None,
    max_upload: Annotated[
        float, typer.Option(metavar="MB", min=0, help="Refuse larger uploads.")
    ] = 200,
    max_memory: Annotated[
        float | None,
        typer.Option(
            metavar="MB", min=1, help="The memory to keep within; 2500, and 250 for each core."
        ),
    ] = None,
    queue: Annotated[
        int, typer.Option(min=1, help="The most requests that may run or wait at once.")
    ] = 32,
    device: Device = "auto",
) -> None:
    """Serve a web page and an HTTP API. Uploads are not kept.

    \b
    Examples:
      unmurk serve
      curl --data-binary @night.jpg http://127.0.0.1:8000/v1/restore -o bright.jpg
      curl -F file=@street.jpg 'http://127.0.0.1:8000/v1/detect?conf=0.4'
      UNMURK_TOKEN=$(cat token.txt) unmurk serve --host 0.0.0.0
    """
    with needs_extra("serve"):
        from unmurk.web.app import Settings
        from unmurk.web.server import serve

    serve(host, port, Settings(token, model, detector, size, device, max_upload, queue, max_memory))
