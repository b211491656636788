"""The work behind the commands: from files, through `GTTA`, to files."""
