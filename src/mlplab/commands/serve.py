"""Serve predictions over HTTP, with a page to try the model on."""

import socket

from mlplab.commands._shipping import parser_for, predictor_for
from mlplab.errors import UserError
from mlplab.extras import import_extra


def main(arguments: list[str]) -> int:
    parser = parser_for("serve", __doc__)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s, which only this machine can reach")
    parser.add_argument("--port", type=int, default=8000, help="default: %(default)s; 0 takes any free one")
    parser.add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="a name that a local proxy passes on"
    )
    options = parser.parse_args(arguments)
    for package in ("fastapi", "python_multipart", "uvicorn"):
        import_extra(package, "serve")
    with _listen(options.host, options.port) as listener:
        from mlplab.inference.server import serve

        serve(predictor_for(options), listener, [options.host, *options.allow_host])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0].rstrip(".")
        raise UserError(f"Cannot listen on {host} port {port}: {cause}. Choose another --port or --host.") from None
