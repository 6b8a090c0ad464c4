"""The report's sections. Each module turns a TrainedRun into the blocks of a page."""
