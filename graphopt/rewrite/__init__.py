"""The rewriter, which makes and records every edit, and the driver that applies rules."""
