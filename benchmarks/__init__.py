"""Timings of mlplab beside its peers. Run them on an idle machine."""
