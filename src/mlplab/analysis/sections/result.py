"""The scores, with intervals for those of the test rows."""

from mlplab.analysis.intervals import interval
from mlplab.analysis.page import Block, Table
from mlplab.analysis.study import Study
from mlplab.analysis.wording import number, score_table


def result(study: Study) -> list[Block]:
    record, table = study.record, score_table(study.record)
    if not record.test:
        return ["This run has no test rows.", *([table] if table.rows else [])]
    rows, spans = len(study.data.test_rows), {}
    for name in record.test.keys() & study.metrics.keys():
        if span := interval(study.metrics[name], record.test[name], study.scored.outcome, rows):
            spans[name] = " to ".join(map(number, span))
    after = table.header.index("test") + 1
    monitor = study.config["metrics"]["monitor"]
    headline = monitor if monitor in record.test else next(iter(record.test))
    within = f" (95% interval {spans[headline]})" if headline in spans else ""
    return [
        f"Test {headline} is {number(record.test[headline])}{within}, on {rows:,} rows that training never saw.",
        Table(
            [*table.header[:after], "95% interval", *table.header[after:]],
            [[*row[:after], spans.get(row[0], ""), *row[after:]] for row in table.rows],
            "An interval covers the luck of the test rows, taken as independent, and not that of the seed.",
            marked=[row[0] for row in table.rows].index(headline),
        ),
    ]
