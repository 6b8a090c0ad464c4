# The report still has its curves.
{}
