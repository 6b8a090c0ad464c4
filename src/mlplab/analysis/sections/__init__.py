"""The report's sections. Each module turns a Study into the blocks of a page."""
