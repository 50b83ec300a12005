"""One module for each kind of experiment: a Spec, a `run`, and the Result that it returns."""
