"""The code of a worker process, which calls users' functions for the step `python`.

The crate `flumen-interpreter` embeds these files and sends them to each process that it starts. They therefore import
only each other and the standard library, and work in an interpreter that does not have Flumen installed.
"""
