"""Tells a job's `webhook` URL that the job has ended, as Standard Webhooks specifies."""
