"""Write a model, with its preprocessing, as one ONNX file."""

from pathlib import Path

from mlplab.commands._shipping import checked_output, parser_for, predictor_for, user_path


def main(arguments: list[str]) -> int:
    parser = parser_for("export", __doc__)
    parser.add_argument("-o", "--output", type=user_path, default=Path("model.onnx"), help="default: %(default)s")
    parser.add_argument("--interval", metavar="LEVEL", type=float, help="add the outputs lower and upper")
    options = parser.parse_args(arguments)
    output = checked_output(options.output, (".onnx",))

    difference = predictor_for(options).export(output, options.interval)
    print(f"Wrote {options.output} ({output.stat().st_size / 1000:,.0f} kB)")
    print(f"In onnxruntime it agrees with mlplab predict to within {difference:.0e}.")
    return 0
