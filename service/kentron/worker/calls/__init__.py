"""One module for each kind of call that the server makes, with a function `run(context)`."""
