"""Files that are small on disk and huge in memory, and the limits under which commands are run."""

import bz2
import gzip
import lzma
import os
import resource
import sys
import tempfile
import zipfile

import polars as pl
import psutil
import xlsxwriter

HEADER = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
PIECE = b"5.1,3.5,1.4,0.2\n" * 2**16  # 1 MiB
ODS = """<office:document-content><office:body><office:spreadsheet><table:table table:name="Data">
<table:table-row>{cell}</table:table-row>
<table:table-row table:number-rows-repeated="{gap}"><table:table-cell/></table:table-row>
<table:table-row><table:table-cell table:number-columns-repeated="{columns}"/>{cell}</table:table-row>
</table:table></office:spreadsheet></office:body></office:document-content>"""


def cap():
    """Leave the calling process 2 GB more to write to, and a minute of processor time."""
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 2 * 10**9,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    tempfile.tempdir = None  # look up TMPDIR again


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


def close_readers(numbers=(1, 2)):
    reader, writer = os.pipe()
    os.close(reader)
    for number in numbers:
        os.dup2(writer, number)
    sys.stdout = os.fdopen(1, "w", closefd=False)  # the old one takes itself for a file that can seek


def packed(path):
    """2 GiB of rows, as one stream after another."""
    module = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[path.suffix]
    path.write_bytes(module.compress(",".join(HEADER).encode() + b"\n") + module.compress(PIECE) * 2048)


def empty_rows(path):
    path.write_bytes(gzip.compress(",".join(HEADER).encode() + b"\n") + gzip.compress(b",,,\n" * 2**18) * 200)


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("rows.csv", ",".join(HEADER).encode() + b"\n" + PIECE * 10)
        archive.getinfo("rows.csv").file_size = 2**31 - 1


def stray_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        sheet.write(1_048_575, 16_383, ".")


def repeated_text(path):
    with xlsxwriter.Workbook(path) as book:
        sheet, text = book.add_worksheet(), "x" * 32_000
        for row in range(400):
            sheet.write_row(row, 0, [text] * 100)


def padded_workbook(path):
    xlsxwriter.Workbook(path).close()
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.getinfo("xl/sharedStrings.xml").file_size = 2**31 - 1


def stray_ods_cell(path):
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", ODS.format(cell=cell, gap=1_000_000, columns=90))


def constant_rows(path):
    pl.LazyFrame().select(pl.repeat(True, 20_000_000).alias(name) for name in HEADER).sink_parquet(path)


def long_text(path):
    rows = pl.select(pl.repeat(1.5, 50_000).alias(name) for name in HEADER)
    rows.with_columns(remark=pl.lit("x" * 100_000, pl.Categorical)).write_parquet(path, statistics=False)


OVERSIZED = {
    **dict.fromkeys(("rows.csv.gz", "rows.csv.bz2", "rows.csv.xz"), packed),
    "empty.csv.gz": empty_rows,
    "rows.zip": zipped,
    "stray.xlsx": stray_cell,
    "repeated.xlsx": repeated_text,
    "padded.xlsx": padded_workbook,
    "stray.ods": stray_ods_cell,
    "constant.parquet": constant_rows,
    "text.parquet": long_text,
}
