"""Pictures. The modules here import matplotlib only when they draw."""
