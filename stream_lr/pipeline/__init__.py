"""From input to what is published and saved. Synchronous, without I/O, and told the time.

`stages.Pipeline` takes batches of rows from any source. For a topic, `trainer.Trainer` decodes records
for it and gives back what to commit, and `cadence.Cadence` says when.
"""
