"""What outlasts the process: caller history and the journal."""
