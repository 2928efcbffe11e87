"""What the commands that take a model do with the files that they are given."""
