from kentron.cli import app

app(prog_name="kentron")
