"""The process that holds a model. llama.cpp aborts on some errors, and must not take the app with it."""
