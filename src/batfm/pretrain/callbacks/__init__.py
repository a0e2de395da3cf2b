"""What happens after each step. They run in this order: measure, validate, probe, log, save.

So a checkpoint is never ahead of the logs, and a resumed run can drop whatever was logged after it.
"""
