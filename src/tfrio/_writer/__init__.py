"""Writing: `write`, `Writer`, the inputs that they accept, and the job behind both."""
