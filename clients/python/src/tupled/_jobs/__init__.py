"""Functions as jobs: declaring them, submitting them, and running one attempt."""
