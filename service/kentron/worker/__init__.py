"""Running a call: from stored files to a method's arguments, and from its output to new files."""
