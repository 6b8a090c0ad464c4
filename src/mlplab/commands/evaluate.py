"""Score a model on new labelled rows."""

import json
from dataclasses import asdict

from mlplab.commands._shipping import add_input, parser_for, predictor_for, reading
from mlplab.plurals import counted


def main(arguments: list[str]) -> int:
    parser = parser_for("evaluate", __doc__)
    add_input(parser, "a table with the target; for an image model also a folder with a folder of pictures per class")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, with all their digits")
    options = parser.parse_args(arguments)

    predictor = predictor_for(options)
    evaluation = predictor.evaluate(options.input, **reading(options))
    if options.json:
        print(json.dumps(asdict(evaluation), indent=2))
        return 0
    width = max(map(len, [*evaluation.scores, *evaluation.by_target]), default=0)
    for name, score in evaluation.scores.items():
        print(f"{name:<{width}}  {_number(score)}")
    if evaluation.by_target:
        print(f"\n{'':<{width}}", *(f" {name:>12}" for name in evaluation.scores))
    for target, scores in evaluation.by_target.items():
        print(f"{target:<{width}}", *(f" {_number(scores.get(name)):>{len(name)}}" for name in evaluation.scores))
    lack = "a blank target or too few values before it" if predictor.schema.series else "a blank target"
    lack += " or no weight" if predictor.schema.is_weighted else ""
    left_out = f"; {evaluation.left_out:,} left out for {lack}" if evaluation.left_out else ""
    print(f"\n{counted(evaluation.rows, 'row')} scored{left_out}")
    if evaluation.drift:
        print(evaluation.drift)
    return 0


def _number(score: float | None) -> str:
    return " " * 12 if score is None else f"{score:>12{',.4f' if abs(score) >= 0.001 or not score else '.3e'}}"
