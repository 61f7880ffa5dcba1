"""The options and results of each task: declared here once, for the API, workers and client."""
