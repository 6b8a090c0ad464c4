"""The scores, with intervals for those of the test rows."""

from mlplab.analysis.page import Block, PageTable
from mlplab.analysis.score_intervals import interval
from mlplab.analysis.trained_run import TrainedRun
from mlplab.analysis.wording import few_rows_sentence, number, score_table, target_table, weights_sentence


def scores(run: TrainedRun) -> list[Block]:
    result, table = run.result, score_table(run.result)
    left_out: list[Block] = [
        sentence for sentence in (few_rows_sentence(result), weights_sentence(run.schema)) if sentence
    ]
    left_out += [by_target] if (by_target := target_table(result)).rows else []
    if not result.reliable("test"):
        return [*([] if result.test else ["This run has no test rows."]), *left_out, *([table] if table.rows else [])]
    rows, spans = len(run.data.test_rows), {}
    for name in result.test.keys() & run.metrics.keys():
        if span := interval(run.metrics[name], result.test[name], run.scored.outcome, rows):
            spans[name] = " to ".join(map(number, span))
    after = table.header.index("test") + 1
    monitor = run.config.metrics.monitor
    headline = monitor if monitor in result.test else next(iter(result.test))
    within = f" (95% interval {spans[headline]})" if headline in spans else ""
    return [
        f"Test {headline} is {number(result.test[headline])}{within}, on {rows:,} rows that training never saw.",
        PageTable(
            [*table.header[:after], "95% interval", *table.header[after:]],
            [[*row[:after], spans.get(row[0], ""), *row[after:]] for row in table.rows],
            "An interval covers the luck of the test rows, taken as independent, and not that of the seed.",
            marked=[row[0] for row in table.rows].index(headline),
        ),
        *left_out,
    ]


def backtest(run: TrainedRun) -> list[Block]:
    result, table = run.result, score_table(run.result)
    said = "This run has no test steps."
    if result.test:
        said = f"The backtest scores {result.scored_rows['test']:,} forecasts of steps later than its training."
    return [f"{said} {few_rows_sentence(result)}".strip(), *([table] if table.rows else [])]
