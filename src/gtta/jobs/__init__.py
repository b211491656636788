"""Resumable jobs, and the work behind the commands: from files, through `GTTA`, to files."""
