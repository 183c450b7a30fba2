"""The child process that runs engine jobs for a user interface."""
