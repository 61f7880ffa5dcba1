"""The metrics, their exact kernels, and fast approximations with a proven error."""
