"""Name the columns of new rows that have moved since training."""

import json
from dataclasses import asdict

from mlplab.commands._shipping import add_input, parser_for, predictor_for, reading


def main(arguments: list[str]) -> int:
    parser = parser_for("drift", __doc__)
    add_input(parser, "a table of raw rows, which needs no target")
    parser.add_argument("--json", action="store_true", help="print the columns as JSON")
    options = parser.parse_args(arguments)

    drift = predictor_for(options).drift(options.input, **reading(options))
    print(json.dumps(asdict(drift), indent=2) if options.json else drift)
    return 0
